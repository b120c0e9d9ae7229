"""The saved form of a learned model, inside a fusion's record. The names in quotes are the file format."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._fusion.gaussian.evidence import Prior
from .._fusion.learned.anchors import Anchors
from .._fusion.learned.doublets import DoubletClassifier
from .._fusion.learned.model import Model
from .._fusion.learned.sensor.readings import Readings
from .batches import corrections_entries, read_corrections, read_offsets
from .record import slug
from .sensor import read_sensor, sensor_entries


def model_entries(model: Model) -> dict[str, Any]:
    """The entries of the record that describe what the learned sensors share."""
    entries: dict[str, Any] = {
        "scaling": model.scaling,
        "population": {"mean": model.prior.mean, "covariance": model.prior.covariance},
        "batches": corrections_entries(model.corrections),
    }
    if (doublets := model.doublets) is not None:
        entries["doublets"] = {
            "landmarks": doublets.landmarks,
            "width": doublets.width,
            "coefficients": doublets.coefficients,
            "intercept": doublets.intercept,
        }
    return entries


def modality_entries(model: Model, name: str) -> dict[str, Any]:
    """The entries of one learned modality's record."""
    index = model.names.index(name)
    anchors = model.anchors.readings[index]
    return {
        "mean": model.means[index],
        "calibration": sensor_entries(model.embeddings[index]),
        "anchors": {
            "values": anchors.values,
            "precision": anchors.precision,
            "can_lend": model.anchors.can_lend[:, index],
        },
    }


def read_model(record: Mapping[str, Any]) -> Model:
    """The learned sensors of a fusion's record, of any format."""
    names = [str(name) for name in record["modalities"] if "calibration" in record["sensors"][slug(name)]]
    sensors = [record["sensors"][slug(name)] for name in names]
    calibrations = [each["calibration"] for each in sensors]
    if record["format_version"] == 1:
        population = record["prior"]
        anchors = _unpaired_anchors([each["anchors"] for each in calibrations])
        corrections = read_offsets(record["params"].get("batch_key", ""), calibrations)
    else:
        population = record["population"]
        anchors = _read_anchors([each["anchors"] for each in sensors])
        corrections = read_corrections(record["batches"])
    return Model(
        names=names,
        embeddings=[read_sensor(each) for each in calibrations],
        means=[each["mean"] for each in sensors],
        observations=[each["observation"] for each in sensors],
        prior=Prior(population["mean"], population["covariance"]),
        scaling=record["scaling"],
        anchors=anchors,
        corrections=corrections,
        doublets=_read_doublets(record["doublets"]) if "doublets" in record else None,
    )


def _read_anchors(entries: Sequence[Mapping[str, Any]]) -> Anchors:
    readings = [Readings.white(each["values"], each["precision"]) for each in entries]
    return Anchors(readings, np.column_stack([each["can_lend"] for each in entries]))


def _unpaired_anchors(tables: Sequence[np.ndarray]) -> Anchors:
    """Format 1 kept other cells for each modality."""
    owners = np.repeat(np.arange(len(tables)), [len(each) for each in tables])
    readings = [Readings.missing(len(owners), each.shape[1]) for each in tables]
    for index, table in enumerate(tables):
        readings[index].values[owners == index] = table
        readings[index].precision[owners == index] = 1
    return Anchors(readings, np.zeros((len(owners), len(tables)), bool))


def _read_doublets(entries: Mapping[str, Any]) -> DoubletClassifier:
    return DoubletClassifier(
        entries["landmarks"], entries["width"], entries["coefficients"], entries["intercept"]
    )

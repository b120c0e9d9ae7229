"""The saved form of a learned model, inside a fusion's record. The names in quotes are the file format."""

from collections.abc import Mapping
from typing import Any

from .._fusion.gaussian.evidence import Prior
from .._fusion.learned.doublets import DoubletClassifier
from .._fusion.learned.model import Calibration, Model
from .record import slug
from .sensor import read_sensor, sensor_entries


def model_entries(model: Model) -> dict[str, Any]:
    """The entries of the record that describe what the learned sensors share."""
    entries: dict[str, Any] = {
        "scaling": model.scaling,
        "population": {"mean": model.prior.mean, "covariance": model.prior.covariance},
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
    calibration = model.calibrations[index]
    return {
        "mean": model.means[index],
        "calibration": {
            **sensor_entries(calibration.embedding),
            "anchors": calibration.anchors,
            "batch_names": calibration.batch_names,
            "batch_offsets": calibration.batch_offsets,
        },
    }


def read_model(record: Mapping[str, Any]) -> Model:
    """The learned sensors of a fusion's record, of any format."""
    names = [str(name) for name in record["modalities"] if "calibration" in record["sensors"][slug(name)]]
    sensors = [record["sensors"][slug(name)] for name in names]
    population = record["prior" if record["format_version"] == 1 else "population"]
    return Model(
        names=names,
        calibrations=[_read_calibration(each["calibration"]) for each in sensors],
        means=[each["mean"] for each in sensors],
        observations=[each["observation"] for each in sensors],
        prior=Prior(population["mean"], population["covariance"]),
        scaling=record["scaling"],
        doublets=_read_doublets(record["doublets"]) if "doublets" in record else None,
    )


def _read_calibration(entries: Mapping[str, Any]) -> Calibration:
    return Calibration(
        read_sensor(entries), entries["anchors"], entries["batch_names"], entries["batch_offsets"]
    )


def _read_doublets(entries: Mapping[str, Any]) -> DoubletClassifier:
    return DoubletClassifier(
        entries["landmarks"], entries["width"], entries["coefficients"], entries["intercept"]
    )

"""A cell's readings of one modality, before they were pooled."""

from typing import NamedTuple

import numpy as np

from .._data.columns import obs_groups
from .._data.modalities import Data, find_modality
from .._store.fused_cells import Dims, check_dims
from .._store.fusion import StoredFusion


class Spread(NamedTuple):
    """Readings on one or two of an assay's axes, the `noise` of one of them, and the `error` of their `mean`.

    `others` are other cells' readings, which give a learned sensor's axes a scale.
    """

    readings: np.ndarray
    labels: list[str]
    observation: np.ndarray
    mean: np.ndarray
    noise: np.ndarray
    error: np.ndarray
    others: np.ndarray


def raw_readings(data: Data, stored: StoredFusion, name: str, row: int, dims: Dims | None) -> Spread:
    """Those that were measured on all of `dims`. A learned sensor has one, on its own components."""
    origin = stored.origin(name)
    sensor = stored.fusion.sensor(name)[np.array([row])]
    evidence = sensor.evidence
    width = len(sensor.evidence.observation)
    dims = check_dims(dims if width > 1 else None, width, default=2, what=f"Modality {name!r}")
    if len(dims) > 2:
        raise ValueError("`dims` takes one or two axes.")
    block = np.ix_(dims, dims)
    error = np.linalg.pinv(evidence.cell_precision()[0], hermitian=True)[block]
    others = np.zeros((0, len(dims)))
    if origin["sensor"] == "learned":
        others = stored.fusion.sensor(name).evidence.reading[:: 1 + data.n_obs // 2000, dims]
        readings = evidence.reading
        labels = [f"{name} component {axis}" for axis in dims]
        noise = error
    else:
        modality = find_modality(data, name, layer=origin.get("layer"), use_rep=origin.get("use_rep"))
        rows = np.array([row])
        if "replicate_key" in origin:
            units = obs_groups(data, origin["replicate_key"], "replicate_key")[0]
            rows = np.flatnonzero(units == units[row])
        readings = modality.readings(rows)
        noise = sensor.noise.reshape(width, width)[block]
        labels = [f"axis {feature}" if feature.isdigit() else feature for feature in modality.features[dims]]
    readings = readings[:, dims]
    measured = ~np.isnan(readings).any(axis=1) & (width > 0)
    return Spread(
        readings[measured],
        labels,
        evidence.observation[dims],
        evidence.reading[0, dims],
        noise,
        error,
        others,
    )

"""The saved form of one learned sensor. The names in quotes are the file format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._fusion.gaussian.regression import Regression
from .._fusion.learned.sensor.depth import DepthResponse
from .._fusion.learned.sensor.embedding import Embedding
from .._fusion.learned.sensor.interpretation import Interpretation
from .._fusion.learned.sensor.projection import Projection
from .._fusion.learned.sensor.transform import Transform
from .._matrix.scale import Scale
from .scale import read_scale, write_scale


def sensor_entries(embedding: Embedding) -> dict[str, Any]:
    """The entries of a modality's `calibration` record that describe its sensor."""
    projection = embedding.projection
    transform = embedding.transform
    entries = {
        "kind": embedding.kind,
        "scale": write_scale(embedding.interpretation.scale),
        "annotations": embedding.interpretation.annotations,
        "transform": {"name": transform.name, "target": transform.target, "shares": transform.shares},
        "projection": {
            "features": projection.features,
            "weights": projection.weights,
            "center": projection.center,
            "gaps": _regression_entries(projection.gaps),
            "noise_shares": projection.noise_shares,
        },
        "detections": embedding.detections,
        "seen": embedding.seen,
        "unseen": embedding.unseen,
        "decoder": _regression_entries(embedding.decoder),
        "signal_fraction": embedding.signal_fraction,
    }
    if (depth := embedding.depth) is not None:
        entries["depth"] = {
            "depths": depth.depths,
            "gain": depth.gain,
            "offset": depth.offset,
            "noise": depth.noise,
            "widening_depths": depth.widening_depths,
            "widening": depth.widening,
        }
    return {"embedding": entries, "usual_depth": embedding.usual_depth}


def read_sensor(calibration: Mapping[str, Any]) -> Embedding:
    """The sensor in a modality's `calibration` record, of any format."""
    entries = calibration["embedding"]
    if "scale" not in entries:
        entries = _from_format_1(entries)
    transform = entries["transform"]
    projection = entries["projection"]
    return Embedding(
        interpretation=Interpretation(
            kind=entries["kind"],
            scale=read_scale(entries["scale"]),
            is_counted=transform["name"] != "none",
            annotations=entries["annotations"],
        ),
        transform=Transform(transform["name"], transform["target"], transform["shares"]),
        projection=Projection(
            projection["features"],
            projection["weights"],
            projection["center"],
            _read_regression(projection["gaps"]),
            projection["noise_shares"],
        ),
        depth=_read_depth(entries["depth"]) if "depth" in entries else None,
        detections=entries["detections"],
        seen=entries["seen"],
        unseen=entries["unseen"],
        decoder=_read_regression(entries["decoder"]),
        signal_fraction=entries["signal_fraction"],
        usual_depth=calibration["usual_depth"],
    )


def _from_format_1(entries: Mapping[str, Any]) -> dict[str, Any]:
    """With estimates of what only cells that lack features need. The scale was not recorded."""
    transform = entries["transform"]
    projection = entries["projection"]
    mean_logs = np.nan_to_num(entries["decoder"]["intercept"]).astype(np.float64)
    shares = np.zeros(len(mean_logs))
    if transform["name"] != "none":
        shares = np.exp(mean_logs) if transform["name"] == "clr" else np.expm1(np.maximum(mean_logs, 0))
    noise = projection["gaps"]["variance"] * (projection["weights"] ** 2).sum(axis=1)
    return {
        **entries,
        "scale": write_scale(Scale()),
        "annotations": np.zeros(0, int),
        "transform": {**transform, "shares": shares / (shares.sum() or 1)},
        "projection": {**projection, "noise_shares": noise / (noise.sum() or 1)},
        "detections": np.zeros(len(shares)),
    }


def _regression_entries(fit: Regression) -> dict[str, Any]:
    return {"intercept": fit.intercept, "slopes": fit.slopes, "variance": fit.variance}


def _read_regression(entries: Mapping[str, Any]) -> Regression:
    return Regression(entries["intercept"], entries["slopes"], entries["variance"])


def _read_depth(entries: Mapping[str, Any]) -> DepthResponse:
    return DepthResponse(
        depths=entries["depths"],
        gain=entries["gain"],
        offset=entries["offset"],
        noise=entries["noise"],
        widening_depths=entries["widening_depths"],
        widening=entries["widening"],
    )

"""The saved form of one learned sensor. The names in quotes are the file format."""

from collections.abc import Mapping
from typing import Any

from .._fusion.gaussian.regression import Regression
from .._fusion.learned.sensor.depth import DepthResponse
from .._fusion.learned.sensor.embedding import Embedding, Projection, Transform


def sensor_entries(embedding: Embedding) -> dict[str, Any]:
    """The entries of a modality's `calibration` record that describe its sensor."""
    projection = embedding.projection
    entries = {
        "kind": embedding.kind,
        "transform": {"name": embedding.transform.name, "target": embedding.transform.target},
        "projection": {
            "features": projection.features,
            "weights": projection.weights,
            "center": projection.center,
            "gaps": _regression_entries(projection.gaps),
        },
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
    projection = entries["projection"]
    return Embedding(
        kind=entries["kind"],
        transform=Transform(entries["transform"]["name"], entries["transform"]["target"]),
        projection=Projection(
            projection["features"],
            projection["weights"],
            projection["center"],
            _read_regression(projection["gaps"]),
        ),
        depth=_read_depth(entries["depth"]) if "depth" in entries else None,
        seen=entries["seen"],
        unseen=entries["unseen"],
        decoder=_read_regression(entries["decoder"]),
        signal_fraction=entries["signal_fraction"],
        usual_depth=calibration["usual_depth"],
    )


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

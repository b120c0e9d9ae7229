"""Write and read the result of `tl.fuse_modalities`.

No posterior covariance is stored. What is stored is the prior and each modality's evidence, from which any
covariance can be rebuilt exactly. Arrays with a row per cell go to `obsm`, so that they follow subsetting.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._data.modalities import Data
from .._fusion.gaussian.evidence import Evidence, Prior, Rows
from .._fusion.gaussian.regression import Regression
from .._fusion.gaussian.result import Fusion, Sensor
from .._fusion.learned.doublets import DoubletClassifier
from .._fusion.learned.model import Calibration, Model
from .._fusion.learned.sensor.depth import DepthResponse
from .._fusion.learned.sensor.embedding import Embedding, Projection, Transform
from .record import all_or_nothing, digest, read_record, slug, write_record

NO_CELLS = slice(0)


@dataclass(frozen=True)
class StoredFusion:
    """A result, and its record in `uns`."""

    fusion: Fusion
    record: Mapping[str, Any]

    @property
    def learned(self) -> bool:
        """Whether the sensors were learned from the data, rather than known."""
        return "scaling" in self.record

    def origin(self, name: str) -> Mapping[str, Any]:
        """A modality's type of `sensor`, its `features`, and any `layer`, `use_rep` and `replicate_key`."""
        return self.record["sensors"][slug(self.fusion.sensor(name).name)]["origin"]

    def features(self, name: str) -> pd.Index:
        """A modality's feature names."""
        return pd.Index(self.origin(name)["features"])

    def decoder(self, name: str) -> Regression:
        """A new measurement of a modality's features, as a function of `observation @ state`."""
        noise = self.fusion.sensor(name).noise
        if self.learned:
            return self.model.decoder(name)
        variance = np.diagonal(noise, axis1=-2, axis2=-1).reshape(-1, noise.shape[-1]).mean(axis=0)
        return Regression(np.zeros(len(variance)), np.eye(len(variance)), variance)

    def scale_of(self, name: str) -> dict[str, Any]:
        """The transform under which `decoder` gives the features."""
        transform = self.model.embedding(name).transform if self.learned else Transform("none")
        return {"transform": transform.name} | (
            {"target_sum": transform.target} if transform.name == "log1p" else {}
        )

    @cached_property
    def model(self) -> Model:
        """The learned sensors."""
        names = [sensor.name for sensor in self.fusion.sensors]
        sensors = [self.record["sensors"][slug(name)] for name in names]
        doublets = self.record.get("doublets")
        return Model(
            names,
            [_calibration(each["calibration"]) for each in sensors],
            [each["mean"] for each in sensors],
            [each["observation"] for each in sensors],
            self.fusion.prior,
            self.record["scaling"],
            DoubletClassifier(**doublets) if doublets else None,
        )


def check_names(names: list[str]) -> None:
    """Refuse modalities whose results would overwrite each other."""
    taken = {"prior": "the prior"}
    for name in names:
        if slug(name) in taken:
            raise ValueError(
                f"Modality {name!r} would share its slots with {taken[slug(name)]}. Rename or drop it."
            )
        taken[slug(name)] = f"modality {name!r}"


def own_obsm_keys(data: Data) -> set[str]:
    """The `obsm` keys that hold results of fusions."""
    return {name for record in data.uns.values() for name in _slots_of(record, "obsm")}


def write_fusion(
    data: Data,
    key: str,
    fusion: Fusion,
    *,
    model: Model | None,
    origins: Mapping[str, Mapping[str, Any]],
    params: Mapping[str, Any],
) -> None:
    """Store a result, replacing any earlier one under this key."""
    obs = {f"{key}_conflict": fusion.conflict}
    obsm = {f"X_{key}": fusion.mean, f"X_{key}_scaled": fusion.scaled}
    obsm[f"{key}_scales"] = np.column_stack([sensor.evidence.scale for sensor in fusion.sensors])
    parameters = [fusion.prior.mean, fusion.prior.covariance]

    def place(array: np.ndarray, shared_axes: int, slot: str) -> np.ndarray | str:
        """An array that all cells share, or the name of the `obsm` slot that has one per cell."""
        if array.ndim == shared_axes:
            return array
        obsm[slot] = array
        return slot

    record: dict[str, Any] = {"params": _storable(params), "sensors": {}}
    record["modalities"] = np.array([sensor.name for sensor in fusion.sensors], object)
    record["prior"] = {
        "mean": place(fusion.prior.mean, 1, f"{key}_prior_mean"),
        "covariance": place(fusion.prior.covariance, 2, f"{key}_prior_covariance"),
    }
    for index, sensor in enumerate(fusion.sensors):
        name, evidence = slug(sensor.name), sensor.evidence
        obs[f"{key}_weight_{name}"] = fusion.shares[:, index]
        obsm[f"{key}_reading_{name}"] = evidence.reading
        if model is not None or (sensor.trust < 1).any():
            obs[f"{key}_trust_{name}"] = sensor.trust
        record["sensors"][name] = entry = {
            "observation": evidence.observation,
            "noise": place(sensor.noise, 2, f"{key}_noise_{name}"),
            "precision": place(evidence.precision, 2, f"{key}_precision_{name}"),
            "origin": _storable(origins[sensor.name]),
        }
        if model is not None:
            entry.update(mean=model.means[index], calibration=_storable(asdict(model.calibrations[index])))
        parameters += [evidence.observation, evidence.precision]
    if model is not None:
        record.update(
            _storable({"scaling": model.scaling, "doublets": model.doublets and asdict(model.doublets)})
        )
    record["slots"] = {"obs": np.array(list(obs), object), "obsm": np.array(list(obsm), object)}
    fit_id = digest(*(array.ravel() for array in parameters))

    earlier = data.uns.get(key)
    with all_or_nothing(data):
        write_record(data, key, record, fit_id=fit_id)
        for axis, values in (("obs", obs), ("obsm", obsm)):
            table = getattr(data, axis)
            for stale in set(_slots_of(earlier, axis)).intersection(table.keys()).difference(values):
                del table[stale]
            for slot, value in values.items():
                table[slot] = value


def read_fusion(data: Data, key: str, rows: Rows = slice(None)) -> StoredFusion:
    """The result under `key`, for these rows; of a result on disk, no others are read."""
    record = read_record(data, key, made_by="fuse_modalities")
    if "sensors" not in record:
        raise KeyError(f"uns[{key!r}] is not a result of `cytolabe.tl.fuse_modalities`.")
    for axis in ("obs", "obsm"):
        if lost := [slot for slot in _slots_of(record, axis) if slot not in getattr(data, axis)]:
            raise KeyError(f"{axis}[{lost[0]!r}] is missing. Run `cytolabe.tl.fuse_modalities` again.")

    def fetch(stored: np.ndarray | str) -> np.ndarray:
        return np.asarray(data.obsm[stored][rows] if isinstance(stored, str) else stored)

    sensors, shares = [], []
    for name, scale in zip(record["modalities"], fetch(f"{key}_scales").T, strict=True):
        entry, reading = record["sensors"][slug(name)], fetch(f"{key}_reading_{slug(name)}")
        evidence = Evidence(reading, scale, fetch(entry["precision"]), entry["observation"])
        trust = np.asarray(data.obs.get(f"{key}_trust_{slug(name)}", np.ones(data.n_obs)))[rows]
        sensors.append(Sensor(str(name), evidence, fetch(entry["noise"]), trust))
        shares.append(np.asarray(data.obs[f"{key}_weight_{slug(name)}"])[rows])
    prior = Prior(fetch(record["prior"]["mean"]), fetch(record["prior"]["covariance"]))
    states = fetch(f"X_{key}"), fetch(f"X_{key}_scaled")
    conflict = np.asarray(data.obs[f"{key}_conflict"])[rows]
    return StoredFusion(Fusion(prior, sensors, *states, np.column_stack(shares), conflict), record)


def _slots_of(record: Any, axis: str) -> list[str]:
    is_fusion = isinstance(record, Mapping) and {"sensors", "slots", "format_version"} <= record.keys()
    return list(record["slots"][axis]) if is_fusion else []


def _storable(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out None, and hold text in object arrays, which every store takes."""
    return {
        name: _storable(value)
        if isinstance(value, Mapping)
        else np.array(value, object)
        if _is_text(value)
        else value
        for name, value in tree.items()
        if value is not None
    }


def _is_text(value: Any) -> bool:
    return isinstance(value, pd.Index) or (isinstance(value, np.ndarray) and value.dtype.kind in "UT")


def _calibration(stored: Mapping[str, Any]) -> Calibration:
    embedding, projection = stored["embedding"], stored["embedding"]["projection"]
    parts = {
        "transform": Transform(**embedding["transform"]),
        "projection": Projection(**{**projection, "gaps": Regression(**projection["gaps"])}),
        "depth": DepthResponse(**embedding["depth"]) if "depth" in embedding else None,
        "decoder": Regression(**embedding["decoder"]),
    }
    return Calibration(**{**stored, "embedding": Embedding(**{**embedding, **parts})})

"""Write and read the result of `tl.fuse_modalities`.

No posterior covariance is stored. What is stored is the prior and each modality's evidence, from which any
covariance can be rebuilt exactly. Arrays with a row per cell go to `obsm`, so that they follow subsetting.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._data.modalities import Data
from .._fusion.gaussian.evidence import Evidence, Prior, Rows
from .._fusion.gaussian.regression import Regression
from .._fusion.gaussian.result import Fusion, Sensor
from .._fusion.learned.model import Model
from .._fusion.priors.neighbors import NEIGHBORS
from .._fusion.priors.niches import Niches
from .._runtime.cached import cached_property
from .model import modality_entries, model_entries, read_model
from .record import digest, owned_slots, read_record, slug, write_record

NO_CELLS = slice(0)


@dataclass(frozen=True)
class StoredFusion:
    """A result, and its record in `uns`."""

    fusion: Fusion
    record: Mapping[str, Any]

    @property
    def names(self) -> list[str]:
        """The modalities that were fused; a cell's neighbours are a sensor, but no modality."""
        return [each.name for each in self.fusion.sensors if self.origin(each.name)["sensor"] != NEIGHBORS]

    @property
    def learned(self) -> bool:
        """Whether all sensors were learned from the data, rather than known."""
        return all(self.origin(name)["sensor"] == "learned" for name in self.names)

    @cached_property
    def model(self) -> Model:
        """The learned sensors."""
        return read_model(self.record)

    @property
    def model_id(self) -> str | None:
        """The same for all fusions in one learned state space; None if no sensor was learned."""
        return digest(*self.model.observations) if "scaling" in self.record else None

    def origin(self, name: str) -> Mapping[str, Any]:
        """A modality's type of `sensor`, its `features`, and any `layer`, `use_rep` and `replicate_key`."""
        return self.record["sensors"][slug(self.fusion.sensor(name).name)]["origin"]

    def features(self, name: str) -> pd.Index:
        """A modality's feature names."""
        if name not in self.names:
            raise KeyError(f"Modality {name!r} was not fused. Choose from {self.names}.")
        return pd.Index(self.origin(name)["features"])

    def decoder(self, name: str) -> Regression:
        """A new measurement of a modality's features, as a function of `observation @ state`."""
        if self._is_learned(name):
            return self.model.decoder(name)
        noise = self.fusion.sensor(name).noise
        variance = np.diagonal(noise, axis1=-2, axis2=-1).reshape(-1, noise.shape[-1]).mean(axis=0)
        return Regression(np.zeros(len(variance)), np.eye(len(variance)), variance)

    def scale_of(self, name: str) -> dict[str, Any]:
        """The transform under which `decoder` gives the features."""
        return self.model.embedding(name).feature_scale if self._is_learned(name) else {"transform": "none"}

    def _is_learned(self, name: str) -> bool:
        is_learned = self.origin(name)["sensor"] == "learned"
        if is_learned and "scaling" not in self.record:
            raise ValueError(
                f"This result was made by cytolabe 0.1.0 with a fusion as its `prior`, and lost the features "
                f"of modality {name!r}. Run both calls of `cytolabe.tl.fuse_modalities` again."
            )
        return is_learned


def check_names(names: Sequence[str], *, earlier: Sequence[str]) -> None:
    """Refuse modalities whose results would overwrite each other, or those of an `earlier` fusion."""
    if repeated := [name for name in names if name in earlier]:
        raise ValueError(
            f"Modality {repeated[0]!r} is part of the prior already, and would count twice. Name only the "
            "new assays in `modalities`."
        )
    taken = {"prior": "the prior"}
    for name in (*earlier, *names):
        if slug(name) in taken:
            raise ValueError(
                f"Modality {name!r} would share its slots with {taken[slug(name)]}. Rename or drop it."
            )
        taken[slug(name)] = f"modality {name!r}"


def own_obsm_keys(data: Data) -> set[str]:
    """The `obsm` keys that hold stored results."""
    return {name for key in data.uns for name in owned_slots(data, key).get("obsm", ())}


def write_fusion(
    data: Data,
    key: str,
    fusion: Fusion,
    *,
    model: Model | None,
    origins: Mapping[str, Mapping[str, Any]],
    params: Mapping[str, Any],
    niches: Niches | None,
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

    record: dict[str, Any] = {"params": params, "sensors": {}}
    record["modalities"] = np.array([sensor.name for sensor in fusion.sensors], object)
    record["prior"] = {
        "mean": place(fusion.prior.mean, 1, f"{key}_prior_mean"),
        "covariance": place(fusion.prior.covariance, 2, f"{key}_prior_covariance"),
    }
    for sensor, shares in zip(fusion.sensors, fusion.shares.T, strict=True):
        name = slug(sensor.name)
        evidence = sensor.evidence
        obs[f"{key}_weight_{name}"] = shares
        obsm[f"{key}_reading_{name}"] = evidence.reading
        entry = {
            "observation": evidence.observation,
            "noise": place(sensor.noise, 2, f"{key}_noise_{name}"),
            "origin": origins[sensor.name],
        }
        if evidence.panel is None:
            entry["precision"] = place(evidence.precision, 2, f"{key}_precision_{name}")
        else:
            entry["precision"] = evidence.precision
            entry["panel"] = place(evidence.panel[:, None], 0, f"{key}_panel_{name}")
        if origins[sensor.name]["sensor"] != "known":
            obs[f"{key}_trust_{name}"] = sensor.trust
        if model is not None and sensor.name in model.names:
            entry.update(modality_entries(model, sensor.name))
        record["sensors"][name] = entry
        parameters += [evidence.observation, evidence.precision]
    if model is not None:
        record.update(model_entries(model))
    if niches is not None:
        obsm[f"X_{key}_niche"] = niches.states
        record["niches"] = {"autocorrelations": niches.autocorrelations, "n_steps": niches.n_steps}
    fit_id = digest(*(array.ravel() for array in parameters))
    write_record(data, key, _storable(record), {"obs": obs, "obsm": obsm}, kind="fusion", fit_id=fit_id)


def read_fusion(data: Data, key: str, rows: Rows = slice(None)) -> StoredFusion:
    """The result under `key`, for these rows; of a result on disk, no others are read."""
    record = read_record(data, key, "fusion")

    def fetch(stored: np.ndarray | str, axis: str = "obsm") -> np.ndarray:
        """An array of the record itself, or the rows of the slot that it names."""
        if not isinstance(stored, str):
            return np.asarray(stored)
        if stored not in (table := getattr(data, axis)):
            raise KeyError(f"{axis}[{stored!r}] is missing. Run `cytolabe.tl.fuse_modalities` again.")
        return np.asarray(table[stored])[rows] if axis == "obs" else np.asarray(table[stored][rows])

    sensors = []
    for name, scale in zip(record["modalities"], fetch(f"{key}_scales").T, strict=True):
        entry = record["sensors"][slug(name)]
        evidence = Evidence(
            reading=fetch(f"{key}_reading_{slug(name)}"),
            scale=scale,
            precision=fetch(entry["precision"]),
            observation=entry["observation"],
            panel=fetch(entry["panel"]).ravel() if "panel" in entry else None,
        )
        trust_slot = f"{key}_trust_{slug(name)}"
        trust = fetch(trust_slot, "obs") if trust_slot in record["slots"]["obs"] else np.ones(len(scale))
        sensors.append(Sensor(str(name), evidence, fetch(entry["noise"]), trust))
    fusion = Fusion(
        prior=Prior(fetch(record["prior"]["mean"]), fetch(record["prior"]["covariance"])),
        sensors=sensors,
        mean=fetch(f"X_{key}"),
        scaled=fetch(f"X_{key}_scaled"),
        shares=np.column_stack([fetch(f"{key}_weight_{slug(each.name)}", "obs") for each in sensors]),
        conflict=fetch(f"{key}_conflict", "obs"),
    )
    return StoredFusion(fusion, record)


def read_reference(reference: Data, key: str) -> StoredFusion:
    """The fit of a fusion that new cells are to be read with."""
    stored = read_fusion(reference, key, NO_CELLS)
    if not stored.learned:
        raise ValueError("`reference` was fused with known sensors. Pass its `noise` and `prior` instead.")
    return stored


def _storable(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out None, and hold text in object arrays, which every store takes."""
    stored: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            stored[name] = _storable(value)
        elif isinstance(value, pd.Index) or (isinstance(value, np.ndarray) and value.dtype.kind in "UT"):
            stored[name] = np.array(value, object)
        elif value is not None:
            stored[name] = value
    return stored

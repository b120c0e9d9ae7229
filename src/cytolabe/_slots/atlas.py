"""The slots of a mapping onto an atlas."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._sites import coordinates_of
from ..transport.placement import Placement
from ..transport.plan import Plan
from ..transport.selection import Selection
from ..transport.solver import Solution
from .record import FORMAT_VERSION, digest, read_record, write_record

_SUPPORTED_SHARE = 0.05


@dataclass(frozen=True)
class StoredMap:
    """A mapping read back from an object's cells."""

    plan: Plan
    record: Mapping[str, Any]
    empty: np.ndarray
    totals: np.ndarray | None
    positions: np.ndarray

    def coordinates(self, atlas: AnnData) -> np.ndarray:
        """The coordinates of `atlas`, once it is known to be the one that was mapped onto."""
        coordinates = coordinates_of(atlas, self.record["params"]["spatial_key"])
        if _fingerprint(coordinates) != self.record["atlas_fingerprint"]:
            raise ValueError(
                f"This is not the atlas that the cells were mapped onto: its {atlas.n_obs:,} sites differ from "
                f"that one's {self.plan.shape[1]:,} in number, order or position. Pass that atlas, or map again."
            )
        return coordinates


def read_map(adata: AnnData, key: str) -> StoredMap:
    """The mapping stored under `key`."""
    record = read_record(adata, key, made_by="map_to_atlas")
    try:
        plan = Plan(
            np.asarray(adata.obsm[f"{key}_factors"]), record["site_factors"], record["site_potential"]
        )
        empty, positions = adata.obs[f"{key}_empty"].to_numpy(bool), np.asarray(adata.obsm[f"X_{key}"])
    except KeyError as missing:
        raise KeyError(
            f"The slot {missing} was removed from this object. Run `cytolabe.tl.map_to_atlas` again."
        ) from None
    totals = adata.obs.get(f"{key}_total_counts")
    return StoredMap(plan, record, empty, None if totals is None else totals.to_numpy(), positions)


def solution_record(solution: Solution, coordinates: np.ndarray, n_cells: int) -> dict[str, Any]:
    """What the record says of the solve and of the atlas."""
    return {
        "converged": solution.converged,
        "marginal_error": solution.marginal_error,
        "n_passes": solution.passes,
        "site_mass": solution.site_shares * n_cells,
        "atlas_fingerprint": _fingerprint(coordinates),
    }


def evidence_record(markers: pd.DataFrame, selection: Selection | None) -> dict[str, Any]:
    """What the record says of the markers and of the search; without a search, its scores are NaN."""
    markers = markers.assign(
        held_out_r=selection.held_out_r if selection else np.nan,
        shuffled_r=selection.shuffled_r if selection else np.nan,
    )
    record = {score: float(markers[score].mean()) for score in ("held_out_r", "shuffled_r", "in_sample_r")}
    trials = selection.curve if selection else []
    curve = {
        "temperature": [trial.temperature for trial in trials],
        "entropy": [trial.entropy for trial in trials],
    }
    for score in ("held_out_r", "in_sample_r"):
        curve[score] = [getattr(trial, score).mean() for trial in trials]
        for percent in (25, 75):
            curve[f"{score}_q{percent}"] = [np.percentile(getattr(trial, score), percent) for trial in trials]
    verdict = {"better_than_shuffled": selection.beats_shuffled} if selection else {}
    return {**record, **verdict, "markers": markers, "temperature_curve": pd.DataFrame(curve, dtype=float)}


def write_map(
    adata: AnnData,
    key: str,
    record: Mapping[str, Any],
    *,
    plan: Plan,
    matrix: np.ndarray | None,
    placement: Placement,
    site_names: pd.Index,
    coordinates: np.ndarray,
    empty: np.ndarray,
    totals: np.ndarray | None,
) -> None:
    """Store a mapping in place of any earlier one under `key`."""

    def placed(values: np.ndarray) -> np.ndarray:
        return np.where(empty, np.nan, values.T).T

    site_codes, names = pd.factorize(site_names)
    sites = pd.Categorical.from_codes(np.where(empty, -1, site_codes[placement.site]), names)
    obs = {
        "site": sites.remove_unused_categories(),
        "spread": placed(placement.spread),
        "entropy": placement.entropy,
        "match": placed(placement.match),
        "empty": empty,
        "total_counts": totals,
    }
    obsm = {
        f"{key}_factors": plan.cell_factors,
        f"{key}_plan": matrix,
        f"X_{key}": placed(coordinates[placement.site]),
    }
    record = {**record, "site_factors": plan.site_factors, "site_potential": plan.potential}
    write_record(adata, key, record, fit_id=digest(plan.site_factors, plan.potential, placement.entropy))
    for slots, values in ((adata.obs, {f"{key}_{name}": x for name, x in obs.items()}), (adata.obsm, obsm)):
        for name, value in values.items():
            if value is not None:
                slots[name] = value
            elif name in slots:
                del slots[name]


def write_projection(
    projected: AnnData, key: str, stored: StoredMap, *, mass: np.ndarray, smooth: float, target: float
) -> None:
    """Mark an object of projected genes with where they came from and how far they can be trusted."""
    projected.obs[f"{key}_mass"] = mass
    projected.obs[f"{key}_supported"] = mass >= _SUPPORTED_SHARE * mass.mean()
    projected.var[f"{key}_marker"] = projected.var_names.isin(stored.record["markers"]["cell_name"])
    projected.uns["projection"] = {
        "format_version": FORMAT_VERSION,
        "atlas_key": key,
        "fit_id": stored.record["fit_id"],
        "smooth": smooth,
        "target_sum": target,
    }


def supported_sites(sites: AnnData) -> np.ndarray:
    """Which sites of a projection receive enough cells; all the sites of anything else."""
    return _projection_flags(sites, sites.obs, "supported", default=True)


def marker_genes(sites: AnnData) -> np.ndarray:
    """Which genes of a projection helped to build the plan."""
    return _projection_flags(sites, sites.var, "marker", default=False)


def _projection_flags(sites: AnnData, table: pd.DataFrame, name: str, *, default: bool) -> np.ndarray:
    column = f"{sites.uns.get('projection', {}).get('atlas_key')}_{name}"
    return table[column].to_numpy(bool) if column in table else np.full(len(table), default)


def _fingerprint(coordinates: np.ndarray) -> str:
    return digest(coordinates.astype(np.float32) + np.float32(0))  # adding 0 turns -0.0 into 0.0

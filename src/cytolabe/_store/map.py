"""The slots of a mapping onto an atlas."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.atlas import coordinates_of
from .._data.modalities import Data
from .._runtime.memory import check_fits
from .._runtime.options import check_choice
from .._spatial.cells.match import Landmarks
from .._spatial.cells.placed import Placed
from .._spatial.cells.positions import Positions
from .._spatial.mapping.search import Selection
from .._spatial.tissue import Sites
from .._transport.costs import QuantileMap, Scaler, Standardizer
from .._transport.plan import Plan
from .._transport.solver import Solution
from .record import digest, read_record, write_record

_LARGEST_STORED_PLAN = 256 * 2**20


@dataclass(frozen=True)
class StoredMap:
    """A mapping read back from an object's cells."""

    plan: Plan
    record: Mapping[str, Any]
    empty: np.ndarray
    totals: np.ndarray | None
    positions: np.ndarray
    cell_slides: np.ndarray

    @property
    def sites(self) -> Sites:
        """The atlas's layout and density."""
        return Sites(*(self.record[f"site_{name}"] for name in ("coordinates", "slides", "density")))

    @property
    def landmarks(self) -> Landmarks:
        """A sample of all the cells that were mapped, however the object was subset since."""
        return Landmarks(**self.record["landmarks"])

    @property
    def plain_plan(self) -> Plan:
        """The plan without the factor that only empty cells have, so that its factors are points again."""
        width = self.landmarks.points.shape[1]
        cells, sites = (
            np.ascontiguousarray(x[:, :width]) for x in (self.plan.cell_factors, self.plan.site_factors)
        )
        return replace(self.plan, cell_factors=cells, site_factors=sites)

    def position_model(self) -> Positions:
        """The posterior over positions, not yet calibrated."""
        return Positions(self.plain_plan, self.record["temperature"], self.sites, self.landmarks.points)

    def scalers(self, version: str) -> list[Scaler]:
        """Each batch's scaler of the markers, as `"measured"` or `"denoised"`."""
        kind = QuantileMap if self.record["params"]["cost"] == "quantile" else Standardizer
        batches = self.record["scalers"][version]
        return [kind(**batches[str(batch)]) for batch in range(len(batches))]

    def coordinates(self, atlas: Data) -> np.ndarray:
        """The coordinates of `atlas`, once it is known to be the one that was mapped onto."""
        coordinates = coordinates_of(atlas, self.record["params"]["spatial_key"])
        if _fingerprint(coordinates) != self.record["atlas_fingerprint"]:
            raise ValueError(
                f"This is not the atlas that the cells were mapped onto: its {atlas.n_obs:,} sites differ "
                f"from that one's {self.plan.shape[1]:,} in number, order or position. Pass that atlas, or "
                "map again."
            )
        return coordinates


def read_map(adata: Data, key: str) -> StoredMap:
    """The mapping stored under `key`."""
    record = read_record(adata, key, "map", "reconstruction")
    try:
        mass = adata.obs[f"{key}_mass"].to_numpy() if record.get("relax_cells") else None
        plan = Plan(
            np.asarray(adata.obsm[f"{key}_factors"]), record["site_factors"], record["site_potential"], mass
        )
        empty, positions = adata.obs[f"{key}_empty"].to_numpy(bool), np.asarray(adata.obsm[f"X_{key}"])
    except KeyError as missing:
        raise KeyError(f"The slot {missing} is missing. Run `cytolabe.tl.map_to_atlas` again.") from None
    totals = adata.obs.get(f"{key}_total_counts")
    library = adata.obs.get(f"{key}_library")
    slides = (
        np.zeros(len(empty), int) if library is None else pd.Index(record["slide_names"]).get_indexer(library)
    )
    return StoredMap(plan, record, empty, None if totals is None else totals.to_numpy(), positions, slides)


def solution_record(solution: Solution, sites: Sites, slide_names: pd.Index) -> dict[str, Any]:
    """What the record says of the solve and of the atlas."""
    return {
        "converged": solution.converged,
        "marginal_error": solution.marginal_error,
        "n_passes": solution.passes,
        "site_mass": solution.site_shares * solution.plan.shape[0],
        **{f"site_{name}": values for name, values in asdict(sites).items()},
        "slide_names": slide_names.to_numpy(object),
        "atlas_fingerprint": _fingerprint(sites.coordinates),
    }


def scalers_record(scalers: Mapping[str, list[Scaler]]) -> dict[str, Any]:
    """What `StoredMap.scalers` reads."""
    return {
        name: {str(batch): asdict(each) for batch, each in enumerate(batches)}
        for name, batches in scalers.items()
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
    quantiles = selection.residual_quantiles if selection else np.empty(0)
    return {
        **record,
        **verdict,
        "residual_quantiles": quantiles,
        "markers": markers,
        "temperature_curve": pd.DataFrame(curve, dtype=float),
    }


def write_map(
    adata: Data,
    key: str,
    record: Mapping[str, Any],
    placed: Placed,
    *,
    site_names: pd.Index,
    empty: np.ndarray,
    totals: np.ndarray | None,
) -> None:
    """Store a mapping in place of any earlier one under `key`; `record` includes a `solution_record`."""
    plan, placement = placed.plan, placed.placement

    def numbers(values: np.ndarray) -> np.ndarray:
        return np.where(empty, np.nan, values.T).T

    def categories(codes: np.ndarray, names: pd.Index) -> pd.Categorical:
        return pd.Categorical.from_codes(np.where(empty, -1, codes[placement.site]), names)

    has_slides = "library_key" in record["params"]
    obs = {
        "site": categories(*pd.factorize(site_names)).remove_unused_categories(),
        "library": categories(record["site_slides"], pd.Index(record["slide_names"])) if has_slides else None,
        "spread": numbers(placement.spread),
        "entropy": placement.entropy,
        "match": numbers(placement.match),
        "mass": plan.cell_mass,
        "empty": empty,
        "total_counts": totals,
    }
    obsm = {
        f"{key}_factors": plan.cell_factors,
        f"{key}_plan": placed.matrix,
        f"X_{key}": numbers(record["site_coordinates"][placement.site]),
    }
    # Cells placed later with this fit get the same id, so that they can be concatenated with its own.
    fit_id = record.get("fit_id") or digest(plan.site_factors, plan.potential, placement.entropy)
    arrays = {
        "site_factors": plan.site_factors,
        "site_potential": plan.potential,
        "landmarks": asdict(placed.landmarks),
    }
    slots = {
        "obs": {f"{key}_{name}": x for name, x in obs.items() if x is not None},
        "obsm": {name: x for name, x in obsm.items() if x is not None},
    }
    kind = "reconstruction" if "starts" in record else "map"
    write_record(adata, key, {**record, **arrays}, slots, kind=kind, fit_id=fit_id)  # type: ignore[arg-type]


def write_ranking(
    var: pd.DataFrame, key: str, scores: np.ndarray, p_values: np.ndarray, q_values: np.ndarray
) -> None:
    """Store each gene's test for a pattern."""
    var[f"{key}_score"], var[f"{key}_pval"], var[f"{key}_qval"] = scores, p_values, q_values


def write_assignment(adata: Data, key: str, sites: pd.Categorical) -> None:
    """Store the one site that each cell was given."""
    adata.obs[f"{key}_assigned_site"] = sites


def _fingerprint(coordinates: np.ndarray) -> str:
    return digest(coordinates.astype(np.float32) + np.float32(0))  # adding 0 turns -0.0 into 0.0


def wants_matrix(store_plan: object, n_cells: int, n_sites: int) -> bool:
    """Whether to store the plan as a matrix too."""
    check_choice("store_plan", store_plan, ("auto", True, False))
    n_bytes = 4 * n_cells * n_sites
    if store_plan == "auto":
        return n_bytes <= _LARGEST_STORED_PLAN
    if store_plan:
        remedy = "Leave `store_plan` at 'auto': every function works from the plan's factors."
        check_fits(n_bytes, f"The plan of {n_cells:,} cells by {n_sites:,} sites", remedy)
    return bool(store_plan)

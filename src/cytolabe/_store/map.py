"""The slots of a mapping onto an atlas."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.assay import Assay, Normalize
from .._data.atlas import Atlas
from .._data.coordinates import coordinates_of
from .._data.encoder import Encoded, Encoder
from .._data.modalities import Data
from .._data.parts import Part
from .._data.seen import Totals
from .._numerics.moments import squared_norms
from .._runtime.cached import cached_property
from .._runtime.memory import check_fits
from .._runtime.options import check_choice
from .._spatial.cells.match import Landmarks
from .._spatial.cells.placed import Placed
from .._spatial.mapping.fit import Fit, HeldOutEvidence
from .._spatial.tissue import Tissue
from .._transport.backends.exact import EXACT
from .._transport.cost import Cost, cost_named
from .._transport.plan import Plan
from .._transport.solver import Solution
from .encoder import read_encoder, read_seen, read_totals, totals_columns
from .projection import calibration_record
from .record import FORMAT_VERSION, Kind, add_slots, digest, read_record, var_of, write_record

_LARGEST_STORED_PLAN = 256 * 2**20


@dataclass(frozen=True)
class StoredMap:
    """A mapping read back from the cells in `data`."""

    data: Data
    key: str
    plan: Plan
    record: Mapping[str, Any]
    empty: np.ndarray
    positions: np.ndarray
    cell_slides: np.ndarray

    @property
    def fitted_format(self) -> int:
        """The format in which the fit was first saved; later calls on it keep to that release's methods."""
        return int(self.record.get("fitted_format", 1))

    @property
    def is_cellwise(self) -> bool:
        """Whether each cell's row follows from its own counts alone."""
        params = self.record["params"]
        is_fused = self.record.get("fused_share", "fused_key" in params)
        is_pooled = is_fused or "groupby" in params or params.get("structure")
        return self.record["kind"] == "map" and not is_pooled

    @property
    def cost(self) -> Cost:
        """That of the plan's points."""
        has_structure = self.record["kind"] == "reconstruction" or self.record["params"].get("structure")
        return (
            Cost()
            if has_structure
            else cost_named(self.record["params"]["cost"], len(self.record["markers"]))
        )

    @cached_property
    def sites(self) -> Tissue:
        """The atlas's layout and density."""
        return Tissue(
            self.record["site_coordinates"], self.record["site_slides"], self.record["site_density"]
        )

    @property
    def landmarks(self) -> Landmarks:
        """A sample of all the cells that were mapped, however the object was subset since."""
        return Landmarks(self.record["landmarks"]["points"], self.record["landmarks"]["log_ratio"])

    @cached_property
    def plain_plan(self) -> Plan:
        """The plan without the factor that only empty cells have, so that its factors are points again."""
        width = self.landmarks.points.shape[1]
        if width == self.plan.cell_factors.shape[1]:
            return self.plan
        cells, sites = (
            np.ascontiguousarray(x[:, :width]) for x in (self.plan.cell_factors, self.plan.site_factors)
        )
        return replace(self.plan, cell_factors=cells, site_factors=sites)

    def plan_of_markers(self, used: np.ndarray, cells: np.ndarray, empty: np.ndarray) -> Plan:
        """The plan of points made from the `used` markers alone, with the sites' prior as it was solved."""
        plan = self.plain_plan
        temperature = self.record["temperature"]
        points = plan.site_points(temperature)
        markers = points[:, -len(used) :]  # any factors of the structure term come first
        kept = self.cost.reshape(markers.compress(used, axis=1))
        return replace(
            plan,
            cell_factors=cells,
            site_factors=kept * np.float32(2 / temperature),
            potential=plan.potential + (squared_norms(points) - squared_norms(kept)) / temperature,
            cell_mass=None if plan.cell_mass is None else plan.cell_mass[~empty],
        )

    def encoder(self, *, as_measured: bool = False) -> Encoder:
        """What made the cells' points; `as_measured` leaves out any denoising."""
        if self.record["kind"] == "reconstruction":
            raise ValueError(
                "Genes cannot be held out here: a reconstruction depends on all its cells and genes at once. "
                "Map onto an atlas with `map_to_atlas`."
            )
        return read_encoder(self.record, denoised=bool(self.record["denoise"]) and not as_measured)

    def encode(self, encoder: Encoder) -> Encoded:
        """The mapped cells' markers again, whichever other genes were dropped since."""
        return encoder.encode(self.data, {name: self.totals(name) for name in encoder.panels})

    def totals(self, name: str) -> Totals:
        """Those that the cells had in this assay when they were mapped."""
        return read_totals(self.data, self.key, self.record, name)

    def assay(self, part: Part, layer: str | None, normalize: Normalize = "auto") -> Assay:
        """A matrix of the mapped cells. Counts keep the scale that they had, whichever genes were dropped."""
        check_choice("normalize", normalize, ("auto", True, False))
        if normalize == "auto" and not self.record["params"]["normalize"]:
            normalize = False
        seen = read_seen(self.record).get(part.name)
        if seen is None:
            return Assay.read(part.adata, part.what, layer=layer, normalize=normalize)
        return seen.for_projecting(part.adata, part.what, self.totals(part.name), layer, normalize)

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
    params = record["params"]
    try:
        mass = adata.obs[f"{key}_mass"].to_numpy() if record["relax_cells"] else None
        factors = np.asarray(adata.obsm[f"{key}_factors"])
        empty = adata.obs[f"{key}_empty"].to_numpy(bool)
        positions = np.asarray(adata.obsm[f"X_{key}"])
        slides = np.zeros(len(empty), int)
        if "library_key" in params:
            slides = pd.Index(record["slide_names"]).get_indexer(adata.obs[f"{key}_library"])
    except KeyError as missing:
        raise KeyError(f"The slot {missing} is missing. Run `cytolabe.tl.map_to_atlas` again.") from None
    plan = Plan(factors, record["site_factors"], record["site_potential"], mass)
    # A tolerance asks for every pair to be used, and format 1 always had one.
    return StoredMap(
        adata, key, plan.on(EXACT) if "tolerance" in params else plan, record, empty, positions, slides
    )


def solution_record(solution: Solution, atlas: Atlas) -> dict[str, Any]:
    """What the record says of the solve and of the atlas."""
    return {
        "fitted_format": FORMAT_VERSION,
        "converged": solution.converged,
        "marginal_error": solution.marginal_error,
        "sampling_error": solution.plan.sampling_error(),
        "n_passes": solution.passes,
        "site_mass": solution.site_shares * solution.plan.shape[0],
        "site_coordinates": atlas.tissue.coordinates,
        "site_slides": atlas.tissue.slides,
        "site_density": atlas.tissue.density,
        "slide_names": atlas.slide_names.to_numpy(object),
        "atlas_fingerprint": _fingerprint(atlas.tissue.coordinates),
    }


def settings_record(params: Mapping[str, Any], fit: Fit) -> dict[str, Any]:
    """The settings that were used, and the call's `params`, which say "auto" only of what was searched."""
    settled = {
        "temperature": fit.temperature,
        "partial": fit.recipe.partial,
        "relax": fit.recipe.relax,
        "relax_cells": float(params["relax_cells"]),
        "smooth": fit.smooth,
        "denoise": fit.recipe.denoise,
    }
    weights = "given" if params["weights"] == "given" else "equal"
    searched = dict.fromkeys(fit.evidence.searched if fit.evidence else (), "auto")
    used = {**params, **settled, "weights": weights, **searched}
    return {"params": used, **settled, "fused_share": fit.recipe.fused_share}


def evidence_record(markers: pd.DataFrame, evidence: HeldOutEvidence | None) -> dict[str, Any]:
    """What the record says of the markers and of the search; without a search, its scores are NaN."""
    verdict = evidence.verdict if evidence else None
    markers = markers.assign(
        held_out_r=verdict.held_out_r if verdict else np.nan,
        shuffled_r=verdict.shuffled_r if verdict else np.nan,
        attainable_r=verdict.attainable_r if verdict else np.nan,
        scored=verdict.is_scored if verdict else True,
    )
    means = markers.loc[markers["scored"], ["held_out_r", "shuffled_r", "attainable_r", "in_sample_r"]].mean()
    trials = evidence.curve if evidence else []
    curve = {
        "temperature": [trial.temperature for trial in trials],
        "entropy": [trial.entropy for trial in trials],
        "held_out_error": [trial.error for trial in trials],
    }
    for name, scores in (
        ("held_out_r", [trial.held_out_r for trial in trials]),
        ("in_sample_r", [trial.in_sample_r for trial in trials]),
    ):
        curve[name] = [each.mean() for each in scores]
        for percent in (25, 75):
            curve[f"{name}_q{percent}"] = [np.percentile(each, percent) for each in scores]
    return {
        **{str(name): float(mean) for name, mean in means.items()},
        **({"better_than_shuffled": verdict.beats_shuffled} if verdict else {}),
        **calibration_record(evidence.calibration if evidence else None),
        "markers": markers,
        "temperature_curve": pd.DataFrame(curve, dtype=float),
    }


def write_map(
    adata: Data,
    key: str,
    record: Mapping[str, Any],
    placed: Placed,
    *,
    kind: Kind,
    site_names: pd.Index,
    empty: np.ndarray,
    totals: Mapping[str, Totals],
) -> None:
    """Store a mapping in place of any earlier one under `key`; `record` includes a `solution_record`."""
    plan = placed.plan
    placement = placed.placement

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
        "landmarks": {"points": placed.landmarks.points, "log_ratio": placed.landmarks.log_ratio},
    }
    slots = {
        "obs": {f"{key}_{name}": x for name, x in obs.items() if x is not None}
        | totals_columns(adata, key, totals),
        "obsm": {name: x for name, x in obsm.items() if x is not None},
    }
    write_record(adata, key, {**record, **arrays}, slots, kind=kind, fit_id=fit_id)


def write_ranking(
    adata: Data, key: str, modality: str, scores: np.ndarray, p_values: np.ndarray, q_values: np.ndarray
) -> None:
    """Store each gene's test for a pattern."""
    columns = {f"{key}_score": scores, f"{key}_pval": p_values, f"{key}_qval": q_values}
    add_slots(adata, key, {var_of(adata, modality): columns})


def write_assignment(adata: Data, key: str, sites: pd.Categorical) -> None:
    """Store the one site that each cell was given."""
    add_slots(adata, key, {"obs": {f"{key}_assigned_site": sites}})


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

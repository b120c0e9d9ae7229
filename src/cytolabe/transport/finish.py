"""From a solved plan to what is stored for each cell."""

from dataclasses import dataclass, replace

import numpy as np

from .overlap import Landmarks
from .placement import Placement, place
from .plan import Plan


@dataclass(frozen=True)
class Sites:
    """Where the sites are, which slide each is on, and how many cells each should receive."""

    coordinates: np.ndarray
    slides: np.ndarray
    density: np.ndarray


@dataclass(frozen=True)
class Placed:
    """A plan and its summaries, with rows for empty cells too; `matrix` is the dense plan, if asked for."""

    plan: Plan
    placement: Placement
    landmarks: Landmarks
    matrix: np.ndarray | None


def finish(
    plan: Plan,
    temperature: float,
    sites: Sites,
    landmarks: Landmarks,
    *,
    empty: np.ndarray,
    with_matrix: bool,
    values: np.ndarray | None = None,
    at_sites: np.ndarray | None = None,
) -> Placed:
    """Place the cells of a plan, which are those that are not `empty`; see `place` for `values`."""
    if values is None or at_sites is None:
        values, at_sites = np.empty((plan.shape[0], 0), np.float32), np.empty(0, int)
    matrix = np.empty(plan.shape, np.float32) if with_matrix else None
    placement = place(
        plan,
        temperature,
        sites.coordinates,
        values=values,
        at_sites=at_sites,
        slides=sites.slides,
        matrix=matrix,
    )
    placement = replace(placement, match=placement.match * landmarks.supply(plan.cell_factors))
    placed = Placed(plan, placement, landmarks, matrix)
    return _with_empty_cells(placed, empty, sites.density) if empty.any() else placed


def _with_empty_cells(placed: Placed, empty: np.ndarray, density: np.ndarray) -> Placed:
    """Add rows that equal the density, through one more factor that only empty cells have."""

    def spread_out(values: np.ndarray, fill: float | np.ndarray = 0) -> np.ndarray:
        result = np.empty((len(empty), *values.shape[1:]), values.dtype)
        result[~empty], result[empty] = values, fill
        return result

    plan, shares, is_open = placed.plan, density / density.sum(), density > 0
    log_shares, correction = np.log(shares[is_open]), np.zeros(len(density))
    correction[is_open] = log_shares - plan.potential[is_open]
    correction[is_open] -= correction[is_open].mean()
    plan = Plan(
        np.column_stack([spread_out(plan.cell_factors), empty]),
        np.column_stack([plan.site_factors, correction.astype(plan.site_factors.dtype)]),
        plan.potential,
        None if plan.cell_mass is None else spread_out(plan.cell_mass),
    )
    placement = replace(
        placed.placement,
        entropy=spread_out(placed.placement.entropy, -shares[is_open] @ log_shares / np.log(2)),
        **{name: spread_out(getattr(placed.placement, name)) for name in ("site", "spread", "match")},
    )
    matrix = None if placed.matrix is None else spread_out(placed.matrix, shares)
    return Placed(plan, placement, placed.landmarks, matrix)

"""From a solved plan to what is stored for each cell."""

from dataclasses import dataclass, replace

import numpy as np

from ..._numerics.moments import pearson
from ..._numerics.sampling import sample
from ..._transport.plan import Plan
from ..tissue import Tissue
from .constants import IN_SAMPLE_PAIRS, IN_SAMPLE_SIDE
from .match import Landmarks
from .placement import Placement, place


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
    tissue: Tissue,
    landmarks: Landmarks,
    *,
    empty: np.ndarray,
    with_matrix: bool,
) -> Placed:
    """Place the cells of a plan, which are those that are not `empty`."""
    matrix = np.empty(plan.shape, np.float32) if with_matrix else None
    placement = place(plan, temperature, tissue, matrix)
    placement = replace(placement, match=placement.match * landmarks.supply(plan.cell_factors))
    placed = Placed(plan, placement, landmarks, matrix)
    return _with_empty_cells(placed, empty, tissue.density) if empty.any() else placed


def in_sample_r(
    plan: Plan, values: np.ndarray, site_values: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How well the plan predicts the markers that built it."""
    sites = np.flatnonzero(np.isfinite(plan.potential))
    if len(values) * len(sites) > IN_SAMPLE_PAIRS:
        cells = sample(len(values), rng, IN_SAMPLE_SIDE)
        sites = sites[sample(len(sites), rng, IN_SAMPLE_SIDE)]
        means = plan.select(cells).onto(sites).apply_transposed(_centred(values[cells])).means
    else:
        means = plan.apply_transposed(_centred(values)).means[sites]
    return pearson(means, site_values[sites])


def _centred(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)).astype(np.float32)


def _with_empty_cells(placed: Placed, empty: np.ndarray, density: np.ndarray) -> Placed:
    """Add rows that equal the density, through one more factor that only empty cells have."""

    def spread_out(values: np.ndarray, fill: float | np.ndarray = 0) -> np.ndarray:
        result = np.empty((len(empty), *values.shape[1:]), values.dtype)
        result[~empty] = values
        result[empty] = fill
        return result

    plan = placed.plan
    shares = density / density.sum()
    is_open = density > 0
    log_shares = np.log(shares[is_open])
    correction = np.zeros(len(density))
    correction[is_open] = log_shares - plan.potential[is_open]
    correction[is_open] -= correction[is_open].mean()
    cell_factors = np.zeros((len(empty), plan.cell_factors.shape[1] + 1), plan.cell_factors.dtype)
    cell_factors[~empty, :-1] = plan.cell_factors
    cell_factors[empty, -1] = 1
    plan = Plan(
        cell_factors,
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

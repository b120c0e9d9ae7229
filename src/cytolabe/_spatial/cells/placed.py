"""From a solved plan to what is stored for each cell."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from ..._numerics.moments import pearson
from ..._numerics.sampling import sample
from ..._transport.backends.dask import ClusterKernel
from ..._transport.plan import Plan
from ..tissue import Sites
from .match import Landmarks
from .placement import Placement, place
from .regions import Regions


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
    cluster: ClusterKernel | None = None,
) -> Placed:
    """Place the cells of a plan, which are those that are not `empty`; on the `cluster`, if it has them."""
    regions = Regions.fit(sites.coordinates, sites.slides, sites.density > 0)

    def place_rows(rows: Plan, matrix: np.ndarray | None = None) -> Placement:
        placement = place(rows, temperature, sites.coordinates, sites.slides, regions, matrix)
        return replace(placement, match=placement.match * landmarks.supply(rows.cell_factors))

    if cluster is None:
        matrix = np.empty(plan.shape, np.float32) if with_matrix else None
        placement = place_rows(plan, matrix)
    else:
        matrix, blocks = plan.dense() if with_matrix else None, cluster.map(place_rows, plan, "Placing cells")
        placement = Placement(*map(np.concatenate, zip(*map(astuple, blocks), strict=True)))
    placed = Placed(plan, placement, landmarks, matrix)
    return _with_empty_cells(placed, empty, sites.density) if empty.any() else placed


def in_sample_r(
    plan: Plan, values: np.ndarray, site_values: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How well the plan predicts the markers that built it; that is no evidence, so samples will do."""
    cells, is_open = sample(len(values), rng), np.flatnonzero(np.isfinite(plan.potential))
    sites, plan = is_open[sample(len(is_open), rng)], plan.select(cells)
    tiles = [(slice(None), (values[cells] - values[cells].mean(axis=0)).astype(np.float32))]
    means, _ = plan.site_sums(tiles, values.shape[1], sites).into_means(plan.bias[sites])
    return pearson(means, site_values[sites])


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
    cell_factors = np.zeros((len(empty), plan.cell_factors.shape[1] + 1), plan.cell_factors.dtype)
    cell_factors[~empty, :-1], cell_factors[empty, -1] = plan.cell_factors, 1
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

"""The whole mapping on arrays: choose the settings, solve, and place the cells."""

from dataclasses import dataclass, replace

import numpy as np

from .costs import Cost, common_scale, embed, informative_weights
from .neighbors import Neighbors
from .placement import Placement, place
from .plan import Plan
from .scores import pearson
from .selection import Problem, Selection, sample, select
from .solver import Solution, solve

_UNCHECKED_TEMPERATURE = 0.1


@dataclass(frozen=True)
class Options:
    """The mapping's settings; `None` leaves one to the search, which runs if `temperature` is `None`."""

    cost: Cost
    temperature: float | None
    relax: float | None
    smooth: float | None
    denoise: bool | None
    reweight: bool
    tolerance: float
    max_passes: int
    device: str

    @property
    def may_denoise(self) -> bool:
        """Whether denoised markers are asked for, or are to be tried."""
        return self.temperature is None if self.denoise is None else self.denoise


@dataclass(frozen=True)
class Fit:
    """A finished mapping, with the options as they were settled. `plan` has a row for empty cells too."""

    options: Options
    weights: np.ndarray
    selection: Selection | None
    solution: Solution
    plan: Plan
    matrix: np.ndarray | None
    placement: Placement
    in_sample_r: np.ndarray


def fit_map(
    cells: np.ndarray,
    sites: np.ndarray,
    coordinates: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    *,
    denoised: np.ndarray | None,
    weights: np.ndarray,
    density: np.ndarray,
    empty: np.ndarray,
    with_matrix: bool,
) -> Fit:
    """Map the markers of the cells that are not `empty` onto those of the sites."""
    is_open = density > 0
    versions = (
        {False: cells}
        if denoised is None
        else {True: denoised}
        if options.denoise
        else {False: cells, True: denoised}
    )
    scaled = {name: common_scale(options.cost, values, sites, is_open) for name, values in versions.items()}
    selection, denoise = None, next(iter(versions))
    temperature, relax, smooth = (
        options.temperature or _UNCHECKED_TEMPERATURE,
        options.relax or 0.0,
        options.smooth or 0.0,
    )
    if options.temperature is None and len(weights) > 1:
        neighbors = Neighbors(coordinates[is_open])
        some = sample(len(cells), rng)
        cell_values, site_values = cells[some], sites[is_open]
        coherence = neighbors.coherence(site_values)
        if options.reweight:
            weights = informative_weights(cell_values, coherence)
        candidates = [
            Problem(
                options.cost,
                scaled_cells[some],
                scaled_sites[is_open],
                cell_values,
                site_values,
                weights,
                density[is_open],
            )
            for scaled_cells, scaled_sites in scaled.values()
        ]
        # Folds dealt by coherence are alike, and do not depend on the markers' names or order.
        selection = select(
            candidates, np.argsort(coherence), neighbors, rng, relax=options.relax, smooth=options.smooth
        )
        temperature, relax, smooth = selection.temperature, selection.relax, selection.smooth
        denoise = list(versions)[selection.candidate]
    cell_points, site_points = (embed(options.cost, side, weights) for side in scaled[denoise])
    del scaled
    solution = solve(
        cell_points,
        site_points,
        temperature,
        density=density,
        relax=relax,
        tolerance=options.tolerance,
        max_passes=options.max_passes,
        device=options.device,
    )
    matrix = np.empty(solution.plan.shape, np.float32) if with_matrix else None
    scored = np.flatnonzero(is_open)[sample(int(is_open.sum()), rng)]
    placement = place(solution.plan, temperature, coordinates, values=cells, at_sites=scored, matrix=matrix)
    plan = solution.plan
    if empty.any():
        plan, placement, matrix = _with_empty_cells(plan, placement, matrix, empty, density)
    options = replace(options, temperature=temperature, relax=relax, smooth=smooth, denoise=denoise)
    return Fit(
        options,
        weights,
        selection,
        solution,
        plan,
        matrix,
        placement,
        pearson(placement.site_means, sites[scored]),
    )


def _with_empty_cells(
    plan: Plan, placement: Placement, matrix: np.ndarray | None, empty: np.ndarray, density: np.ndarray
) -> tuple[Plan, Placement, np.ndarray | None]:
    """Add rows that equal the density, through one more factor that only empty cells have."""

    def spread_out(values: np.ndarray, fill: float | np.ndarray = 0) -> np.ndarray:
        result = np.empty((len(empty), *values.shape[1:]), values.dtype)
        result[~empty], result[empty] = values, fill
        return result

    shares, is_open = density / density.sum(), density > 0
    log_shares, correction = np.log(shares[is_open]), np.zeros(len(density))
    correction[is_open] = log_shares - plan.potential[is_open]
    correction[is_open] -= correction[is_open].mean()
    plan = Plan(
        np.column_stack([spread_out(plan.cell_factors), empty]),
        np.column_stack([plan.site_factors, correction.astype(plan.site_factors.dtype)]),
        plan.potential,
    )
    placement = replace(
        placement,
        entropy=spread_out(placement.entropy, -shares[is_open] @ log_shares / np.log(2)),
        **{name: spread_out(getattr(placement, name)) for name in ("site", "spread", "match")},
    )
    return plan, placement, None if matrix is None else spread_out(matrix, shares)

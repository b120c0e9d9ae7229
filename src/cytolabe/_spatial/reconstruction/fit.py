"""The whole reconstruction on arrays: weigh markers against structure, align, solve, and check."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ..._numerics.sampling import sample
from ..._transport.cost import Cost
from ..._transport.costs import Standardizer
from ..._transport.plan import Plan
from ..._transport.solver import Solution, solve
from ..cells.match import Landmarks
from ..cells.placed import Placed, finish, in_sample_r
from ..tissue import Sites
from .alignment import Layout, Pins, align
from .components import Components
from .distances import unit_variance

_STRUCTURE_WEIGHT = 5.0  # against the root of the number of markers
_TEMPERATURE_PER_NOISE = 0.25
_LEAST_NOISE = 0.1
_MOST_DENOISING = 0.8
_HIGHEST_PRECISION = 400.0
_N_SMOOTH_PATTERNS = 8
ORDERED = 1.2  # the least `order` that is not put down to chance


@dataclass(frozen=True)
class Settings:
    """`None` leaves the structure's share, or the temperature, to the data."""

    share: float | None
    temperature: float | None
    n_starts: int
    tolerance: float
    max_passes: int


@dataclass(frozen=True)
class Cells:
    """The cells. Every array but `empty` leaves out the empty ones.

    Attributes
    ----------
    scores
        Of the `components`.
    features
        Points whose distances say how alike cells are.
    markers
        As measured; there may be no columns.
    """

    components: Components
    scores: np.ndarray
    features: np.ndarray
    markers: np.ndarray
    pins: Pins | None
    empty: np.ndarray


@dataclass(frozen=True)
class Reconstruction:
    """A finished layout, the settings as they were settled, and the evidence for it.

    `order` is the variance of the strongest smooth pattern in the tissue, over that of the strongest
    component of shuffled genes, which no layout of those could exceed.
    """

    solution: Solution
    placed: Placed
    share: float
    temperature: float
    starts: list[Layout]
    order: float
    in_sample_r: np.ndarray


def reconstruct(
    cells: Cells,
    site_markers: np.ndarray,
    sites: Sites,
    settings: Settings,
    rng: np.random.Generator,
    *,
    with_matrix: bool,
) -> Reconstruction:
    """Lay the cells out on the sites."""
    is_open, markers, share, precision = (
        np.flatnonzero(sites.density > 0),
        [cells.markers, site_markers],
        1.0,
        1.0,
    )
    if n_markers := site_markers.shape[1]:
        markers, precision = _marker_points(cells, site_markers, is_open, rng)
        share = _STRUCTURE_WEIGHT / (_STRUCTURE_WEIGHT + n_markers**0.5)
        if settings.share is not None:
            share, precision = settings.share, 1.0
    alignment = align(
        markers[0],
        markers[1],
        cells.features,
        sites,
        rng,
        share=share,
        n_starts=settings.n_starts,
        pins=cells.pins,
    )
    # Precise markers count for more, and the plan cools so that structure counts for no less.
    total_weight, noise = share + (1 - share) * precision, max(cells.components.noise, _LEAST_NOISE)
    share, temperature = (
        share / total_weight,
        settings.temperature or _TEMPERATURE_PER_NOISE * noise / total_weight,
    )
    points = alignment.points(share)
    solution = solve(
        *points,
        temperature,
        density=sites.density,
        tolerance=settings.tolerance,
        max_passes=settings.max_passes,
    )
    placed = finish(
        solution.plan,
        temperature,
        sites,
        Landmarks.fit(*points, sites.density, Cost(), rng),
        empty=cells.empty,
        with_matrix=with_matrix,
    )
    order = _order(cells, solution.plan, alignment.site_factors[:, :_N_SMOOTH_PATTERNS], rng)
    marker_r = in_sample_r(solution.plan, cells.markers, site_markers, rng)
    return Reconstruction(solution, placed, share, temperature, alignment.starts, order, marker_r)


def _marker_points(
    cells: Cells, site_markers: np.ndarray, is_open: np.ndarray, rng: np.random.Generator
) -> tuple[list[np.ndarray], float]:
    """Standardised markers, the cells' drawn towards what their components predict; and their precision."""
    cell_points = Standardizer.fit(cells.markers)(cells.markers)
    site_points = Standardizer.fit(site_markers[is_open])(site_markers)
    precision = _precision(cell_points, site_points[is_open], rng)
    if precision == 1:
        residuals = cell_points - _explained(cell_points, cells.scores)
        cell_points -= residuals * np.minimum(2 * residuals.var(axis=0), _MOST_DENOISING)
    return [unit_variance(cell_points), site_points / site_points.shape[1] ** 0.5], precision


def _order(cells: Cells, plan: Plan, patterns: np.ndarray, rng: np.random.Generator) -> float:
    some = sample(len(cells.scores), rng)
    spatial_part = _explained(cells.scores[some], plan.select(some).cell_means(patterns))
    return float(np.linalg.norm(spatial_part, 2) ** 2 / len(some) / cells.components.shuffled_variance)


def _precision(cells: np.ndarray, sites: np.ndarray, rng: np.random.Generator) -> float:
    """1, unless cells match sites more closely than sites match each other, so that markers name the site."""
    index = NearestNeighbors().fit(sites)
    to_sites = np.mean(index.kneighbors(cells[sample(len(cells), rng)], 1)[0] ** 2)
    between_sites = np.median(index.kneighbors(sites[sample(len(sites), rng)], 2)[0][:, 1] ** 2)
    return float(np.clip(between_sites / (4 * to_sites + 1e-30), 1, _HIGHEST_PRECISION))


def _explained(values: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    """The least-squares fit of the centred values."""
    predictors = predictors - predictors.mean(axis=0)
    return predictors @ np.linalg.lstsq(predictors, values - values.mean(axis=0), rcond=1e-4)[0]

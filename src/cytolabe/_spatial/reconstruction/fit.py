"""The whole reconstruction on arrays: weigh markers against structure, align, solve, and check."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.neighbors import nearest
from ..._numerics.sampling import sample
from ..._transport.gromov import Coupling
from ..._transport.plan import Plan
from ..._transport.scalers import Standardizer
from ..._transport.solver import Solution, solve
from ..cells.match import Landmarks
from ..cells.placed import Placed, finish, in_sample_r
from ..tissue import Tissue
from .alignment import Pins, align
from .components import Components
from .distances import unit_variance

_STRUCTURE_WEIGHT = 5.0  # against the root of the number of markers
_TEMPERATURE_PER_NOISE = 0.25  # noisier cells are spread over more sites
_LEAST_NOISE = 0.1  # clean cells, too, are placed no more finely than the layout is known
_MOST_DENOISING = 0.8  # a marker keeps some of what the components do not explain
_HIGHEST_PRECISION = 400.0  # markers without any noise would otherwise freeze the plan
_N_SMOOTH_PATTERNS = 8  # the tissue's slowest, in which order is looked for
ORDERED = 1.2  # the least `order` that is not put down to chance


@dataclass(frozen=True)
class LayoutOptions:
    """`None` leaves the structure's share, or the temperature, to the data."""

    share: float | None
    temperature: float | None
    n_starts: int
    tolerance: float | None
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
    starts: list[Coupling]
    order: float
    in_sample_r: np.ndarray


def reconstruct(
    cells: Cells,
    site_markers: np.ndarray,
    sites: Tissue,
    options: LayoutOptions,
    rng: np.random.Generator,
    *,
    with_matrix: bool,
) -> Reconstruction:
    """Lay the cells out on the sites."""
    cell_points = cells.markers
    site_points = site_markers
    share = 1.0
    precision = 1.0
    if n_markers := site_markers.shape[1]:
        cell_points, site_points, precision = _marker_points(cells, site_markers, sites.open, rng)
        share = _STRUCTURE_WEIGHT / (_STRUCTURE_WEIGHT + n_markers**0.5)
        if options.share is not None:
            share = options.share
            precision = 1.0
    alignment = align(
        cell_points,
        site_points,
        cells.features,
        sites,
        rng,
        share=share,
        n_starts=options.n_starts,
        pins=cells.pins,
    )
    # Precise markers count for more, and the plan cools so that structure counts for no less.
    total_weight = share + (1 - share) * precision
    share /= total_weight
    noise = max(cells.components.noise, _LEAST_NOISE)
    temperature = options.temperature or _TEMPERATURE_PER_NOISE * noise / total_weight
    points = alignment.points(share)
    solution = solve(
        *points,
        temperature,
        density=sites.density,
        tolerance=options.tolerance,
        max_passes=options.max_passes,
    )
    placed = finish(
        solution.plan,
        temperature,
        sites,
        Landmarks.fit(*points, sites.density, rng),
        empty=cells.empty,
        with_matrix=with_matrix,
    )
    order = _order(cells, solution.plan, alignment.site_factors[:, :_N_SMOOTH_PATTERNS], rng)
    marker_r = in_sample_r(solution.plan, cells.markers, site_markers, rng)
    return Reconstruction(solution, placed, share, temperature, alignment.starts, order, marker_r)


def _marker_points(
    cells: Cells, site_markers: np.ndarray, is_open: np.ndarray | slice, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Standardised markers, the cells' drawn towards what their components predict; and their precision."""
    cell_points = Standardizer.fit(cells.markers)(cells.markers)
    site_points = Standardizer.fit(site_markers[is_open])(site_markers)
    precision = _precision(cell_points, site_points[is_open], rng)
    if precision == 1:
        residuals = cell_points - _explained(cell_points, cells.scores)
        cell_points -= residuals * np.minimum(2 * residuals.var(axis=0), _MOST_DENOISING)
    return unit_variance(cell_points), site_points / site_points.shape[1] ** 0.5, precision


def _order(cells: Cells, plan: Plan, patterns: np.ndarray, rng: np.random.Generator) -> float:
    some = sample(len(cells.scores), rng)
    spatial_part = _explained(cells.scores[some], plan.select(some).apply(patterns))
    return float(np.linalg.norm(spatial_part, 2) ** 2 / len(some) / cells.components.shuffled_variance)


def _precision(cells: np.ndarray, sites: np.ndarray, rng: np.random.Generator) -> float:
    """1, unless cells match sites more closely than sites match each other, so that markers name the site."""
    to_sites = np.mean(nearest(sites, cells[sample(len(cells), rng)], 1).distances ** 2)
    between_sites = np.median(nearest(sites, sites[sample(len(sites), rng)], 2).distances[:, 1] ** 2)
    return float(np.clip(between_sites / (4 * to_sites + 1e-30), 1, _HIGHEST_PRECISION))


def _explained(values: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    """The least-squares fit of the centred values."""
    predictors = predictors - predictors.mean(axis=0)
    return predictors @ np.linalg.lstsq(predictors, values - values.mean(axis=0), rcond=1e-4)[0]

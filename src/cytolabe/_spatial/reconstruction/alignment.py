"""The structure term: cells that are alike lie near each other.

With closeness written as `U @ U.T` among the cells and `V @ V.T` among the sites, Gromov-Wasserstein
transport maximises `|V.T @ P.T @ U|^2`. Its gradient in the plan `P` is a product of factors, so each step
is ordinary transport from the points `U` to the points `V @ link`, where `link = V.T @ P.T @ U`.
"""

from dataclasses import dataclass, replace
from itertools import chain, islice, product, repeat

import numpy as np

from ..._numerics.moments import squared_norms
from ..._numerics.sampling import even_sample
from ..._runtime.progress import progress
from ..._runtime.threads import all_cores
from ..._transport.backends.cpu import Kernel
from ..._transport.solver import Solver
from ..tissue import Sites
from .distances import Geodesics, cell_factors, unit_variance

N_STARTS = 12

_SEARCH_SHARE = 0.65
_STEP_TOLERANCE = 0.03
_SETTLED = 0.01  # the relative change of the link at which the steps stop
# In typical distances between sites. Close range sharpens a layout that markers hold, and warps a free one.
_LONG_RANGE, _CLOSE_RANGE = 4.0, 0.4


@dataclass(frozen=True)
class Stage:
    """How large a sample is laid out, how sharply, and in at most how many steps."""

    n_cells: int
    n_sites: int
    temperature: float
    steps: int


_SKETCH = Stage(n_cells=1024, n_sites=192, temperature=0.1, steps=10)
_CONTEST = Stage(n_cells=1536, n_sites=512, temperature=0.06, steps=6)
_REFINEMENT = Stage(n_cells=2048, n_sites=1024, temperature=0.025, steps=16)


@dataclass(frozen=True)
class Side:
    """The cells or the sites: the factors of their closeness, and their marker points."""

    factors: np.ndarray
    markers: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Side":
        return Side(self.factors[rows], self.markers[rows])

    def points(self, share: float) -> np.ndarray:
        """Points whose squared distances mix structure, by `share`, with the markers."""
        return np.hstack([self.factors * share**0.5, self.markers * (1 - share) ** 0.5], dtype=np.float32)


@dataclass(frozen=True)
class Pins:
    """Hints that choose among mirror images: column `k` of `cells` is high near the site `sites[k]`."""

    cells: np.ndarray
    sites: np.ndarray


@dataclass(frozen=True)
class Layout:
    """Where one start ended.

    Attributes
    ----------
    link
        Turns the sites' factors into points among the cells' factors.
    fit
        From 0 to 1: the root of the correlation between closeness in expression and closeness in space.
    objective
        `fit`, mixed with the mean product of the cells' and their sites' marker points.
    places
        The mean site factors of each cell that was laid out.
    """

    link: np.ndarray
    fit: float
    objective: float
    places: np.ndarray

    def similarity(self, other: "Layout") -> float:
        """From 0 to 1: whether both put the same cells near each other, as mirror images do."""
        return _closeness_correlation(self.places - self.places.mean(0), other.places - other.places.mean(0))


@dataclass(frozen=True)
class Alignment:
    """Cells and sites in one space, and the starts that were tried, best first."""

    cells: Side
    sites: Side
    site_factors: np.ndarray
    marker_scale: float
    starts: list[Layout]

    def points(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """The cells' and the sites' points for `solve`, on the scale of the marker points that were given."""
        return self.cells.points(share) * self.marker_scale, self.sites.points(share) * self.marker_scale


def align(
    cell_markers: np.ndarray,
    site_markers: np.ndarray,
    features: np.ndarray,
    tissue: Sites,
    rng: np.random.Generator,
    *,
    share: float,
    n_starts: int = N_STARTS,
    pins: Pins | None = None,
) -> Alignment:
    """Lay the cells' graph, built on `features`, over the sites' graph; there may be no marker columns."""
    density = tissue.density
    marker_scale = float(np.sqrt(site_markers[density > 0].var(axis=0).sum())) or 1.0
    cell_order, is_open = rng.permutation(len(features)), np.flatnonzero(density > 0)

    def problem(cells: Side, sites: Side, share: float, stage: Stage) -> Problem:
        some_cells = cell_order[: stage.n_cells]
        some_sites = is_open[even_sample(tissue.coordinates[is_open], stage.n_sites)]
        shares = density[some_sites] / density[some_sites].sum()
        return Problem(
            cells[some_cells], sites[some_sites], shares, share if cells.markers.size else 1, stage
        )

    with all_cores() as threads:
        kernel, geodesics = Kernel(threads), Geodesics.fit(tissue.coordinates)
        cells = Side(cell_factors(features, rng), cell_markers / marker_scale)
        sites = Side(geodesics.factors(_LONG_RANGE), site_markers / marker_scale)
        sides = _pinned(cells, sites, pins)
        sketch, contest = (problem(*sides, _SEARCH_SHARE, stage) for stage in (_SKETCH, _CONTEST))
        links = progress(_first_links(sketch, n_starts, rng), "Trying starts")
        starts = [contest.ascend(kernel, sketch.ascend(kernel, link).link) for link in links]
        starts.sort(key=lambda start: -start.objective)

        link, long_range = starts[0].link, sites.factors
        if site_markers.size:
            sites = replace(sites, factors=geodesics.factors(_CLOSE_RANGE))
            link = np.linalg.lstsq(sites.factors, long_range @ link, rcond=1e-3)[0]
        link = problem(cells, sites, share, _REFINEMENT).ascend(kernel, link).link
    return Alignment(cells, _linked(sites, link, density / density.sum()), long_range, marker_scale, starts)


@dataclass(frozen=True)
class Problem:
    """Fused Gromov-Wasserstein transport onto sites that receive `shares` of the cells."""

    cells: Side
    sites: Side
    shares: np.ndarray
    share: float
    stage: Stage

    def ascend(self, kernel: Kernel, link: np.ndarray) -> Layout:
        """Alternate between the plan and the link until they settle."""
        cells, sites = self.cells, self.sites
        cell_points, cell_values = cells.points(self.share), np.hstack([cells.factors, cells.markers])
        site_factors = sites.factors - self.shares @ sites.factors
        for _ in range(self.stage.steps):
            solver = Solver(
                kernel, cell_points, _linked(sites, link, self.shares).points(self.share), self.shares
            )
            solution = solver.solve(self.stage.temperature, tolerance=_STEP_TOLERANCE)
            sums = kernel.site_means(solution.plan.potential, cell_values) * solution.site_shares[:, None]
            factor_sums, marker_sums = np.hsplit(sums, [cells.factors.shape[1]])
            link, before = site_factors.T @ factor_sums, link
            if np.linalg.norm(link - before) <= _SETTLED * np.linalg.norm(link):
                break
        perfect = (
            _size(cells.factors) / len(cell_points) * _size(site_factors * np.sqrt(self.shares)[:, None])
        )
        fit = float(np.linalg.norm(link) / np.sqrt(perfect or 1))
        objective = self.share * fit + (1 - self.share) * float(np.vdot(marker_sums, sites.markers))
        return Layout(link, fit, objective, solution.plan.cell_means(sites.factors))


def _linked(sites: Side, link: np.ndarray, shares: np.ndarray) -> Side:
    """The sites as points among the cells' factors; a fixed size keeps the plan from fading to uniform."""
    points = sites.factors @ link
    points -= shares @ points
    return replace(
        sites, factors=(points / (np.sqrt(shares @ squared_norms(points)) or 1)).astype(np.float32)
    )


def _first_links(problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
    """The markers alone; the two sides' leading axes matched, in each order and direction; random axes."""
    shape = problem.sites.factors.shape[1], problem.cells.factors.shape[1]
    n_axes = min(2, *shape)
    unaided = [np.zeros((1, 1))] if problem.cells.markers.size else []
    matched = (
        np.diag(signs)[::order] for order in (1, -1)[:n_axes] for signs in product((1, -1), repeat=n_axes)
    )
    random = (rng.standard_normal(size) for size in repeat((n_axes, min(4, shape[1]))))
    links = np.zeros((count, *shape))
    for link, corner in zip(links, islice(chain(unaided, matched, random), count), strict=True):
        link[: corner.shape[0], : corner.shape[1]] = corner
    return links


def _pinned(cells: Side, sites: Side, pins: Pins | None) -> tuple[Side, Side]:
    """Add each pin as a marker that falls off smoothly from its cells, and from its site."""
    if pins is None:
        return cells, sites
    weights = pins.cells - pins.cells.mean(axis=0)
    closeness = cells.factors @ (cells.factors.T @ weights), sites.factors @ sites.factors[pins.sites].T
    pinned_cells, pinned_sites = (
        replace(side, markers=np.hstack([side.markers, unit_variance(columns / columns.std(axis=0))]))
        for side, columns in zip((cells, sites), closeness, strict=True)
    )
    return pinned_cells, pinned_sites


def _size(factors: np.ndarray) -> float:
    """The norm of `factors @ factors.T`."""
    return float(np.linalg.norm(factors.T @ factors))


def _closeness_correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.linalg.norm(first.T @ second) ** 2 / (_size(first) * _size(second) or 1))

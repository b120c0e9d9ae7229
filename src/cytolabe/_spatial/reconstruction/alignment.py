"""The structure term: find the layout in which cells that are alike lie near each other.

The objective has many summits, so several starts compete on small samples, and the best is refined.
"""

from dataclasses import dataclass, replace
from itertools import chain, islice, product, repeat

import numpy as np

from ..._numerics.sampling import even_sample
from ..._runtime.progress import progress
from ..._runtime.threads import all_cores
from ..._transport.backends.kernel import Kernel
from ..._transport.gromov import Coupling, GromovProblem, Side
from ..tissue import Tissue
from .distances import Geodesics, cell_factors, unit_variance

N_STARTS = 12  # the 8 ways to match two leading axes, the markers alone, and a few at random

_SEARCH_SHARE = 0.65  # of structure while the starts compete, so that markers and pins still have a say
# In typical distances between sites. Close range sharpens a layout that markers hold, and warps a free one.
_LONG_RANGE = 4.0
_CLOSE_RANGE = 0.4


@dataclass(frozen=True)
class Stage:
    """How large a sample is laid out, how sharply, and in at most how many steps."""

    n_cells: int
    n_sites: int
    temperature: float
    steps: int


# Each is larger and colder than the one before, and runs for fewer starts or fewer steps.
_SKETCH = Stage(n_cells=1024, n_sites=192, temperature=0.1, steps=10)
_CONTEST = Stage(n_cells=1536, n_sites=512, temperature=0.06, steps=6)
_REFINEMENT = Stage(n_cells=2048, n_sites=1024, temperature=0.025, steps=16)


@dataclass(frozen=True)
class Pins:
    """Hints that choose among mirror images: column `k` of `cells` is high near the site `sites[k]`."""

    cells: np.ndarray
    sites: np.ndarray


@dataclass(frozen=True)
class Alignment:
    """Cells and sites in one space, and the starts that were tried, best first."""

    cells: Side
    sites: Side
    site_factors: np.ndarray
    marker_scale: float
    starts: list[Coupling]

    def points(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """The cells' and the sites' points for `solve`, on the scale of the marker points that were given."""
        return self.cells.points(share) * self.marker_scale, self.sites.points(share) * self.marker_scale


def align(
    cell_markers: np.ndarray,
    site_markers: np.ndarray,
    features: np.ndarray,
    tissue: Tissue,
    rng: np.random.Generator,
    *,
    share: float,
    n_starts: int = N_STARTS,
    pins: Pins | None = None,
) -> Alignment:
    """Lay the cells' graph, built on `features`, over the sites' graph; there may be no marker columns."""
    density = tissue.density
    is_open = np.flatnonzero(density > 0)
    marker_scale = float(np.sqrt(site_markers[is_open].var(axis=0).sum())) or 1.0
    cell_order = rng.permutation(len(features))

    def problem(cells: Side, sites: Side, share: float, stage: Stage) -> GromovProblem:
        some_sites = is_open[even_sample(tissue.coordinates[is_open], stage.n_sites)]
        return GromovProblem(
            cells[cell_order[: stage.n_cells]],
            sites[some_sites],
            site_shares=density[some_sites] / density[some_sites].sum(),
            share=share if cells.markers.size else 1,
            temperature=stage.temperature,
            most_steps=stage.steps,
        )

    with all_cores() as threads:
        kernel = Kernel(threads)
        geodesics = Geodesics.fit(tissue.coordinates)
        long_range = geodesics.factors(_LONG_RANGE)
        cells = Side(cell_factors(features, rng), cell_markers / marker_scale)
        sites = Side(long_range, site_markers / marker_scale)
        pinned = _pinned(cells, sites, pins)
        sketch = problem(*pinned, _SEARCH_SHARE, _SKETCH)
        contest = problem(*pinned, _SEARCH_SHARE, _CONTEST)
        links = progress(_first_links(sketch, n_starts, rng), "Trying starts")
        starts = [contest.ascend(kernel, sketch.ascend(kernel, link).link) for link in links]
        starts.sort(key=lambda start: -start.objective)

        link = starts[0].link
        if site_markers.size:
            sites = replace(sites, factors=geodesics.factors(_CLOSE_RANGE))
            link = np.linalg.lstsq(sites.factors, long_range @ link, rcond=1e-3)[0]
        link = problem(cells, sites, share, _REFINEMENT).ascend(kernel, link).link
    return Alignment(cells, sites.linked(link, density / density.sum()), long_range, marker_scale, starts)


def _first_links(problem: GromovProblem, count: int, rng: np.random.Generator) -> np.ndarray:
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
    near_cells = cells.factors @ (cells.factors.T @ weights)
    near_sites = sites.factors @ sites.factors[pins.sites].T
    return _with_markers(cells, near_cells), _with_markers(sites, near_sites)


def _with_markers(side: Side, columns: np.ndarray) -> Side:
    return replace(side, markers=np.hstack([side.markers, unit_variance(columns / columns.std(axis=0))]))

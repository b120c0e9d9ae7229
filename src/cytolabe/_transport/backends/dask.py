"""Passes over cells whose points stay on Dask's workers."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ..._numerics.blocks import Block
from ..._runtime.tasks import compute, persist, reduce, shared, task
from ..._runtime.threads import all_cores, split
from ..operations import Regions, RowStats, SiteMeans, Stream
from ..plan import Plan
from .exact import EXACT
from .kernel import Kernel
from .sampled import Keep
from .tiles import Tile

Result = TypeVar("Result")

_TILES_PER_TASK = 32  # about a quarter of a second, against which a task's overhead is small


class ClusterKernel:
    """A `BlockPass` that sends the workers a potential, and gets column sums back.

    `blocks` are the tasks that make the cells' points, each with its rows. Only if the cells' masses can
    change do these travel too, and each row's log normaliser; otherwise `sweep` returns just their mean.
    It is also the backend of the solved plan, whose rows each worker summarises for its own cells.
    """

    def __init__(self, blocks: Sequence[tuple[slice, Any]], *, has_masses: bool) -> None:
        self._rows, tasks = zip(*blocks, strict=True)
        self._points = persist(tasks, "Reading markers")
        self._has_masses = has_masses
        self._gathered: np.ndarray | None = None
        self._sent: list[tuple[np.ndarray, Any]] = []

    def gather(self) -> np.ndarray:
        """All the points, which the result has to hold."""
        self._gathered = np.concatenate(compute(self._points))
        return self._gathered

    def load(self, cell_factors: np.ndarray, site_factors: np.ndarray) -> None:
        """Start on new site factors; the workers have the cells' already."""
        (self._sites,) = persist([shared(site_factors)])

    def sweep(self, potential: np.ndarray, cell_mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of the cells' mass that each site receives, and the log normalisers."""
        at = shared(potential)
        if self._has_masses:
            blocks = zip(self._rows, self._points, strict=True)
            tasks = [task(_sweep, points, self._sites, at, cell_mass[rows]) for rows, points in blocks]
            sums, logs = zip(*compute(tasks), strict=True)
            return np.sum(sums, axis=0) / len(cell_mass), np.concatenate(logs)
        tasks = [task(_summed_sweep, points, self._sites, at) for points in self._points]
        means = compute([reduce(operator.add, tasks)])[0] / len(cell_mass)
        return means[:-1], means[-1:]

    def sampling_error(self, plan: Plan) -> float:
        """None."""
        return 0.0

    def logsumexp(self, plan: Plan) -> np.ndarray:
        """See `Plan.logsumexp`."""
        return np.concatenate(self._map(Plan.logsumexp, plan, "Normalising the plan"))

    def apply(self, plan: Plan, values: Block) -> np.ndarray:
        """See `Plan.apply`."""
        return np.concatenate(self._map(partial(Plan.apply, values=values), plan, "Averaging over sites"))

    def apply_transposed(self, plan: Plan, values: Block | Stream) -> SiteMeans:
        """It runs where the values are: here, or on the workers that stream them."""
        return EXACT.apply_transposed(plan, values)

    def row_stats(
        self, plan: Plan, peak_bias: np.ndarray, regions: Regions | None, out: np.ndarray | None
    ) -> RowStats:
        """See `Plan.row_stats`."""
        if out is not None:
            out[:] = plan.rows()
        parts = self._map(
            partial(Plan.row_stats, peak_bias=peak_bias, regions=regions), plan, "Placing cells"
        )
        return RowStats(*map(np.concatenate, zip(*parts, strict=True)))

    def top_k(self, plan: Plan, k: int) -> sparse.csr_array:
        """See `Plan.top_k`."""
        return sparse.vstack(self._map(partial(Plan.top_k, k=k), plan, "Ranking sites"), format="csr")

    def above(self, plan: Plan, threshold: float) -> sparse.csr_array:
        """See `Plan.above`."""
        parts = self._map(partial(Plan.above, threshold=threshold), plan, "Finding sites")
        return sparse.vstack(parts, format="csr")

    def map_tiles(
        self,
        function: Callable[..., Any],
        tiles: list[Tile],
        rows: np.ndarray,
        columns: np.ndarray,
        keep: Keep,
        description: str,
    ) -> None:
        """The workers' `MapTiles`. A tile draws on all of both sides, which each worker is sent once."""
        self._sent = [(side, self._sent_as(side)) for side in (rows, columns)]
        sides = [sent for _, sent in self._sent]
        call = shared(function)
        batches = [shared(tiles[some]) for some in split(len(tiles), _TILES_PER_TASK)]
        results = compute([task(_on_tiles, call, batch, *sides) for batch in batches], description)
        for tile, result in zip(tiles, chain(*results), strict=True):
            keep(tile.rows, result)

    def _sent_as(self, side: np.ndarray) -> Any:
        earlier = [sent for known, sent in self._sent if known is side]
        return (earlier or persist([shared(side)]))[0]

    def _map(self, operation: Callable[[Plan], Result], plan: Plan, description: str) -> list[Result]:
        """Apply `operation` to blocks of the plan's rows; here, if its cells are not those of the workers."""
        if plan.cell_factors is not self._gathered:
            return [operation(plan.on(EXACT))]
        call = shared(operation)
        no_cells = shared(Plan(np.empty(0), plan.site_factors, plan.potential, backend=EXACT))
        return compute([task(_on_rows, call, no_cells, points) for points in self._points], description)


def _sweep(
    cells: np.ndarray, sites: np.ndarray, potential: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    with all_cores() as threads:
        kernel = Kernel(threads, keep=False)
        kernel.load(cells, sites)
        shares, log_normalisers = kernel.sweep(potential, mass)
    return shares * len(cells), log_normalisers


def _summed_sweep(cells: np.ndarray, sites: np.ndarray, potential: np.ndarray) -> np.ndarray:
    sums, log_normalisers = _sweep(cells, sites, potential, np.ones(len(cells)))
    return np.append(sums, log_normalisers.sum())


def _on_tiles(function: Callable[..., Result], tiles: list[Tile], *sides: np.ndarray) -> list[Result]:
    return [function(tile, *sides) for tile in tiles]


def _on_rows(function: Callable[[Plan], Result], plan: Plan, cells: np.ndarray) -> Result:
    return function(replace(plan, cell_factors=cells))

"""A transport plan in factored form."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from scipy import sparse

from .._numerics.moments import squared_norms
from .._runtime.progress import progress
from .._runtime.settings import settings
from .._runtime.threads import Threads, all_cores, split
from .backends.simd import exponentiate, top_columns
from .site_sums import SiteSums

Result = TypeVar("Result")

# float32 holds a logit of this size to about 3e-5, just inside the solver's default tolerance.
_LARGEST_FLOAT32_LOGIT = 500.0
_BLOCK_ROWS = 384  # enough for BLAS to reach its full rate
_TILE_SITES = 512
_FEW = 32  # entries, up to which insertion beats partitioning
LONGEST_TILE = 2048
SUPPORTED_SHARE = 0.05  # of the mean mass, below which a site's values rest on cells from elsewhere


def working_dtype(cell_factors: np.ndarray, site_factors: np.ndarray) -> np.dtype:
    """float32, unless the plan is so cold that float32 cannot resolve its logits."""
    cell_norm, site_norm = (squared_norms(f).max(initial=0) ** 0.5 for f in (cell_factors, site_factors))
    return np.dtype(np.float32 if cell_norm * site_norm <= _LARGEST_FLOAT32_LOGIT else np.float64)


def cell_blocks(n_cells: int, row_bytes: int, threads: Threads) -> list[slice]:
    """Blocks of cells such that one block a thread takes at most a quarter of the memory setting."""
    rows = settings.memory // (4 * threads.count * row_bytes)
    return split(n_cells, max(1, min(rows, _BLOCK_ROWS)), threads.count)


@dataclass(frozen=True)
class Plan:
    """Row `i` of the plan is `softmax(cell_factors[i] @ site_factors.T + potential)`.

    Where the cell marginal is relaxed, `cell_mass` is how much each row counts at the sites; its mean is 1.
    """

    cell_factors: np.ndarray
    site_factors: np.ndarray
    potential: np.ndarray
    cell_mass: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Cells by sites."""
        return len(self.cell_factors), len(self.site_factors)

    @cached_property
    def dtype(self) -> np.dtype:
        """The precision in which blocks are computed."""
        return working_dtype(self.cell_factors, self.site_factors)

    @cached_property
    def bias(self) -> np.ndarray:
        """The potential, ready to be added to a block."""
        return (self.potential - self.potential.max()).astype(self.dtype)

    @property
    def masses(self) -> np.ndarray:
        """How much each row counts at the sites."""
        return np.ones(self.shape[0]) if self.cell_mass is None else self.cell_mass

    def site_points(self, temperature: float) -> np.ndarray:
        """The sites' points, which a solve at `temperature` scaled by `2 / temperature` into factors."""
        return self.site_factors * np.float32(temperature / 2)

    def select(self, cells: np.ndarray | slice) -> "Plan":
        """The plan of some of the cells; their rows do not change."""
        if (
            isinstance(cells, np.ndarray)
            and cells.dtype != bool
            and np.array_equal(cells, np.arange(self.shape[0]))
        ):
            return self
        mass = None if self.cell_mass is None else self.cell_mass[cells]
        return replace(self, cell_factors=self.cell_factors[cells], cell_mass=mass)

    def map_blocks(
        self, function: Callable[[slice, np.ndarray], Result], description: str
    ) -> Iterator[Result]:
        """Yield `function(rows, products)` over blocks of cells; it may overwrite the factors' products."""
        sites = self.site_factors.astype(self.dtype, copy=False)

        def run(job: tuple[slice, np.ndarray]) -> Result:
            rows, scratch = job
            return function(
                rows, np.matmul(self.cell_factors[rows], sites.T, out=scratch[: rows.stop - rows.start])
            )

        with all_cores() as threads:
            blocks = cell_blocks(self.shape[0], self.bias.nbytes, threads)
            longest = max((rows.stop - rows.start for rows in blocks), default=0)
            scratch = np.empty((threads.count, longest, len(sites)), self.dtype)
            for group in progress(threads.rounds(blocks), description):
                yield from threads.map(run, list(zip(group, scratch, strict=False)))

    def map_rows(self, function: Callable[[slice, np.ndarray], Result], description: str) -> list[Result]:
        """Return `function(rows, block of the plan)` for each block of cells."""

        def normalise(rows: slice, block: np.ndarray) -> Result:
            _, sums = exponentiate(block, self.bias)
            block /= sums.astype(block.dtype)[:, None]
            return function(rows, block)

        return list(self.map_blocks(normalise, description))

    def dense(self) -> np.ndarray:
        """The plan as a float32 matrix."""
        matrix = np.empty(self.shape, np.float32)
        self.map_rows(matrix.__setitem__, "Building the plan")
        return matrix

    def top(self, k: int) -> sparse.csr_array:
        """Each row's `k` largest entries."""
        n_cells, k = self.shape[0], min(k, self.shape[1])
        values, sites = np.empty((n_cells, k), np.float32), np.empty((n_cells, k), np.int64)

        def keep(rows: slice, block: np.ndarray) -> None:
            largest = top_columns(block, k) if k <= _FEW else np.argpartition(block, -k, axis=1)[:, -k:]
            sites[rows] = np.sort(largest, axis=1)
            values[rows] = np.take_along_axis(block, sites[rows], axis=1)

        self.map_rows(keep, "Ranking sites")
        return sparse.csr_array((values.ravel(), sites.ravel(), np.arange(n_cells + 1) * k), self.shape)

    def means_at_sites(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Average the cells' values at each site, weighted by the plan; also return each site's mass."""
        tiles = (
            (cells, values[cells].astype(np.float32, copy=False))
            for cells in split(len(values), LONGEST_TILE)
        )
        return self.site_sums(tiles, values.shape[1]).into_means(self.bias)

    def cell_means(self, values: np.ndarray) -> np.ndarray:
        """Average the sites' values for each cell, weighted by its row."""
        return np.concatenate(self.map_rows(lambda _rows, block: block @ values, "Averaging over sites"))

    @cached_property
    def log_normalisers(self) -> np.ndarray:
        """Each row's `logsumexp(products + bias)`."""

        def log_sum(_rows: slice, block: np.ndarray) -> np.ndarray:
            peaks, sums = exponentiate(block, self.bias)
            return peaks + np.log(sums)

        return np.concatenate(list(self.map_blocks(log_sum, "Normalising the plan")))

    def site_sums(
        self,
        tiles: Iterable[tuple[slice, np.ndarray]],
        n_values: int,
        at_sites: np.ndarray | slice = slice(None),
    ) -> SiteSums:
        """Sum values at each site, weighted by the plan; `tiles` yields `(cells, their values)`."""
        sites = self.site_factors[at_sites].astype(self.dtype, copy=False)
        sums = SiteSums.zeros(len(sites), n_values)
        cell_bias = (np.log(self.masses + 1e-300) - self.log_normalisers).astype(self.dtype)

        def add(cells: slice, values: np.ndarray, at: slice) -> None:
            sums.add(at, sites[at] @ self.cell_factors[cells].T, cell_bias[cells], values)

        with all_cores() as threads:
            site_groups = threads.rounds(split(len(sites), _TILE_SITES, threads.count))
            for cells, values in tiles:
                for group in site_groups:
                    threads.map(partial(add, cells, values), group)
        return sums

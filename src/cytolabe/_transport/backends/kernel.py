"""The solver's pass over cells x sites, on the CPU, with as much of the kernel stored as fits."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._numerics.blocks import Block
from ..._runtime.progress import progress
from ..._runtime.settings import settings
from ..._runtime.threads import Threads, split
from ..operations import SiteMeans, Stream
from .blocks import cell_blocks, working_dtype
from .exact import EXACT, Exact
from .simd import LARGEST_DRIFT, exponentiate, normalised_column_sums
from .stored import Stored

if TYPE_CHECKING:
    from ..plan import Plan

_HEAD_START = 500_000  # entries that the calling thread gets through while its helpers wake and report


class Kernel(Exact):
    """`exp(cell_factors @ site_factors.T + anchor)`, each row divided by its peak.

    With `keep`, as many blocks of cells as fit the memory setting are kept; the rest are rebuilt in every
    pass. A potential near the anchor scales the columns, and any other becomes the anchor.
    As the backend of the plan that it last solved, it applies the transpose without another product.
    """

    def __init__(self, threads: Threads, *, keep: bool = True) -> None:
        self._threads = threads
        self._budget = settings.memory * 3 // 4 if keep else 0
        self._loaded: tuple[Any, Any] = None, None
        self._layout: tuple[int, int, np.dtype] | None = None

    def load(self, cell_factors: np.ndarray, site_factors: np.ndarray) -> None:
        """Start on new factors, reusing the memory where their shapes allow."""
        dtype = working_dtype(cell_factors, site_factors)
        self._loaded = cell_factors, site_factors
        self._cells = cell_factors
        self._sites = site_factors.astype(dtype, copy=False)
        self._anchor: np.ndarray | None = None
        layout = len(cell_factors), len(site_factors), dtype
        if layout != self._layout:
            self._layout = layout
            self._allocate(*layout)

    def sweep(self, potential: np.ndarray, cell_mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of the cells' mass that each site receives, and each row's log normaliser."""

        def reduce(rows: slice, block: np.ndarray, scaling: np.ndarray) -> np.ndarray:
            column_sums, self._row_sums[rows] = normalised_column_sums(block, scaling, cell_mass[rows])
            return column_sums

        column_sums, scaling, offset = self._sum_over_blocks(reduce, potential)
        return column_sums * scaling / len(self._cells), offset + self._peaks + np.log(self._row_sums)

    def as_backend(self) -> Exact:
        """A backend that outlives the threads, with the kernel of the last pass if all of it was kept."""
        if (
            self._loaded[0] is None
            or self._anchor is None
            or self._rebuilt
            or self._matrix.dtype != np.float32
        ):
            return EXACT
        return Stored(*self._loaded, self._anchor, self._peaks, self._matrix)

    def apply_transposed(self, plan: "Plan", values: Block | Stream) -> SiteMeans:
        """From the stored kernel, if it is this plan's; then a site that receives nothing has means of 0."""
        is_loaded = plan.cell_factors is self._loaded[0] and plan.site_factors is self._loaded[1]
        if not (is_loaded and isinstance(values, np.ndarray)):
            return super().apply_transposed(plan, values)
        with_ones = np.column_stack([values, np.ones(len(values), np.float32)])
        if plan.cell_mass is not None:
            with_ones *= plan.cell_mass[:, None]

        def reduce(rows: slice, block: np.ndarray, scaling: np.ndarray) -> np.ndarray:
            return (with_ones[rows] / (block @ scaling)[:, None]).T @ block

        sums, scaling, _ = self._sum_over_blocks(reduce, plan.potential)
        means = np.divide(sums[:-1], sums[-1], out=sums[:-1], where=sums[-1] > 0)
        return SiteMeans(means.T, sums[-1] * scaling)

    def _allocate(self, n_cells: int, n_sites: int, dtype: np.dtype) -> None:
        row_bytes = n_sites * dtype.itemsize
        threads = self._threads
        blocks = cell_blocks(n_cells, row_bytes, threads)
        longest = max(rows.stop - rows.start for rows in blocks)
        self._kept = [rows for rows in blocks if rows.stop * row_bytes <= self._budget]
        self._rebuilt = blocks[len(self._kept) :]
        n_kept = self._kept[-1].stop if self._kept else 0
        lead = min(_HEAD_START // n_sites, max(n_kept - 1, 0))
        spans = split(n_kept - lead, max(n_kept, 1), threads.count)
        self._spans = [slice(rows.start and rows.start + lead, rows.stop + lead) for rows in spans]
        self._matrix = np.empty((n_kept, n_sites), dtype)
        self._scratch = np.empty((threads.count if self._rebuilt else 0, longest, n_sites), dtype)
        self._peaks = np.empty(n_cells)
        self._row_sums = np.empty(n_cells)

    def _build(self, rows: slice, block: np.ndarray) -> np.ndarray:
        np.matmul(self._cells[rows], self._sites.T, out=block)
        self._peaks[rows], _ = exponentiate(block, self._bias)
        return block

    def _sum_over_blocks(
        self, reduce: Callable[[slice, np.ndarray, np.ndarray], np.ndarray], potential: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Sum `reduce(rows, block, scaling)`; also return the scaling, and the log of what it leaves out."""
        threads = self._threads
        if self._anchor is None or np.ptp(potential - self._anchor) > LARGEST_DRIFT:
            self._bias = (potential - potential.max()).astype(self._matrix.dtype)
            self._anchor = self._bias.astype(np.float64)
            for group in threads.rounds(self._kept):
                threads.map(lambda rows: self._build(rows, self._matrix[rows]), group)
        drift = potential - self._anchor
        offset = drift.min()
        scaling = np.exp(drift - offset).astype(self._matrix.dtype)

        def rebuild_and_reduce(job: tuple[slice, np.ndarray]) -> np.ndarray:
            rows, scratch = job
            return reduce(rows, self._build(rows, scratch[: rows.stop - rows.start]), scaling)

        total = np.zeros(())
        if self._spans:
            total = total + sum(
                threads.map(lambda rows: reduce(rows, self._matrix[rows], scaling), self._spans)
            )
        for group in progress(threads.rounds(self._rebuilt), "This pass") if self._rebuilt else ():
            total = total + sum(
                threads.map(rebuild_and_reduce, list(zip(group, self._scratch, strict=False)))
            )
        return total, scaling, offset

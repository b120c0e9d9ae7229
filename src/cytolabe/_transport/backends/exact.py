"""A plan's operations on the CPU, over every pair of a cell and a site."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy import sparse

from ..._numerics.blocks import Block
from ..._runtime.progress import progress
from ..._runtime.threads import all_cores
from ..operations import Regions, RowStats, SiteMeans, Stream
from .blocks import cell_blocks
from .rows import entries_above, largest_entries, locate, normalise_rows, site_axes
from .simd import exponentiate
from .sums import WeightedSums

if TYPE_CHECKING:
    from ..plan import Plan

Result = TypeVar("Result")


class Exact:
    """Computes the plan a block at a time, and keeps none."""

    def sampling_error(self, plan: "Plan") -> float:
        """None."""
        return 0.0

    def logsumexp(self, plan: "Plan") -> np.ndarray:
        """See `Plan.logsumexp`."""
        nothing = np.empty((plan.shape[1], 0), np.float32)
        return _over_sites(plan, nothing).log_weight + plan.potential.max()

    def apply(self, plan: "Plan", values: Block) -> np.ndarray:
        """See `Plan.apply`."""
        return _over_sites(plan, values).into_means()

    def apply_transposed(self, plan: "Plan", values: Block | Stream) -> SiteMeans:
        """See `Plan.apply_transposed`."""
        if callable(values):
            no_cells = replace(plan, cell_factors=np.empty(0), cell_mass=None, backend=EXACT)
            sums = values(partial(_over_block, no_cells), WeightedSums.merged, plan.cell_factors, plan.masses)
        else:
            sums = _over_cells(plan, values)
        return SiteMeans(sums.into_means(), np.exp(sums.log_weight + plan.bias))

    def row_stats(
        self, plan: "Plan", peak_bias: np.ndarray, regions: Regions | None, out: np.ndarray | None
    ) -> RowStats:
        """See `Plan.row_stats`."""
        stats = RowStats.blank(plan.shape[0])
        certain = np.ones(plan.shape[1], np.float32)
        axes = np.empty(0) if regions is None else site_axes(regions)
        highest = peak_bias.max()
        lowered = (peak_bias - highest).astype(plan.dtype)

        def summarise(rows: slice, block: np.ndarray) -> None:
            stats.entropy[rows], peaks = normalise_rows(block, plan.bias, lowered)
            stats.peak[rows] = peaks + highest
            if regions is not None:
                stats.site[rows], stats.spread[rows] = locate(block, regions, axes, certain)
            if out is not None:
                out[rows] = block

        _map_products(plan, summarise, "Placing cells")
        return stats

    def top_k(self, plan: "Plan", k: int) -> sparse.csr_array:
        """See `Plan.top_k`."""
        blocks = map_rows(plan, lambda _rows, block: largest_entries(block, k), "Ranking sites")
        return sparse.vstack(blocks, format="csr")

    def above(self, plan: "Plan", threshold: float) -> sparse.csr_array:
        """See `Plan.above`."""
        is_open = np.isfinite(plan.potential)
        blocks = map_rows(
            plan, lambda _rows, block: entries_above(block, threshold, is_open), "Finding sites"
        )
        return sparse.vstack(blocks, format="csr")


EXACT = Exact()


def _map_products(
    plan: "Plan", function: Callable[[slice, np.ndarray], Result], description: str
) -> list[Result]:
    """`function(rows, products)` for each block of cells; it may overwrite the factors' products."""
    sites = plan.site_factors.astype(plan.dtype, copy=False)

    def run(job: tuple[slice, np.ndarray]) -> Result:
        rows, scratch = job
        products = np.matmul(plan.cell_factors[rows], sites.T, out=scratch[: rows.stop - rows.start])
        return function(rows, products)

    results = []
    with all_cores() as threads:
        blocks = cell_blocks(plan.shape[0], plan.bias.nbytes, threads)
        longest = max((rows.stop - rows.start for rows in blocks), default=0)
        scratch = np.empty((threads.count, longest, len(sites)), plan.dtype)
        for group in progress(threads.rounds(blocks), description):
            results += threads.map(run, list(zip(group, scratch, strict=False)))
    return results


def map_rows(plan: "Plan", function: Callable[[slice, np.ndarray], Result], description: str) -> list[Result]:
    """`function(rows, block of the plan)` for each block of cells."""

    def normalise(rows: slice, block: np.ndarray) -> Result:
        _, sums = exponentiate(block, plan.bias)
        block /= sums.astype(block.dtype)[:, None]
        return function(rows, block)

    return _map_products(plan, normalise, description)


def _over_sites(plan: "Plan", values: Block) -> WeightedSums:
    return WeightedSums.of(plan.cell_factors, plan.site_factors, plan.bias, values, "Averaging over sites")


def _over_cells(plan: "Plan", values: Block) -> WeightedSums:
    return WeightedSums.of(plan.site_factors, plan.cell_factors, plan.cell_bias, values, "Averaging cells")


def _over_block(no_cells: "Plan", values: Block, factors: np.ndarray, masses: np.ndarray) -> WeightedSums:
    return _over_cells(replace(no_cells, cell_factors=factors, cell_mass=masses), values)

"""Summarise a plan's rows from the kernel that its solve left in memory, without another product."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._runtime.compiler import compiled
from ..._runtime.threads import all_cores, split
from ..operations import Regions, RowStats
from .exact import Exact
from .rows import locate, site_axes
from .simd import LARGEST_DRIFT, larger, log_above_zero

if TYPE_CHECKING:
    from ..plan import Plan

_ENTRIES_AT_ONCE = 2**18  # a block that stays in the cache
_NEGLIGIBLE = np.float32(1e-26)  # as in a plan that is computed anew, which keeps slow subnormals out


@dataclass(frozen=True, eq=False)
class Stored(Exact):
    """`matrix` is `exp(cell_factors @ site_factors.T + anchor - peaks[:, None])`, in float32."""

    cell_factors: np.ndarray
    site_factors: np.ndarray
    anchor: np.ndarray
    peaks: np.ndarray
    matrix: np.ndarray

    def row_stats(
        self, plan: "Plan", peak_bias: np.ndarray, regions: Regions | None, out: np.ndarray | None
    ) -> RowStats:
        """See `Plan.row_stats`; any other plan is computed anew."""
        is_stored = plan.cell_factors is self.cell_factors and plan.site_factors is self.site_factors
        if not (
            is_stored and all(np.ptp(x - self.anchor) <= LARGEST_DRIFT for x in (plan.potential, peak_bias))
        ):
            return super().row_stats(plan, peak_bias, regions, out)
        n_cells, n_sites = plan.shape
        stats = RowStats.blank(n_cells)
        certain = np.ones(n_sites, np.float32)
        axes = np.empty(0) if regions is None else site_axes(regions)
        scaling, _ = self._scaling(plan.potential)
        peak_scaling, peak_offset = self._scaling(peak_bias)

        def summarise(span: slice) -> None:
            for some in split(span.stop - span.start, max(1, _ENTRIES_AT_ONCE // n_sites)):
                rows = slice(span.start + some.start, span.start + some.stop)
                block = np.empty_like(self.matrix[rows]) if out is None else out[rows]
                stats.entropy[rows], peaks = _rescale_rows(self.matrix[rows], scaling, peak_scaling, block)
                stats.peak[rows] = np.log(peaks) + self.peaks[rows] + peak_offset
                if regions is not None:
                    stats.site[rows], stats.spread[rows] = locate(block, regions, axes, certain)

        with all_cores() as threads:
            if spans := split(n_cells, n_cells, threads.count):
                threads.map(summarise, spans)
        return stats

    def _scaling(self, bias: np.ndarray) -> tuple[np.ndarray, float]:
        """What turns the anchor into `bias`, and the log of the factor that it leaves out."""
        drift = bias - self.anchor
        return np.exp(drift - drift.min()).astype(np.float32), drift.min()


@compiled
def _rescale_rows(
    kernel: np.ndarray, scaling: np.ndarray, peak_scaling: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Write the plan's rows to `out`; return their entropies, and the peaks of `kernel * peak_scaling`."""
    entropies = np.empty(len(kernel))
    peaks = np.empty(len(kernel))
    for i in range(len(kernel)):
        row = kernel[i]
        shares = out[i]
        total = peak = nats = np.float32(0)
        for j in range(len(row)):
            total += row[j] * scaling[j]
            peak = larger(peak, row[j] * peak_scaling[j])
        least = total * _NEGLIGIBLE
        inverse = np.float32(1) / total
        for j in range(len(row)):
            weight = row[j] * scaling[j]
            share = (weight if weight > least else np.float32(0)) * inverse
            shares[j] = share
            nats -= share * log_above_zero(share)
        entropies[i] = max(nats, 0) / np.log(2)
        peaks[i] = peak
    return entropies, peaks

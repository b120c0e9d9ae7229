"""What the rows of one block of a plan say, in compiled loops."""

import numpy as np
from scipy import sparse

from ..._numerics.top import top_columns
from ..._runtime.compiler import compiled
from ..operations import Regions
from .simd import add_and_peak, exp_below_zero, larger


@compiled
def normalise_rows(
    block: np.ndarray, bias: np.ndarray, peak_bias: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn products into plan rows in place; return entropies, and the peaks of `products + peak_bias`."""
    entropies = np.empty(len(block))
    other_peaks = np.empty(len(block))
    for i in range(len(block)):
        row = block[i]
        other_peak = block.dtype.type(-np.inf)
        for j in range(len(row)):
            other_peak = larger(other_peak, row[j] + peak_bias[j])
        peak = add_and_peak(row, bias)
        total = log_total = np.float32(0)
        for j in range(len(row)):
            logit = larger(np.float32(row[j] - peak), np.float32(-1e3))
            value = exp_below_zero(logit)
            row[j] = value
            total += value
            log_total += value * logit
        share = np.float32(1) / total
        for j in range(len(row)):
            row[j] *= share
        entropies[i] = (np.log(total) - log_total / total) / np.log(2)
        other_peaks[i] = other_peak
    return entropies, other_peaks


def site_axes(regions: Regions) -> np.ndarray:
    """The sites' x, y, z and slide as four rows, centred so that float32 keeps their digits."""
    axes = np.zeros((4, len(regions.coordinates)), np.float32)
    axes[: regions.coordinates.shape[1]] = (regions.coordinates - regions.coordinates.mean(axis=0)).T
    axes[3] = regions.slides
    return axes


def locate(
    block: np.ndarray, regions: Regions, axes: np.ndarray, chance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest site in its likeliest region, and the spread about it.

    The entry of `regions.sites[k]` stands for `1 / chance[k]` sites.
    """
    sums, peaks = _region_sums_and_peaks(block, regions.sites, regions.starts, chance)
    # The blurred mass has the say, so that neither a lone fluke nor the gap between two stripes wins.
    region = (peaks * np.square(np.square(sums @ regions.blur))).argmax(axis=1)
    return _site_and_spread(block, region, regions.sites, regions.starts, chance, axes)


def largest_entries(block: np.ndarray, k: int) -> sparse.csr_array:
    """Each row's `k` largest entries."""
    columns = np.sort(top_columns(block, k), axis=1)
    values = np.take_along_axis(block, columns, axis=1).astype(np.float32)
    return sparse.csr_array((values.ravel(), columns.ravel(), np.arange(len(block) + 1) * k), block.shape)


def entries_above(block: np.ndarray, threshold: float, is_open: np.ndarray) -> sparse.csr_array:
    """Where open sites reach the threshold, and always each row's largest entry."""
    lowest = np.minimum(block.max(axis=1, keepdims=True), threshold)
    return sparse.csr_array((block >= lowest) & is_open)


@compiled
def _region_sums_and_peaks(
    block: np.ndarray, sites: np.ndarray, starts: np.ndarray, chance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shape = len(block), len(starts) - 1
    sums = np.empty(shape, np.float32)
    peaks = np.empty(shape, np.float32)
    for i in range(len(block)):
        row = block[i]
        for region in range(len(starts) - 1):
            total = peak = block.dtype.type(0)
            for k in range(starts[region], starts[region + 1]):
                total += row[sites[k]]
                peak = larger(peak, row[sites[k]] * chance[k])
            sums[i, region] = total
            peaks[i, region] = peak
    return sums, peaks


@compiled
def _site_and_spread(
    block: np.ndarray,
    region: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    chance: np.ndarray,
    axes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    sites = np.zeros(len(block), np.int64)
    spreads = np.empty(len(block))
    x = axes[0]
    y = axes[1]
    z = axes[2]
    slide = axes[3]
    for i in range(len(block)):
        row = block[i]
        best = starts[region[i]]
        for k in range(starts[region[i]], starts[region[i] + 1]):
            if row[members[k]] * chance[k] > row[members[best]] * chance[best]:
                best = k
        site = members[best]
        x0, y0, z0, slide0 = axes[:, site]
        squared = total = block.dtype.type(0)
        for j in range(len(row)):
            dx = x[j] - x0
            dy = y[j] - y0
            dz = z[j] - z0
            share = row[j] * np.float32(slide[j] == slide0)
            squared += share * (dx * dx + dy * dy + dz * dz)
            total += share
        sites[i] = site
        spreads[i] = np.sqrt(squared / total)
    return sites, spreads

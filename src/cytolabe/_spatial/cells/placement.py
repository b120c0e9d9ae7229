"""What a plan says about each cell, from one pass over it."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.moments import squared_norms
from ..._runtime.compiler import compiled
from ..._transport.backends.simd import add_and_peak, exp_below_zero, larger
from ..._transport.plan import Plan
from .regions import Regions


@dataclass(frozen=True)
class Placement:
    """Per cell.

    Attributes
    ----------
    site
        A likely site in the likeliest part of the tissue. The plan's mean position may fall off the
        tissue or between two stripes, and its single likeliest site is often an isolated fluke.
    spread
        The root mean squared distance of the row from that site, within its slide.
    entropy
        Of the row, in bits.
    match
        One minus the cost of the cell's best site over the mean cost of all sites.
    """

    site: np.ndarray
    spread: np.ndarray
    entropy: np.ndarray
    match: np.ndarray


def place(
    plan: Plan,
    temperature: float,
    coordinates: np.ndarray,
    slides: np.ndarray,
    regions: Regions,
    matrix: np.ndarray | None = None,
) -> Placement:
    """Summarise each row of a plan; if `matrix` is given, also write the rows to it."""
    n_cells, n_sites = plan.shape
    points = np.zeros((4, n_sites), np.float32)
    points[3] = slides
    points[: coordinates.shape[1]] = (coordinates - coordinates.mean(axis=0)).T
    # A site's factors are its point times 2 / T, so products + site_term = (|cell|^2 - cost) / T.
    site_term = -temperature / 4 * squared_norms(plan.site_factors)
    is_open = np.isfinite(plan.potential)
    open_site_term = np.where(is_open, site_term, -np.inf).astype(plan.dtype)
    site, (spread, entropy, best) = np.empty(n_cells, np.int64), np.empty((3, n_cells))

    def summarise(rows: slice, block: np.ndarray) -> None:
        entropy[rows], best[rows] = normalise_rows(block, plan.bias, open_site_term)
        sums, peaks = _region_sums_and_peaks(block, regions.sites, regions.starts)
        region = (peaks * np.square(np.square(sums @ regions.blur))).argmax(axis=1)
        site[rows], spread[rows] = _locate(block, region, regions.sites, regions.starts, points)
        if matrix is not None:
            matrix[rows] = block

    list(plan.map_blocks(summarise, "Placing cells"))
    cell_term = squared_norms(plan.cell_factors) / temperature
    average = (
        plan.cell_factors @ plan.site_factors.mean(axis=0, where=is_open[:, None]) + site_term[is_open].mean()
    )
    match = (best - average) / np.maximum(cell_term - average, 1e-30)
    return Placement(site, spread, entropy, match.clip(0, 1))


def entropies(plan: Plan) -> np.ndarray:
    """Each row's entropy in bits."""
    blocks = plan.map_blocks(
        lambda _rows, block: normalise_rows(block, plan.bias, plan.bias)[0], "Measuring rows"
    )
    return np.concatenate(list(blocks))


@compiled
def normalise_rows(
    block: np.ndarray, bias: np.ndarray, other_bias: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn products into plan rows in place; return entropies, and the peaks of `products + other_bias`."""
    entropies, other_peaks = np.empty(len(block)), np.empty(len(block))
    for i in range(len(block)):
        row = block[i]
        other_peak = block.dtype.type(-np.inf)
        for j in range(len(row)):
            other_peak = larger(other_peak, row[j] + other_bias[j])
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
        entropies[i], other_peaks[i] = (np.log(total) - log_total / total) / np.log(2), other_peak
    return entropies, other_peaks


@compiled
def _region_sums_and_peaks(
    block: np.ndarray, sites: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shape = len(block), len(starts) - 1
    sums, peaks = np.empty(shape, np.float32), np.empty(shape, np.float32)
    for i in range(len(block)):
        row = block[i]
        for region in range(len(starts) - 1):
            total = peak = block.dtype.type(0)
            for k in range(starts[region], starts[region + 1]):
                total += row[sites[k]]
                peak = larger(peak, row[sites[k]])
            sums[i, region], peaks[i, region] = total, peak
    return sums, peaks


@compiled
def _locate(
    block: np.ndarray, region: np.ndarray, members: np.ndarray, starts: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest site in its region, and the spread about it."""
    sites, spreads = np.zeros(len(block), np.int64), np.empty(len(block))
    x, y, z, slide = points[0], points[1], points[2], points[3]
    for i in range(len(block)):
        row = block[i]
        site = members[starts[region[i]]]
        for k in range(starts[region[i]], starts[region[i] + 1]):
            if row[members[k]] > row[site]:
                site = members[k]
        x0, y0, z0, slide0 = x[site], y[site], z[site], slide[site]
        squared = total = block.dtype.type(0)
        for j in range(len(row)):
            dx, dy, dz = x[j] - x0, y[j] - y0, z[j] - z0
            share = row[j] * np.float32(slide[j] == slide0)
            squared += share * (dx * dx + dy * dy + dz * dz)
            total += share
        sites[i], spreads[i] = site, np.sqrt(squared / total)
    return sites, spreads

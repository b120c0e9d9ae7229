"""Test genes for patterns against the same values in permuted cells.

Projection is linear, so the variance of a pattern is a quadratic form in the gene's values. A few cell
vectors capture it, and permuting those vectors is permuting the cells, for all the genes at once.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy import sparse, stats

from ..._numerics.moments import group_means
from ..._numerics.sampling import sample
from ..._runtime.threads import all_cores, split
from ..._transport.plan import SUPPORTED_SHARE, Plan

_RANK = 24  # patterns that the test looks along; smoothing leaves little variance beyond them
_PATTERN_CELLS = 8192  # enough to find those patterns
_N_PERMUTATIONS = 99  # enough for the null's mean and spread, from which its tail is extrapolated
_MOST_BINS = 50  # of depth, so that depth hardly varies within one
_SMALLEST_BIN = 20  # cells, so that permuting them still mixes places


def depth_bins(depth: np.ndarray) -> np.ndarray:
    """Each cell's bin, among bins of equal size and similar depth."""
    n_bins = int(np.clip(len(depth) // _SMALLEST_BIN, 1, _MOST_BINS))
    return np.argsort(np.argsort(depth, kind="stable")) * n_bins // len(depth)


def pattern_basis(
    plan: Plan, smoother: sparse.csr_array, bins: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Cells x rank, such that `|basis.T @ values|^2` is the leading part of the pattern's variance."""
    some = sample(plan.shape[0], rng, _PATTERN_CELLS)
    sampled = plan.select(some)

    def onto_cells(values: np.ndarray, cells: Plan) -> np.ndarray:
        means, mass = sampled.apply_transposed(_centred(values, bins[some]))
        supported = mass >= SUPPORTED_SHARE * mass.mean()
        patterns = smoother @ means
        patterns[supported] = _orthonormal(patterns[supported] - patterns[supported].mean(axis=0))
        patterns[~supported] = 0
        per_unit_mass = smoother.T @ patterns / np.maximum(mass, SUPPORTED_SHARE * mass.mean())[:, None]
        return (cells.apply(per_unit_mass.astype(np.float32)) * cells.masses[:, None]).astype(np.float32)

    start = rng.standard_normal((len(some), _RANK), np.float32)
    return _centred(onto_cells(onto_cells(start, sampled), plan), bins)


def permutations(bins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cells x orders: the cells as they are, then permuted within their bins."""
    orders = np.tile(np.arange(len(bins), dtype=np.int32)[:, None], 1 + _N_PERMUTATIONS)
    for members in (np.flatnonzero(bins == each) for each in range(bins.max() + 1)):
        orders[members, 1:] = rng.permuted(orders[members, 1:], axis=0)
    return orders


def permutation_test(
    basis: np.ndarray, orders: np.ndarray, tiles: Iterable[tuple[slice, np.ndarray]], n_genes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's pattern variance over its mean under the null, and its p-value; NaN if it is constant."""
    sums = np.zeros((orders.shape[1], _RANK, n_genes), np.float32)
    lowest = np.full(n_genes, np.inf)
    highest = np.full(n_genes, -np.inf)

    def add(cells: slice, tile: np.ndarray, share: slice) -> None:
        permuted = basis.take(orders[cells, share], axis=0).reshape(len(tile), -1)
        sums[share] += (permuted.T @ tile).reshape(-1, _RANK, n_genes)

    with all_cores() as threads:
        shares = split(orders.shape[1], -(-orders.shape[1] // threads.count))
        for cells, tile in tiles:
            threads.map(partial(add, cells, tile), shares)
            lowest = np.minimum(lowest, tile.min(axis=0))
            highest = np.maximum(highest, tile.max(axis=0))
    variances = np.einsum("prg,prg->pg", sums, sums).astype(float)
    variances[:, lowest == highest] = np.nan
    # The log of a sum of squares is close to normal, which carries the p-values beyond 1 / 100.
    observed = np.log(variances[0] + 1e-300)
    null = np.log(variances[1:] + 1e-300)
    spread = null.std(axis=0, ddof=1) * np.sqrt(1 + 1 / _N_PERMUTATIONS) + 1e-30
    p_values = stats.t.sf((observed - null.mean(axis=0)) / spread, _N_PERMUTATIONS - 1)
    return variances[0] / (variances[1:].mean(axis=0) + 1e-300), p_values


def _centred(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return (values - group_means(values, bins)[bins]).astype(np.float32, copy=False)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns, padded with zeros where they do not span enough."""
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return np.pad(left * (singular > 1e-5 * singular[0]), ((0, 0), (0, columns.shape[1] - len(singular))))

"""Log counts and their Poisson noise."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from ...._matrix.counts import with_values

_TABLE_SIZE = 32


class LogCounts(NamedTuple):
    """`log1p(factor * count)`, with estimates of its Poisson variance and of its slope in log abundance."""

    value: sparse.csr_array
    variance: sparse.csr_array
    slope: sparse.csr_array


def log_counts(counts: sparse.csr_array, factors: np.ndarray) -> LogCounts:
    """Transform counts with one factor per row. NaN stays NaN in `value`, and is 0 in the other two."""
    parts = _log_moments(counts.data.astype(np.float32, copy=False), counts.indptr, factors)
    return LogCounts(*(with_values(counts, part) for part in parts))


def thin(counts: sparse.csr_array, fractions: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
    """Keep each molecule of a row with that row's probability, as shallower sequencing would."""
    kept = rng.binomial(
        np.nan_to_num(counts.data).astype(np.int64), np.repeat(fractions, np.diff(counts.indptr))
    )
    thinned = with_values(counts, np.where(np.isnan(counts.data), np.nan, kept).astype(np.float32)).copy()
    thinned.eliminate_zeros()
    return thinned


@numba.njit(cache=True, nogil=True)
def _log_moments(counts: np.ndarray, indptr: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, ...]:
    values, variances, slopes = np.empty_like(counts), np.empty_like(counts), np.empty_like(counts)
    table = np.zeros((_TABLE_SIZE, 3))
    tabled_factor = np.nan
    for row, factor in enumerate(factors):
        if factor != tabled_factor:
            _fill_table(table, factor)
            tabled_factor = factor
        for place in range(indptr[row], indptr[row + 1]):
            count = counts[place]
            if 0 <= count < _TABLE_SIZE:
                value, variance, slope = table[int(count), 0], table[int(count), 1], table[int(count), 2]
            elif count > 0:
                slope = count / (count - 0.5 + 1 / factor)
                value, variance = np.log(1 + factor * count), slope**2 / (count + 0.5)
            else:
                value, variance, slope = np.nan, 0.0, 0.0
            values[place], variances[place], slopes[place] = value, variance, slope
    return values, variances, slopes


@numba.njit(cache=True)
def _fill_table(table: np.ndarray, factor: float) -> None:
    # For Poisson X, the sum over j of (-1)^(j+1) C(X, j) (j-th backward difference of f at X)^2 has
    # expectation Var f(X). Its partial sums bracket that value, so halving the third term ends it well.
    first = second = 0.0
    for count in range(1, len(table)):
        table[count, 0] = np.log(1 + factor * count)
        step = table[count, 0] - table[count - 1, 0]
        first, second, third = step, step - first, step - first - second
        pairs = count * (count - 1) / 2
        table[count, 1] = count * first**2 - pairs * second**2 + pairs * (count - 2) / 6 * third**2
        table[count, 2] = count * first

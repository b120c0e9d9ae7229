"""Log counts and their Poisson noise."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...._matrix.counts import with_values
from ...._runtime.compiler import compiled
from ...._runtime.threads import all_cores, split

_TABLE_SIZE = 32
_ROWS_AT_ONCE = 16_384


class LogCounts(NamedTuple):
    """`log1p(factor * count)`, with estimates of its Poisson variance and of its slope in log abundance."""

    value: sparse.csr_array
    variance: sparse.csr_array
    slope: sparse.csr_array


def log_counts(counts: sparse.csr_array, factors: np.ndarray) -> LogCounts:
    """Transform counts with one factor per row."""
    parts = _log_moments(counts.data.astype(np.float32, copy=False), counts.indptr, factors)
    return LogCounts(*(with_values(counts, part) for part in parts))


def project_logs(
    counts: sparse.csr_array,
    factors: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    variance_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Of the `log_counts` of `features`, `value @ weights` and `variance @ variance_weights`, in one pass."""
    places = np.full(counts.shape[1], -1, np.int32)
    places[features] = np.arange(len(features))
    sums = np.zeros((len(factors), weights.shape[1]), np.float32)
    noise = np.zeros(len(factors))

    def project(rows: slice) -> None:
        own = counts.data, counts.indices, counts.indptr[rows.start :], factors[rows]
        _project(*own, places, weights, variance_weights, sums[rows], noise[rows])

    with all_cores() as threads:
        for group in threads.rounds(split(len(factors), _ROWS_AT_ONCE, threads.count)):
            threads.map(project, group)
    return sums, noise


@compiled
def _log_moments(counts: np.ndarray, indptr: np.ndarray, factors: np.ndarray) -> np.ndarray:
    moments = np.empty((3, len(counts)), np.float32)
    table = np.zeros((_TABLE_SIZE, 3))
    for row, factor in enumerate(factors):
        if row == 0 or factor != factors[row - 1]:
            _fill_table(table, factor)
        for entry in range(indptr[row], indptr[row + 1]):
            count = counts[entry]
            if count < _TABLE_SIZE:
                for moment in range(3):
                    moments[moment, entry] = table[int(count), moment]
            else:
                moments[0, entry], moments[1, entry], moments[2, entry] = _of_large(count, factor)
    return moments


@compiled
def _project(
    counts: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    factors: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    variance_weights: np.ndarray,
    sums: np.ndarray,
    noise: np.ndarray,
) -> None:
    table = np.zeros((_TABLE_SIZE, 3))
    for row, factor in enumerate(factors):
        if row == 0 or factor != factors[row - 1]:
            _fill_table(table, factor)
        for entry in range(indptr[row], indptr[row + 1]):
            place = places[indices[entry]]
            if place < 0:
                continue
            count = counts[entry]
            if count < _TABLE_SIZE:
                value = table[int(count), 0]
                variance = table[int(count), 1]
            else:
                value, variance, _ = _of_large(count, factor)
            noise[row] += variance * variance_weights[place]
            for axis in range(np.uint64(weights.shape[1])):
                sums[row, axis] += np.float32(value) * weights[place, axis]


@compiled
def _of_large(count: float, factor: float) -> tuple[float, float, float]:
    slope = count / (count - 0.5 + 1 / factor)
    return np.log(1 + factor * count), slope**2 / (count + 0.5), slope


@compiled
def _fill_table(table: np.ndarray, factor: float) -> None:
    # For Poisson X, the sum over j of (-1)^(j+1) C(X, j) (j-th backward difference of f at X)^2 has
    # expectation Var f(X). Its partial sums bracket that value, so halving the third term ends it well.
    first = second = 0.0
    for count in range(1, len(table)):
        table[count, 0] = np.log(1 + factor * count)
        step = table[count, 0] - table[count - 1, 0]
        third = step - first - second
        second = step - first
        first = step
        pairs = count * (count - 1) / 2
        table[count, 1] = count * first**2 - pairs * second**2 + pairs * (count - 2) / 6 * third**2
        table[count, 2] = count * first

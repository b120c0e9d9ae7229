"""Sums of values under exponential weights, in tiles that stay in the cache.

With the cells as rows, that is the plan applied to the sites' values; with the sites as rows, its transpose.
"""

from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ..._numerics.blocks import Block
from ..._runtime.compiler import compiled
from ..._runtime.progress import progress
from ..._runtime.settings import settings
from ..._runtime.threads import all_cores, split
from .simd import LANES, exponentiate, gathered_sum

_TILE_ROWS = 512
_TILE_COLUMNS = 2048
_NO_WEIGHT = -1e30  # in place of log(0), so that a tile of closed sites still has a peak
_DENSEST_SPARSE = 0.3  # share of non-zeros, from which BLAS is faster though it multiplies the zeros too

ValueTile: TypeAlias = np.ndarray | sparse.csc_array


@dataclass(frozen=True)
class WeightedSums:
    """Each row's sums of values and of weights, both relative to `peak`, its largest log weight so far.

    That keeps the mean exact even in a row whose weights would all underflow.
    """

    values: np.ndarray
    weight: np.ndarray
    peak: np.ndarray

    @classmethod
    def zeros(cls, n_rows: int, values: Block) -> "WeightedSums":
        """The sums over no columns, in float64 only if the values are."""
        dtype = np.float64 if values.dtype == np.float64 else np.float32
        return cls(np.zeros((n_rows, values.shape[1]), dtype), np.zeros(n_rows), np.full(n_rows, -np.inf))

    @classmethod
    def of(
        cls, rows: np.ndarray, columns: np.ndarray, bias: np.ndarray, values: Block, description: str
    ) -> "WeightedSums":
        """Sum the columns' `values` with the log weights `rows @ columns.T + bias`, as precise as `bias`."""
        sums = cls.zeros(len(rows), values)
        rows = rows.astype(bias.dtype, copy=False)

        def add(some: slice, tile: ValueTile, at: slice) -> None:
            sums.add(at, rows[at] @ columns[some].T, bias[some], tile)

        with all_cores() as threads:
            groups = threads.rounds(split(len(rows), _TILE_ROWS, threads.count))
            for some in progress(column_spans(len(columns), values), description):
                tile = as_tile(values[some])
                for group in groups:
                    threads.map(partial(add, some, tile), group)
        return sums

    def add(self, at: slice, products: np.ndarray, bias: np.ndarray, values: ValueTile) -> None:
        """Add columns whose log weights `at` some rows are `products + bias`; overwrites `products`."""
        dtype = self.values.dtype
        peak, weight = exponentiate(products, np.maximum(bias, _NO_WEIGHT))
        totals = times(products.astype(dtype, copy=False), values.astype(dtype, copy=False))
        _absorb(self.values[at], self.weight[at], self.peak[at], totals, weight, peak)

    def merged(self, other: "WeightedSums") -> "WeightedSums":
        """The sums over the columns of both."""
        result = WeightedSums(self.values.copy(), self.weight.copy(), self.peak.copy())
        _absorb(result.values, result.weight, result.peak, other.values, other.weight, other.peak)
        return result

    @property
    def log_weight(self) -> np.ndarray:
        """The log of each row's total weight."""
        return self.peak + np.log(self.weight)

    def into_means(self) -> np.ndarray:
        """The weighted means, in the memory of the sums."""
        return np.divide(self.values, self.weight.astype(self.values.dtype)[:, None], out=self.values)


def column_spans(n_columns: int, values: Block) -> list[slice]:
    """Runs of columns whose values fit the memory setting even when dense."""
    return split(n_columns, int(np.clip(settings.memory // (32 * values.shape[1] + 1), 1, _TILE_COLUMNS)))


def as_tile(values: Block) -> ValueTile:
    """Some columns' values, in the form in which they are multiplied fastest."""
    if isinstance(values, np.ndarray):
        return values
    is_sparse = values.nnz < _DENSEST_SPARSE * np.prod(values.shape) and values.dtype != np.float64
    return sparse.csc_array(values) if is_sparse else values.toarray()


def times(weights: np.ndarray, values: ValueTile) -> np.ndarray:
    """`weights @ values`."""
    if isinstance(values, np.ndarray):
        return weights @ values
    return _times_sparse(weights, values.data, values.indices, values.indptr)


@compiled
def _times_sparse(
    weights: np.ndarray, data: np.ndarray, indices: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """`weights @ values` for CSC values, a few rows at a time so that their sums stay in registers."""
    n_rows, n_columns = weights.shape
    n_values = len(starts) - 1
    result = np.empty((n_rows, n_values), np.float32)
    storage = np.zeros((n_columns + 1) * LANES, np.float32)
    skipped = -np.int64(storage.ctypes.data) % 64 // 4  # a load across two cache lines takes twice as long
    turned = storage[skipped : skipped + n_columns * LANES].reshape(n_columns, LANES)
    sums = np.empty((LANES, LANES), np.float32)
    for first in range(0, n_rows, LANES):
        n_lanes = min(LANES, n_rows - first)
        for start in range(0, n_columns, LANES):
            for lane in range(n_lanes):
                for j in range(start, min(start + LANES, n_columns)):
                    turned[j, lane] = weights[first + lane, j]
        for start in range(0, n_values, LANES):
            width = min(LANES, n_values - start)
            for k in range(width):
                gathered_sum(sums[k], turned, indices, data, starts[start + k], starts[start + k + 1])
            for lane in range(n_lanes):
                for k in range(width):
                    result[first + lane, start + k] = sums[k, lane]
    return result


@compiled
def _absorb(
    values: np.ndarray,
    weight: np.ndarray,
    peak: np.ndarray,
    other_values: np.ndarray,
    other_weight: np.ndarray,
    other_peak: np.ndarray,
) -> None:
    for i in range(len(values)):
        top = max(peak[i], other_peak[i])
        own_scale = np.exp(peak[i] - top)
        other_scale = np.exp(other_peak[i] - top)
        weight[i] = weight[i] * own_scale + other_weight[i] * other_scale
        peak[i] = top
        row = values[i]
        other_row = other_values[i]
        for j in range(len(row)):
            row[j] = row[j] * row.dtype.type(own_scale) + other_row[j] * row.dtype.type(other_scale)

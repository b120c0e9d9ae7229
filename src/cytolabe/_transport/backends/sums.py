"""Sums of values under exponential weights, in tiles that stay in the cache.

With the cells as rows, that is the plan applied to the sites' values; with the sites as rows, its transpose.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ..._numerics.blocks import Block
from ..._runtime.compiler import compiled
from ..._runtime.progress import progress
from ..._runtime.settings import settings
from ..._runtime.threads import all_cores, split
from .simd import exponentiate

_TILE_ROWS = 512
_TILE_COLUMNS = 2048
_NO_WEIGHT = -1e30  # in place of log(0), so that a tile of closed sites still has a peak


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
        longest = int(np.clip(settings.memory // (64 * values.shape[1] + 1), 1, _TILE_COLUMNS))

        def add(some: slice, tile: np.ndarray, at: slice) -> None:
            sums.add(at, rows[at] @ columns[some].T, bias[some], tile)

        with all_cores() as threads:
            groups = threads.rounds(split(len(rows), _TILE_ROWS, threads.count))
            for some in progress(split(len(columns), longest), description):
                tile = values[some].toarray() if sparse.issparse(values) else values[some]
                for group in groups:
                    threads.map(partial(add, some, tile), group)
        return sums

    def add(self, at: slice, products: np.ndarray, bias: np.ndarray, values: np.ndarray) -> None:
        """Add columns whose log weights `at` some rows are `products + bias`; overwrites `products`."""
        dtype = self.values.dtype
        peak, weight = exponentiate(products, np.maximum(bias, _NO_WEIGHT))
        totals = products.astype(dtype, copy=False) @ values.astype(dtype, copy=False)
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

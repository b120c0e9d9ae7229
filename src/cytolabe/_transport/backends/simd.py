"""Compiled loops over the rows of a block, written so that LLVM vectorises them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from ..._runtime.compiler import compiled

# Entries this far below their row's peak become exactly 0, which also keeps slow subnormals out.
LOG_FLOOR = -60.0


def _larger(_context: Any, first: Any, _second: Any) -> tuple[Any, Callable]:
    """The larger of two floats; unlike `max`, a loop that reduces with it vectorises."""

    def emit(_context: Any, builder: Any, _signature: Any, pair: tuple) -> Any:
        kind = pair[0].type
        maxnum = builder.module.declare_intrinsic("llvm.maxnum", [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(maxnum, pair, fastmath=("nnan", "nsz"))

    return first(first, first), emit


larger: Any = intrinsic(_larger)


@compiled
def exp_below_zero(exponent: float) -> np.float32:
    """`exp` to float32 precision for `exponent <= 0`; libm's is not vectorised without Intel's SVML."""
    x = larger(np.float32(exponent), np.float32(LOG_FLOOR))
    power = np.rint(x * np.float32(1.442695041))
    r = x - power * np.float32(0.693147181)
    series = np.float32(1 / 120) + r * np.float32(1 / 720)
    series = np.float32(1 / 6) + r * (np.float32(1 / 24) + r * series)
    series = np.float32(1) + r * (np.float32(1) + r * (np.float32(0.5) + r * series))
    two_to_power = np.int32((np.int32(power) + 127) << 23).view(np.float32)
    return series * two_to_power if x > np.float32(LOG_FLOOR) else np.float32(0)


@compiled
def add_and_peak(row: np.ndarray, bias: np.ndarray) -> float:
    """Add `bias` to `row` in place and return its largest entry."""
    peak = row.dtype.type(-np.inf)
    for j in range(len(row)):
        row[j] += bias[j]
        peak = larger(peak, row[j])
    return peak


@compiled
def exponentiate(block: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn each row into `exp(row + bias - peak)` in place; return the rows' peaks and sums."""
    peaks = np.empty(len(block))
    sums = np.empty(len(block))
    for i in range(len(block)):
        row = block[i]
        peak = add_and_peak(row, bias)
        total = np.float32(0)
        for j in range(len(row)):
            value = exp_below_zero(row[j] - peak)
            row[j] = value
            total += value
        peaks[i] = peak
        sums[i] = total
    return peaks, sums


@compiled
def normalised_column_sums(
    block: np.ndarray, scaling: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With `row_sums = block @ scaling`, return `(mass / row_sums) @ block` and `row_sums` in one read.

    Rows go four at a time, and join the column sums while they are still in cache.
    """
    n_rows, n_columns = block.shape
    row_sums = np.empty(n_rows, block.dtype)
    column_sums = np.zeros(n_columns)
    partial = np.zeros(n_columns, block.dtype)
    weights = np.zeros(4, block.dtype)
    last = n_rows - 1
    for i in range(0, n_rows, 4):
        a = block[i]
        b = block[min(i + 1, last)]
        c = block[min(i + 2, last)]
        d = block[min(i + 3, last)]
        sum_a = sum_b = sum_c = sum_d = block.dtype.type(0)
        for j in range(n_columns):
            sum_a += a[j] * scaling[j]
            sum_b += b[j] * scaling[j]
            sum_c += c[j] * scaling[j]
            sum_d += d[j] * scaling[j]
        for k, total in enumerate((sum_a, sum_b, sum_c, sum_d)):
            weights[k] = 0
            if i + k < n_rows:
                row_sums[i + k] = total
                weights[k] = mass[i + k] / total
        weight_a, weight_b, weight_c, weight_d = weights
        for j in range(n_columns):
            partial[j] += weight_a * a[j] + weight_b * b[j] + weight_c * c[j] + weight_d * d[j]
        if i % 256 == 252 or i + 4 >= n_rows:  # float32 sums over 100,000 rows would err by 4e-4
            for j in range(n_columns):
                column_sums[j] += partial[j]
                partial[j] = 0
    return column_sums, row_sums

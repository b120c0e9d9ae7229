"""Compiled loops over the rows of a block, written so that LLVM vectorises them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._runtime.compiler import compiled

# Entries this far below their row's peak become exactly 0, which also keeps slow subnormals out.
LOG_FLOOR = -60.0
# While the potential stays within this range of one built into a kernel, an entry flushed to 0 is
# still below exp(-25) of its row's sum, so the kernel cannot converge to a wrong plan.
LARGEST_DRIFT = -LOG_FLOOR - 25
LANES = 64  # float32 sums that fit in half of AVX2's registers


def _larger(_context: Any, first: Any, _second: Any) -> tuple[Any, Callable]:
    """The larger of two floats; unlike `max`, a loop that reduces with it vectorises."""

    def emit(_context: Any, builder: Any, _signature: Any, pair: tuple) -> Any:
        kind = pair[0].type
        maxnum = builder.module.declare_intrinsic("llvm.maxnum", [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(maxnum, pair, fastmath=("nnan", "nsz"))

    return first(first, first), emit


larger: Any = intrinsic(_larger)


def _gathered_sum(
    _context: Any, out: Any, table: Any, indices: Any, factors: Any, _start: Any, _stop: Any
) -> tuple[Any, Callable]:
    """`out[:] = factors[start:stop] @ table[indices[start:stop]]`, for float32 rows of `LANES`.

    Written as a loop over arrays, the sums would be stored and loaded again at every step.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: tuple) -> None:
        out, table, indices, factors = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:4], arguments, strict=False)
        )
        start, stop = arguments[4:]
        row = ir.VectorType(ir.FloatType(), LANES)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        rows = builder.bitcast(table, row.as_pointer())
        total = cgutils.alloca_once_value(builder, ir.Constant(row, None))
        with cgutils.for_range(builder, stop, start=start) as loop:
            index = builder.load(builder.gep(indices, [loop.index]))
            factor = builder.load(builder.gep(factors, [loop.index]))
            factor = builder.insert_element(ir.Constant(row, None), factor, ir.IntType(32)(0))
            factor = builder.shuffle_vector(factor, factor, first_lane)
            term = builder.fmul(factor, builder.load(builder.gep(rows, [index]), align=4), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), builder.bitcast(out, row.as_pointer()), align=4)

    return types.void(out, table, indices, factors, types.intp, types.intp), emit


gathered_sum: Any = intrinsic(_gathered_sum)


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
def log_above_zero(value: np.float32) -> np.float32:
    """`log` to float32 precision, likewise; at 0 it is finite, so that `0 * log(0)` is 0."""
    bits = np.float32(value).view(np.int32)
    power = np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23)  # the bits of sqrt(1 / 2)
    mantissa = np.int32(bits - np.int32(power << np.int32(23))).view(np.float32)
    z = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    square = z * z
    series = np.float32(2) + square * (
        np.float32(2 / 3) + square * (np.float32(2 / 5) + square * np.float32(2 / 7))
    )
    return z * series + np.float32(np.int32(power)) * np.float32(0.693147181)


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

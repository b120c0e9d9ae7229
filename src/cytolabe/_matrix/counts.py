"""Arithmetic on one block of rows, dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from .._numerics.blocks import Block
from .._runtime.compiler import compiled_with_nan

SMALL_PANEL = 3  # among so few features, a cell's total is biology rather than depth


def stored_values(block: Block) -> np.ndarray:
    """Every value of a dense block, or the stored ones of a sparse block."""
    return block if isinstance(block, np.ndarray) else block.data


def with_values(block: Block, values: np.ndarray) -> Any:
    """A block of the same kind, with `values` in place of its `stored_values`."""
    if isinstance(block, np.ndarray):
        return values
    return sparse.csr_array((values, block.indices, block.indptr), shape=block.shape)


def is_counts(block: Block) -> bool:
    """Whether every measured (not NaN) value is a non-negative whole number."""
    values = stored_values(block)
    return not ((values < 0).any() or (np.floor(values) < values).any())


def row_totals(block: Block) -> np.ndarray:
    """Each row's sum over its measured values, in float64."""
    if isinstance(block, np.ndarray):
        return _sum_spans(block.ravel(), np.arange(len(block) + 1) * block.shape[1])
    return _sum_spans(block.data, block.indptr)


def pick_columns(block: Block, columns: np.ndarray | None) -> Block:
    """Some columns of a block, in this order; None is all of them."""
    if columns is None:
        return block
    return block.take(columns, axis=1) if isinstance(block, np.ndarray) else block[:, columns]


def scale_rows(block: Block, factors: np.ndarray) -> Block:
    """Each row times its factor."""
    factors = factors.astype(block.dtype)
    if isinstance(block, np.ndarray):
        return block * factors[:, None]
    return with_values(block, block.data * np.repeat(factors, np.diff(block.indptr)))


def log_normalize(block: Block, totals: np.ndarray, target: float) -> Block:
    """Return `log1p` of the counts with each row scaled from its total to `target`; empty rows stay 0."""
    scaled = scale_rows(block, np.divide(target, totals, out=np.zeros(len(totals)), where=totals > 0))
    np.log1p(stored_values(scaled), out=stored_values(scaled))
    return scaled


@compiled_with_nan
def _sum_spans(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(starts) - 1)
    for span in range(len(sums)):
        total = 0.0
        for value in values[starts[span] : starts[span + 1]]:
            total += value if value == value else 0.0
        sums[span] = total
    return sums

"""What has to be known of a matrix before it is normalised, from one look at each block."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._numerics.blocks import Block
from .blocks import dense
from .counts import pick_columns, row_totals, stored_values, with_values
from .matrix import Matrix, stack
from .recognise import SAMPLE_ROWS

_FIRST_ROWS = 32  # nearly always show that a column varies


@dataclass(frozen=True)
class Survey:
    """Of the columns that are genes, but for `sums` and `constants`, which are of all the columns.

    Attributes
    ----------
    totals, n_detected, is_nan
        Per row: its sum; how many of its values are neither 0 nor NaN; and whether all of them are NaN.
    sums
        Per column.
    constants
        The columns with one non-zero value in all the rows that hold anything, and that value. Normalising
        would make them vary.
    sample
        Some of the rows that hold anything.
    """

    totals: np.ndarray
    n_detected: np.ndarray
    is_nan: np.ndarray
    sums: np.ndarray
    is_negative: bool
    constants: dict[int, float]
    sample: Block

    @classmethod
    def of(cls, matrix: Matrix, genes: np.ndarray, description: str) -> "Survey":
        """Look through `matrix`, of whose columns the mask `genes` counts."""
        columns = None if genes.all() else np.flatnonzero(genes)
        of_block = partial(_of_block, columns, SAMPLE_ROWS / matrix.shape[0])
        parts = [part for _, part in matrix.map(of_block, description=description)]
        n_detected = np.concatenate([part.n_detected for part in parts])
        constants = [set(part.constants.items()) for part in parts if part.n_detected.any()]
        return cls(
            totals=np.concatenate([part.totals for part in parts]),
            n_detected=n_detected,
            is_nan=np.concatenate([part.is_nan for part in parts]),
            sums=sum((part.sums for part in parts), np.zeros(len(genes))),
            is_negative=any(part.is_negative for part in parts),
            constants=dict(set.intersection(*constants)) if np.count_nonzero(n_detected) > 1 else {},
            sample=stack([part.sample for part in parts]),
        )


def _of_block(genes: np.ndarray | None, sampled_share: float, whole: Block) -> Survey:
    block = pick_columns(whole, genes)
    values = stored_values(block)
    sums = np.ones(whole.shape[0], whole.dtype) @ whole
    n_nan = _count_by_row(block, np.isnan(values)) if np.isnan(sums).any() else np.zeros(block.shape[0], int)
    n_detected = _count_by_row(block, values != 0) - n_nan
    filled = np.flatnonzero(n_detected)
    n_sampled = min(len(filled), int(np.ceil(sampled_share * block.shape[0])))
    return Survey(
        totals=row_totals(block),
        n_detected=n_detected,
        is_nan=n_nan == block.shape[1],
        sums=np.nan_to_num(sums, posinf=0, neginf=0),
        is_negative=bool(np.fmin.reduce(values, axis=None, initial=0) < 0),
        constants=_constants(whole, filled),
        sample=block[filled[np.arange(n_sampled) * len(filled) // max(n_sampled, 1)]],
    )


def _count_by_row(block: Block, is_counted: np.ndarray) -> np.ndarray:
    if isinstance(block, np.ndarray):
        return np.count_nonzero(is_counted, axis=1)
    return np.diff(block.indptr) if is_counted.all() else with_values(block, is_counted).sum(axis=1)


def _constants(block: Block, rows: np.ndarray) -> dict[int, float]:
    if not len(rows):
        return {}
    first = dense(block[rows[:1]])[0]
    columns = np.flatnonzero(first)
    for some_rows in (rows[:_FIRST_ROWS], rows):
        if len(columns):
            picked = (
                block[some_rows][:, columns]
                if len(some_rows) <= _FIRST_ROWS
                else block[:, columns][some_rows]
            )
            columns = columns[(dense(picked) == first[columns]).all(axis=0)]
    return dict(zip(columns.tolist(), first[columns].tolist(), strict=True))

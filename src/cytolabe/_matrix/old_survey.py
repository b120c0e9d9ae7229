"""What normalising needs to know of a matrix, from one look at each block."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from fast_array_utils.conv import to_dense
from scipy import sparse

from .._numerics.blocks import Block
from .blocks import map_row_blocks
from .counts import is_counts, row_totals, stored_values


@dataclass(frozen=True)
class Survey:
    """Of the columns that are genes, but for `constants`.

    Attributes
    ----------
    totals, has_values, unmeasured
        Per row: its sum; whether some number in it is not 0; and whether all of it is NaN.
    n_detected
        The entries that are not 0.
    unit
        The counts' greatest common divisor, so that their units do not matter.
    constants
        The columns with one non-zero value in all the rows that have values, and that value. Normalising
        would make them vary.
    """

    totals: np.ndarray
    has_values: np.ndarray
    unmeasured: np.ndarray
    n_detected: int
    is_counts: bool
    lowest: float
    highest: float
    unit: int
    constants: dict[int, float]

    @classmethod
    def of(cls, matrix: Any, genes: np.ndarray, description: str) -> "Survey":
        """Look through `matrix`, of whose columns the mask `genes` counts."""
        blocks = map_row_blocks(lambda block: _of_block(block, genes), matrix, description=description)
        parts = [part for _, part in blocks]
        has_values = np.concatenate([part.has_values for part in parts])
        constants = [set(part.constants.items()) for part in parts if part.has_values.any()]
        return cls(
            np.concatenate([part.totals for part in parts]),
            has_values,
            np.concatenate([part.unmeasured for part in parts]),
            sum(part.n_detected for part in parts),
            all(part.is_counts for part in parts),
            min(part.lowest for part in parts),
            max(part.highest for part in parts),
            int(np.gcd.reduce([part.unit for part in parts])),
            dict(set.intersection(*constants)) if has_values.sum() > 1 else {},
        )


def _of_block(whole: Block, genes: np.ndarray) -> Survey:
    block = whole
    if not genes.all():
        block = whole.compress(genes, axis=1) if isinstance(whole, np.ndarray) else whole[:, genes]
    values, totals = stored_values(block), row_totals(block)
    lowest, highest = (extreme.reduce(values, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
    has_values = (totals if lowest >= 0 else row_totals(abs(block))) != 0
    counts, unit = bool(np.isfinite(highest)) and is_counts(block), 1
    if counts and not (values == 1).any():
        unit = np.gcd.reduce(values[values > 0].astype(np.int64), initial=0)
    constants = _constants(whole, np.flatnonzero(has_values))
    unmeasured, blank = np.zeros(len(totals), bool), block[np.flatnonzero(~has_values)]
    unmeasured[~has_values] = (blank != blank).sum(axis=1) == block.shape[1]
    n_detected = int(np.count_nonzero(values != 0) - np.isnan(stored_values(blank)).sum())
    return Survey(totals, has_values, unmeasured, n_detected, counts, lowest, highest, unit, constants)


def _constants(block: Block, rows: np.ndarray) -> dict[int, float]:
    if not len(rows):
        return {}
    first = to_dense(block[rows[:1]])[0]
    columns = np.flatnonzero(first)
    for some_rows in (rows[:32], rows):  # the first few rows nearly always settle it
        if len(columns):
            picked = (
                block[some_rows][:, columns] if sparse.issparse(block) else block[np.ix_(some_rows, columns)]
            )
            columns = columns[(to_dense(picked) == first[columns]).all(axis=0)]
    return dict(zip(columns.tolist(), first[columns].tolist(), strict=True))

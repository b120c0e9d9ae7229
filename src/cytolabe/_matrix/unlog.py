"""Recover the counts behind `log1p(counts * factor)`, whatever each row's factor was."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from .._numerics.blocks import Block
from .counts import SMALL_PANEL, stored_values, with_values

_LARGEST_LOG = 30
_LARGEST_SMALLEST_COUNT = 1000
_LARGEST_SURE_COUNT = 50_000  # beyond it, single precision no longer tells whole numbers from others


class Tally(NamedTuple):
    """How many rows, of those that were not counts already, came out as whole numbers, and how many not."""

    exact: int
    inexact: int


def undo_log(block: Block) -> tuple[sparse.csr_array, Tally]:
    """Each row as the smallest whole numbers that it can have come from; a row of counts stays as it is."""
    logged = sparse.csr_array(block, dtype=np.float32)
    counts = logged.data.copy()
    exact, inexact = _undo_rows(counts, logged.indptr, np.empty(block.shape[1]))
    if block.shape[1] <= SMALL_PANEL:  # so few values fit some counts by chance
        exact, inexact = 0, exact + inexact
    return with_values(logged, counts), Tally(exact, inexact)


def recover_counts(sample: Block) -> sparse.csr_array | None:
    """The counts behind a sample, if nearly all of its rows are log-normalised counts."""
    if (stored_values(sample) < 0).any():
        return None
    counts, tally = undo_log(sample)
    is_sure = tally.inexact <= 0.05 * tally.exact and counts.nnz > SMALL_PANEL * tally.exact
    return counts if is_sure else None


@numba.njit(cache=True, nogil=True)
def _undo_rows(counts: np.ndarray, indptr: np.ndarray, ratios: np.ndarray) -> tuple[int, int]:
    """Overwrite logs with counts; `ratios` has room for one row."""
    exact = inexact = 0
    for row in range(len(indptr) - 1):
        values, is_whole, is_log = counts[indptr[row] : indptr[row + 1]], True, True
        lowest, highest = np.inf, 0.0
        for value in values:
            if value < 0 or np.floor(value) < value:
                is_whole = False
            if value < 0 or value > _LARGEST_LOG:
                is_log = False
            elif value > 0:
                lowest, highest = min(lowest, float(value)), max(highest, float(value))
        if is_whole:
            continue
        unit = np.expm1(lowest) if is_log else np.nan
        for place, value in enumerate(values):
            ratios[place] = np.expm1(np.float64(value)) / unit
        smallest = _smallest_count(ratios[: len(values)], np.expm1(highest) / unit) if is_log else 0
        for place in range(len(values)):
            values[place] = np.rint(ratios[place] * max(smallest, 1))
        exact += smallest > 0
        inexact += smallest == 0
    return exact, inexact


@numba.njit(cache=True, nogil=True)
def _smallest_count(ratios: np.ndarray, largest: float) -> int:
    """The least whole number whose product with every ratio is whole too; 0 if there is none."""
    for smallest in range(1, int(min(_LARGEST_SMALLEST_COUNT, _LARGEST_SURE_COUNT / largest)) + 1):
        if _are_whole(ratios, smallest, 4e-6):
            return smallest
    # Among genes the smallest count is 1, which still shows in values that were rounded for saving.
    return 1 if _are_whole(ratios, 1, 1e-3) else 0


@numba.njit(cache=True, nogil=True)
def _are_whole(ratios: np.ndarray, factor: int, tolerance: float) -> bool:
    for ratio in ratios:
        if abs(ratio * factor - np.rint(ratio * factor)) > tolerance * ratio * factor:
            return False
    return True

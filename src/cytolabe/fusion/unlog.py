"""Recover the counts behind `log1p(counts * factor)`, whatever each row's factor was."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from .._blocks import Block
from .._counts import stored_values
from .counts import SMALL_PANEL, with_values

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
    counts, exact, inexact = _undo_rows(logged.data, logged.indptr)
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
def _undo_rows(logged: np.ndarray, indptr: np.ndarray) -> tuple[np.ndarray, int, int]:
    counts, exact, inexact = logged.copy(), 0, 0
    for row in range(len(indptr) - 1):
        values = counts[indptr[row] : indptr[row + 1]]
        if (values < 0).any() or (np.floor(values) < values).any():
            if (values < 0).any() or (values > _LARGEST_LOG).any():
                values[:], smallest = np.nan, 0
            else:
                ratios = np.expm1(values.astype(np.float64))
                ratios /= ratios[ratios > 0].min()
                smallest = _smallest_count(ratios)
                values[:] = np.rint(ratios * max(smallest, 1))
            exact += smallest > 0
            inexact += smallest == 0
    return counts, exact, inexact


@numba.njit(cache=True, nogil=True)
def _smallest_count(ratios: np.ndarray) -> int:
    """The least whole number whose product with every ratio is whole too; 0 if there is none."""
    for smallest in range(1, int(min(_LARGEST_SMALLEST_COUNT, _LARGEST_SURE_COUNT / np.nanmax(ratios))) + 1):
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

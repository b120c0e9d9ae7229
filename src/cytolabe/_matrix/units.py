"""Find what one count is worth in each row of normalised counts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._numerics.blocks import Block
from .._runtime.compiler import compiled_with_nan
from .counts import with_values

_LARGEST_LOG = 30.0  # of a number that any assay gives
_LARGEST_SURE_COUNT = 50_000  # beyond it, single precision no longer tells whole numbers from others
_EXACT = 4e-6  # the relative error of a value that went through single precision a few times
_ROUNDED = 1e-3  # and of one that was rounded for saving
_LOW_QUANTILE = (
    0.1  # over a tenth of the genes that a cell shows have one count, and a correction spares them
)
_DISTINCT = 3  # values beside a row's lowest; each allows ten times the multiples to be tried


class Units(NamedTuple):
    """Per row: the value of one count; whether all the values are multiples of it; and whether that is news.

    A row with only one distinct value fits any unit, so it `is_telling` of nothing.
    """

    values: np.ndarray
    is_exact: np.ndarray
    is_telling: np.ndarray


def exact_units(linear: Block) -> Units:
    """The largest unit that makes each row whole; where there is none, its lowest value."""
    rows = sparse.csr_array(linear, dtype=np.float32)
    return Units(*_exact_units(rows.data, rows.indptr))


def likely_units(linear: Block) -> np.ndarray:
    """A low value of each row, for when no unit fits, as after correcting for gene length."""
    rows = sparse.csr_array(linear, dtype=np.float32)
    return _low_values(rows.data, rows.indptr)


def undo_log(block: Block, base: float) -> sparse.csr_array:
    """`base ** value - 1`. A row of whole numbers was never logged, and stays as it is."""
    logged = sparse.csr_array(block, dtype=np.float32)
    return with_values(logged, _undo_log(logged.data, logged.indptr, np.log(base)))


@compiled_with_nan
def _undo_log(values: np.ndarray, indptr: np.ndarray, log_base: float) -> np.ndarray:
    result = values.copy()
    for row in range(len(indptr) - 1):
        places = range(indptr[row], indptr[row + 1])
        is_whole = True
        for place in places:
            is_whole &= not np.floor(values[place]) < values[place]
        if not is_whole:
            for place in places:
                result[place] = np.expm1(np.minimum(values[place] * log_base, _LARGEST_LOG))
    return result


@compiled_with_nan
def _low_values(values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    result = np.ones(len(indptr) - 1)
    for row in range(len(result)):
        own = values[indptr[row] : indptr[row + 1]]
        own = own[own > 0]
        if len(own):
            result[row] = np.sort(own)[int(_LOW_QUANTILE * len(own))]
    return result


@compiled_with_nan
def _exact_units(values: np.ndarray, indptr: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_rows = len(indptr) - 1
    units = np.ones(n_rows)
    is_exact = np.ones(n_rows, np.bool_)
    is_telling = np.zeros(n_rows, np.bool_)
    for row in range(n_rows):
        own = values[indptr[row] : indptr[row + 1]]
        own = own[own > 0]
        if len(own):
            lowest = np.float64(own.min())
            n_distinct = _count_distinct(own, lowest)
            smallest_count = _smallest_count(own, lowest, 10**n_distinct)
            is_exact[row] = smallest_count > 0
            is_telling[row] = n_distinct > 0
            units[row] = lowest / max(smallest_count, 1)
    return units, is_exact, is_telling


@compiled_with_nan
def _count_distinct(values: np.ndarray, lowest: float) -> int:
    """How many other values than the lowest there are, up to `_DISTINCT`."""
    for found in range(_DISTINCT):
        next_lowest = np.inf
        for value in values:
            if lowest * (1 + _ROUNDED) < value < next_lowest:
                next_lowest = value
        if next_lowest == np.inf:
            return found
        lowest = next_lowest
    return _DISTINCT


@compiled_with_nan
def _smallest_count(values: np.ndarray, lowest: float, most: int) -> int:
    """The least count for the lowest value that makes all the values whole; 0 if there is none."""
    for count in range(1, most + 1):
        if _are_whole(values, count / lowest, _EXACT):
            return count
    # Among genes the smallest count is 1, which still shows in values that were rounded.
    return 1 if _are_whole(values, 1 / lowest, _ROUNDED) else 0


@compiled_with_nan
def _are_whole(values: np.ndarray, factor: float, tolerance: float) -> bool:
    n_sure = 0
    for value in values:
        count = value * factor
        if count < _LARGEST_SURE_COUNT:
            if abs(count - np.rint(count)) > tolerance * count:
                return False
            n_sure += 1
    return 2 * n_sure > len(values)

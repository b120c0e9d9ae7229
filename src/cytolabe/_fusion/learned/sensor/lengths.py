"""Undo a correction for gene length, as in TPM, without knowing the lengths."""

import numpy as np
from scipy import sparse

from ...._matrix.counts import scale_rows, stored_values, with_values
from ...._matrix.units import likely_units
from ...._numerics.blocks import Block

_ROUNDS = 6
_NEAR_WHOLE = 0.1
_WHOLE_SHARE = 0.8  # of the counts above 1; a fifth are that near by chance
_FEWEST_TO_TELL = 100


def find_feature_units(linear: Block) -> np.ndarray | None:
    """For values that are `count * the cell's unit * the feature's unit`, the latter; otherwise None.

    In sparse counts the low values of any cell, and of any feature, stand for one count.
    """
    rows = sparse.csr_array(linear, dtype=np.float32, copy=True)
    rows.data[np.isnan(rows.data)] = 0
    rows.eliminate_zeros()
    columns = rows.T.tocsr()
    units = np.ones(rows.shape[1], np.float32)
    for _ in range(_ROUNDS):
        in_cell_units = divide_columns(columns, likely_units(divide_columns(rows, units)))
        units = likely_units(in_cell_units)
    # A feature that is seldom as low as one count is still never lower.
    is_detected = np.diff(columns.indptr) > 0
    units[is_detected] = np.minimum.reduceat(in_cell_units.data, columns.indptr[:-1][is_detected])
    units[~is_detected] = np.median(units[is_detected])
    counts = stored_values(scale_rows(in_cell_units, 1 / units))
    several = counts[counts > 1.5]
    is_whole = np.abs(several - np.rint(several)) < _NEAR_WHOLE
    return units if len(several) >= _FEWEST_TO_TELL and is_whole.mean() >= _WHOLE_SHARE else None


def divide_columns(block: sparse.csr_array, units: np.ndarray) -> sparse.csr_array:
    """Each column over its unit."""
    return with_values(block, block.data / units.astype(block.dtype)[block.indices])

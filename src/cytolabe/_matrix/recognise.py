"""Tell a matrix's scale from a sample of its rows."""

import numpy as np
from scipy import sparse

from .._numerics.blocks import Block
from .counts import SMALL_PANEL, is_counts, row_totals, stored_values, with_values
from .scale import Scale
from .units import exact_units, undo_log

SAMPLE_ROWS = 256  # enough for every test below, and cheap beside any method

_EXACT_SHARE = 0.9  # of the rows; a few are too deep, or have too few genes, for their unit to show
_FIXED_TOTAL = 0.01  # the relative spread of totals that rounding leaves
_BASES = (np.e, 2.0, 10.0)  # of scanpy and Seurat, of scran, and of older papers
_LARGEST_LOG = 22.0  # log2 of counts per million stays below 20
_LARGEST_TOTAL = 1e8  # that anyone scales a row to; undoing a log that was never taken goes far beyond
_LEAST_TOP_LOG = 3.0  # and the top gene of a normalised cell goes above this
_MOST_DECIMALS = 4  # that a table keeps when it rounds away what a count is worth
_MOST_GRADES = 10
_NEAR_THE_TOP = 0.85  # of the highest value; genes' highest counts differ a hundredfold
_NEAR_WHOLE = 0.15  # removing ambient RNA moves most counts by less
# The top thousandth of the values over their top tenth: about 2 for stains and logs, and 4 to 50 for counts.
_LIGHT_TAIL = 3.5
_HEAVY_TAIL = 10.0
_EVEN_TOTALS = 0.25  # the relative spread of the totals, which depth alone puts above 0.3
_FEW_ZEROS = 0.1
_BRIGHT = 10  # a typical intensity, in the smallest step that the camera records


def recognise(sample: Block, *, may_be_graded: bool = True) -> Scale:
    """The scale of some rows, of which NaN and empty ones take no part.

    Without `may_be_graded`, as where the assay is known to count molecules, whole numbers are counts.
    """
    rows = _filled_rows(sample)
    values = rows.data
    if (values < 0).any() or not np.isfinite(values).all():
        return Scale("scaled")
    total, has_fixed_total = _typical_total(rows)
    is_whole = is_counts(rows)
    if may_be_graded and len(values) and _are_grades(rows, is_whole):
        return Scale("graded")
    if is_whole:
        unit = 1 if (values == 1).any() else int(np.gcd.reduce(values.astype(np.int64))) or 1
        if not (has_fixed_total and values.min() > unit):  # or else counts per million, rounded
            return Scale("counts", total, unit=unit, is_exact=True)
    if not _are_rounded(values) and _are_multiples(rows):
        return Scale("linear", total, has_fixed_total, is_exact=True)

    is_logged = _has_fractions(rows)
    if is_logged.any() and _highest(rows[is_logged]) <= _LARGEST_LOG:
        for base in _BASES:
            linear = undo_log(rows[is_logged], base)
            linear_total, is_fixed = _typical_total(linear)
            is_exact = _are_multiples(linear)
            if (is_exact or is_fixed) and linear_total <= _LARGEST_TOTAL:
                is_mixed = not is_logged.all()
                return Scale("logged", linear_total, is_fixed, base, is_exact=is_exact, is_mixed=is_mixed)
    return _by_shape(rows, total, has_fixed_total)


def _by_shape(rows: sparse.csr_array, total: float, has_fixed_total: bool) -> Scale:
    """The scale of values that no exact test explains."""
    values = rows.data
    low, high, top = np.quantile(values, [0.1, 0.9, 0.999])
    has_background = _zero_share(rows) < _FEW_ZEROS and top < _LIGHT_TAIL * high
    is_near_counts = np.mean(np.abs(values - np.maximum(np.rint(values), 1)) < _NEAR_WHOLE) > 0.7
    could_be_logs = _LEAST_TOP_LOG < _highest(rows) <= _LARGEST_LOG
    if could_be_logs:
        is_linear = top > _HEAVY_TAIL * high or (has_fixed_total and not has_background)
    else:
        is_large = _highest(rows) > _LARGEST_LOG
        is_linear = has_fixed_total or top > _LIGHT_TAIL * high or (is_large and not has_background)
    if is_linear or is_near_counts:
        is_in_counts = (is_near_counts or low > 0.5) and not has_fixed_total
        return Scale("linear", total, has_fixed_total, unit=float(is_in_counts))
    if has_background and not could_be_logs:
        return Scale("graded")
    return Scale("logged", _typical_total(undo_log(rows, np.e))[0])


def _are_grades(rows: sparse.csr_array, is_whole: bool) -> bool:
    """Whether the features share a ceiling, or are whole numbers that glow evenly as no counts do."""
    values = rows.data
    tops = rows.max(axis=0).toarray().ravel()
    is_at_top = tops[tops > 0] >= _NEAR_THE_TOP * tops.max()
    # Counting the distinct values is slow, so it waits until the tops have not settled the matter.
    if is_at_top.mean() >= 0.2 and len(np.unique(values)) <= _MOST_GRADES:
        return is_at_top.sum() > 2 or values.min() == values.max()
    if not is_whole:
        return False
    if is_at_top.mean() >= 0.5 and is_at_top.sum() > SMALL_PANEL:
        return True
    totals = row_totals(rows)
    if _zero_share(rows) >= _FEW_ZEROS or totals.std() >= _EVEN_TOTALS * totals.mean():
        return False
    middle, high, top = np.quantile(values, [0.5, 0.9, 0.999])
    return bool(middle >= _BRIGHT and top < _LIGHT_TAIL * high)


def _are_multiples(rows: sparse.csr_array) -> bool:
    """Whether nearly every row is whole multiples of its own unit."""
    if rows.shape[1] <= SMALL_PANEL:  # so few values fit some counts by chance
        return False
    units = exact_units(rows)
    return bool(units.is_telling.any() and units.is_exact[units.is_telling].mean() >= _EXACT_SHARE)


def _are_rounded(values: np.ndarray) -> bool:
    """Whether they end after a few decimals, which makes any values multiples of the last one."""
    lowest = np.partition(values, len(values) // 2)[: len(values) // 2 + 1].astype(np.float64)
    # Single precision has seven digits, so large values always seem to end early.
    steps = lowest * 10 ** np.clip(4 - np.floor(np.log10(lowest.max())), 0, _MOST_DECIMALS)
    return bool((np.abs(steps - np.rint(steps)) <= 1e-7 * steps).all())


def _typical_total(rows: sparse.csr_array) -> tuple[float, bool]:
    """The median total, and whether nearly every row has it."""
    totals = row_totals(rows)
    if not len(totals):
        return 0.0, False
    median = float(np.median(totals))
    is_typical = np.abs(totals - median) <= _FIXED_TOTAL * median
    return median, bool(len(totals) > 1 and is_typical.mean() >= _EXACT_SHARE)


def _filled_rows(sample: Block) -> sparse.csr_array:
    rows = sparse.csr_array(sample, dtype=np.float32, copy=True)
    rows.data[np.isnan(rows.data)] = 0
    rows.eliminate_zeros()
    rows = rows[np.diff(rows.indptr) > 0]
    return rows[:: -(-rows.shape[0] // SAMPLE_ROWS)] if rows.shape[0] > SAMPLE_ROWS else rows


def _has_fractions(rows: sparse.csr_array) -> np.ndarray:
    values = stored_values(rows)
    return with_values(rows, np.floor(values) < values).sum(axis=1) > 0


def _highest(rows: sparse.csr_array) -> float:
    """The highest value but for a stray one."""
    return float(np.quantile(rows.max(axis=1).toarray(), 0.95, method="lower"))


def _zero_share(rows: sparse.csr_array) -> float:
    return 1 - rows.nnz / (rows.shape[0] * rows.shape[1])

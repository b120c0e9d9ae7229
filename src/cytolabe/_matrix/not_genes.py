"""Columns whose values show that they measure no gene: annotations, and zeros that fill gaps."""

import numpy as np
from scipy import sparse

from .._numerics.blocks import Block
from .blocks import dense
from .counts import stored_values, with_values

_FEWEST_COLUMNS = 20  # in a smaller panel, one real gene may well outweigh the rest
_MOST_ANNOTATIONS = 10
_SURE_DETECTIONS = 20  # expected; chance gives none of them once in 500 million times
_LIKELY_DETECTIONS = 3


def annotation_columns(sample: Block) -> np.ndarray:
    """Columns that every row has, and that are the only fractions among counts or dwarf all the rest."""
    values = np.nan_to_num(stored_values(sample), posinf=0, neginf=0)
    n_detected = with_values(sample, values != 0).sum(axis=0)
    n_rows = int(np.count_nonzero(with_values(sample, values != 0).sum(axis=1)))
    is_everywhere = n_detected >= 0.95 * max(n_rows, 1)
    found = np.zeros(sample.shape[1], bool)
    if min(n_rows, int(np.count_nonzero(n_detected))) < _FEWEST_COLUMNS:
        return found

    is_uncounted = with_values(sample, (values < 0) | (np.floor(values) < values)).sum(axis=0) > 0
    if is_uncounted.sum() <= _MOST_ANNOTATIONS and is_everywhere[is_uncounted].all():
        found = is_uncounted
    sizes = np.where(found, 0, with_values(sample, np.abs(values)).sum(axis=0))
    largest = np.argsort(-sizes)[:_MOST_ANNOTATIONS]
    rest = sizes.sum() - np.cumsum(sizes[largest])
    dwarfs_the_rest = (sizes[largest] > 2 * rest) & np.logical_and.accumulate(is_everywhere[largest])
    if dwarfs_the_rest.any():
        found[largest[: np.flatnonzero(dwarfs_the_rest)[-1] + 1]] = True
    return found


def count_detections(block: Block, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Groups x columns: in how many rows each is neither 0 nor NaN."""
    values = stored_values(block)
    detected = with_values(block, ((values > 0) | (values < 0)).astype(np.float32))
    members = sparse.csr_array(
        (np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))), (n_groups, len(groups))
    )
    return dense(members @ detected).astype(np.float64)


def never_measured(detections: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Groups x columns: where an outer join filled in a feature that the group's panel lacked.

    A gene that a group's cells do not express is still detected now and then. So the sign of filling is that
    genes with no detection at all far outnumber those with nearly none.
    """
    sizes = sizes[:, None]
    has_any = detections > 0
    expected = sizes * detections.sum(axis=0) / np.maximum((sizes * has_any).sum(axis=0), 1)
    is_sure = expected >= _SURE_DETECTIONS
    n_absent = (is_sure & ~has_any).sum(axis=1)
    n_nearly_absent = (is_sure & has_any & (detections < expected / 10)).sum(axis=1)
    was_filled = n_absent > 3 * n_nearly_absent
    return was_filled[:, None] & ~has_any & (expected >= _LIKELY_DETECTIONS)

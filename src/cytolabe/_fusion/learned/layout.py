"""Several modalities' readings of the same cells, taken together."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from ..._runtime.settings import settings
from . import constants
from .sensor.readings import Readings


def presence(readings: Sequence[Readings]) -> np.ndarray:
    """Cells x modalities: whether the cell has a reading."""
    return np.column_stack([each.precision > 0 for each in readings])


def side_by_side(readings: Sequence[Readings]) -> np.ndarray:
    """One row for each cell, NaN where it lacks a modality."""
    return np.hstack([np.where(each.precision[:, None] > 0, each.values, np.nan) for each in readings])


def spans_of(readings: Sequence[Readings]) -> list[slice]:
    """Each modality's columns in `side_by_side`."""
    ends = np.cumsum([each.values.shape[1] for each in readings])
    return [slice(end - each.values.shape[1], end) for end, each in zip(ends, readings, strict=True)]


def companions(present: np.ndarray, modality: int) -> np.ndarray:
    """A mask of the modalities that most cells with this one have; all False if no cell has it."""
    having = present[present[:, modality]]
    return 2 * having.sum(axis=0) > len(having)


def joint_sample(present: np.ndarray, priority: np.ndarray, most: int) -> np.ndarray:
    """A mask that samples each modality, and each pair of them, however few of the cells have it."""
    order = np.argsort(priority)
    chosen = np.zeros(len(priority), bool)
    for one, other in combinations_with_replacement(present[order].T, 2):
        chosen[order[one & other][:most]] = True
    return chosen


def in_blocks(cells: np.ndarray, width: int) -> list[np.ndarray]:
    """The cells in blocks, so that a dozen arrays of this many values for each cell fit in memory."""
    size = np.clip(settings.memory // (96 * max(width, 1)), 256, 2**14)
    return [cells[start : start + size] for start in range(0, len(cells), size)]


def directions(points: np.ndarray) -> np.ndarray:
    """Rows scaled to unit length, which depth and staining change less than they do the rows."""
    if points.shape[1] <= constants.FEW_AXES:
        return points
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)

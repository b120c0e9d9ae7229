"""One offset per batch, found without assuming that batches hold the same mix of cell types."""

import numpy as np

from .sensor.readings import Readings

_ANCHORS = 1000
_PARTNERS = 5


def pick_anchors(readings: Readings, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The readings of some of `cells` (a mask), leaving out the noisiest."""
    usable = cells & (readings.precision > 0)
    if usable.any():
        usable &= readings.precision >= np.median(readings.precision[usable]) / 3
    return readings.values[rng.permutation(np.flatnonzero(usable))[:_ANCHORS]]


def find_offset(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The shift of `points` from `anchors`, refined until mutual nearest neighbours coincide on average."""
    if min(len(points), len(anchors)) <= _PARTNERS:
        return np.zeros(points.shape[1], np.float32)
    # From the means, a large shift is found; from no shift, unequal mixes of types do not mislead.
    starts = points.mean(axis=0) - anchors.mean(axis=0), np.zeros(points.shape[1], np.float32)
    return min((_refine(points, anchors, start) for start in starts), key=lambda found: found[0])[1]


def _refine(points: np.ndarray, anchors: np.ndarray, offset: np.ndarray) -> tuple[float, np.ndarray]:
    for _ in range(15):
        moved = points - offset
        distance = (moved**2).sum(axis=1)[:, None] - 2 * moved @ anchors.T + (anchors**2).sum(axis=1)
        from_point = np.partition(distance, _PARTNERS - 1, axis=1)[:, _PARTNERS - 1]
        from_anchor = np.partition(distance, _PARTNERS - 1, axis=0)[_PARTNERS - 1]
        rows, columns = np.nonzero(distance <= np.minimum(from_point[:, None], from_anchor))
        offset = (points[rows] - anchors[columns]).mean(axis=0)
    return np.median(from_point) + np.median(from_anchor), offset

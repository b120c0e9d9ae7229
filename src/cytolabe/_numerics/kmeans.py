"""k-means in a fixed number of steps, with centres to spare for rare kinds of points."""

from typing import NamedTuple

import numpy as np

from .._runtime.threads import all_cores, split
from .moments import group_means, squared_norms
from .sampling import sample

# The centres are learned on a sample: of 16,384 points, about 16 are of a kind that is one in a thousand.
_FEWEST_SAMPLED = 16_384
# The shares of the centres that are there after each stage. The later ones start at the worst served points.
_STAGES = (0.5, 0.75, 1.0)
_WORST_SHARE = 0.05
_STEPS_PER_STAGE = 2
_ROWS_AT_ONCE = 1024


class Clusters(NamedTuple):
    """Each point's cluster, numbered from 0 with none empty, and the clusters' centres."""

    labels: np.ndarray
    centres: np.ndarray


def kmeans(points: np.ndarray, k: int, rng: np.random.Generator) -> Clusters:
    """At most `k` clusters, in time that is linear in the number of points."""
    some = points[sample(len(points), rng, max(_FEWEST_SAMPLED, k))]
    centres = some[:0]
    candidates = np.arange(len(some))
    for share in _STAGES:
        n_new = int(np.ceil(share * k)) - len(centres)
        centres = np.vstack([centres, some[rng.permutation(candidates)[:n_new]]])
        for _ in range(_STEPS_PER_STAGE):
            labels = _nearest_centres(some, centres).labels
            centres = group_means(some, labels).astype(points.dtype)
        misfit = squared_norms(some - centres[labels])
        candidates = np.argsort(-misfit)[: max(k, int(_WORST_SHARE * len(some)))]
    return _nearest_centres(points, centres)


def _nearest_centres(points: np.ndarray, centres: np.ndarray) -> Clusters:
    half_norms = (squared_norms(centres) / 2).astype(centres.dtype)

    def label(rows: slice) -> np.ndarray:
        closeness = points[rows] @ centres.T
        closeness -= half_norms
        return closeness.argmax(axis=1)

    with all_cores() as threads:
        groups = threads.rounds(split(len(points), _ROWS_AT_ONCE, threads.count))
        labels = np.concatenate([each for group in groups for each in threads.map(label, group)])
    is_used = np.bincount(labels, minlength=len(centres)) > 0
    return Clusters((np.cumsum(is_used) - 1)[labels], centres[is_used])

"""k-means in a fixed number of steps, with centres to spare for rare kinds of points."""

from typing import NamedTuple

import numpy as np

from .moments import group_means, squared_norms
from .neighbors import nearest_index
from .sampling import sample
from .top import top_columns

# The centres are learned on a sample: of 16,384 points, about 16 are of a kind that is one in a thousand.
_FEWEST_SAMPLED = 16_384
_RARE_SHARE = 0.25  # of the centres, which start among the points that the others serve worst
_N_WORST = 2048
_N_ALIKE = 3  # points that must miss their centres in the same way to be a kind, and not noise
_STEPS_PER_STAGE = 3


class Clusters(NamedTuple):
    """Each point's cluster, numbered from 0 with none empty, and the clusters' centres."""

    labels: np.ndarray
    centres: np.ndarray


def kmeans(points: np.ndarray, k: int, rng: np.random.Generator) -> Clusters:
    """At most `k` clusters, in time that is linear in the number of points."""
    some = points[sample(len(points), rng, max(_FEWEST_SAMPLED, k))]
    n_rare = int(_RARE_SHARE * k)
    labels, centres = _improved(some, some[rng.permutation(len(some))[: k - n_rare]])
    centres = np.vstack([centres, _rare_kinds(some, some - centres[labels], n_rare)])
    return _nearest_centres(points, _improved(some, centres).centres)


def _improved(points: np.ndarray, centres: np.ndarray) -> Clusters:
    for _ in range(_STEPS_PER_STAGE):
        labels = _nearest_centres(points, centres).labels
        centres = group_means(points, labels).astype(points.dtype)
    return Clusters(labels, centres)


def _rare_kinds(points: np.ndarray, residuals: np.ndarray, most: int) -> np.ndarray:
    """The means of small groups of points whose residuals are large and alike, the clearest first."""
    worst = np.argsort(-squared_norms(residuals))[:_N_WORST]
    likeness = residuals[worst] @ residuals[worst].T
    alike = top_columns(likeness, min(_N_ALIKE + 1, len(worst)))
    clarity = np.take_along_axis(likeness, alike, axis=1).min(axis=1)
    seeds: list[np.ndarray] = []
    while len(seeds) < most and clarity[best := clarity.argmax()] > 0:
        seeds.append(points[worst[alike[best]]].mean(axis=0))
        clarity[likeness[best] >= clarity[best] / 2] = 0
        clarity[best] = 0
    return np.array(seeds, points.dtype).reshape(-1, points.shape[1])


def _nearest_centres(points: np.ndarray, centres: np.ndarray) -> Clusters:
    labels = nearest_index(centres, points)
    is_used = np.bincount(labels, minlength=len(centres)) > 0
    return Clusters((np.cumsum(is_used) - 1)[labels], centres[is_used])

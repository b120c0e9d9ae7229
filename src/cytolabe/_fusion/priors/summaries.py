"""What each modality's readings say about the state's axes, and about groups of cells."""

import numpy as np

from ..gaussian.evidence import Evidence, invert
from .populations import fit_populations

_MOST_CELLS = 100_000  # shares of variance are then known to three digits
_RIDGE = 1e-6  # of the mean variance: a group may not vary at all on some axis


def explained_shares(
    evidence: Evidence, states: np.ndarray, slopes: np.ndarray, left_over: float
) -> np.ndarray:
    """The share of the features' variance that goes when each state axis alone predicts them.

    The features are `slopes @ reading`, plus what no reading holds, whose total variance is `left_over`.
    """
    cells = _whole_readings(evidence)
    cells = cells[:: len(cells) // _MOST_CELLS + 1]
    if len(cells) < 2:
        return np.full(states.shape[1], np.nan)
    # A faint reading was magnified to the usual depth, and its noise with it.
    weights = np.minimum(evidence.scale[cells] / np.median(evidence.scale[cells]), 1)
    n_dims = states.shape[1]
    covariance = np.atleast_2d(np.cov(states[cells].T, evidence.reading[cells].T, aweights=weights))
    metric = slopes.T @ slopes
    directions = metric @ evidence.observation
    matched = np.sum(directions * covariance[n_dims:, :n_dims], axis=0)
    predicted = np.sum(directions * evidence.observation, axis=0) * covariance.diagonal()[:n_dims]
    total = np.sum(metric * covariance[n_dims:, n_dims:]) + left_over
    return np.maximum(2 * matched - predicted, 0) / (total or np.nan)


def distances_between(points: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Groups x groups: how many of their own standard deviations their means lie apart, less chance.

    It is NaN for a group without points. Points of group -1, or with NaN, take no part.
    """
    usable = (groups >= 0) & ~np.isnan(points).any(axis=1)
    sizes = np.bincount(groups[usable], minlength=n_groups)
    distances = np.full((n_groups, n_groups), np.nan)
    present = np.flatnonzero(sizes)
    if sizes.max() < 2:
        return distances
    points = points[usable]
    n_dims = points.shape[1]
    floor = np.diag(_RIDGE * points.var(axis=0, dtype=np.float64) + 1e-30)
    fit = fit_populations(points, groups[usable], np.broadcast_to(floor, (n_groups, n_dims, n_dims)))
    for one in present:
        gaps = fit.mean[present] - fit.mean[one]
        precisions = invert((fit.covariance[present] + fit.covariance[one]) / 2)
        squared = np.einsum("gi,gij,gj->g", gaps, precisions, gaps)
        chance = n_dims * (1 / sizes[present] + 1 / sizes[one])
        distances[one, present] = np.sqrt(np.maximum(squared - chance, 0))
    return distances


def _whole_readings(evidence: Evidence) -> np.ndarray:
    return np.flatnonzero((evidence.scale > 0) & ~np.isnan(evidence.reading).any(axis=1))

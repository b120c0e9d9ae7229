"""The state space that several modalities' readings span together."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import linalg

from ..gaussian.evidence import matrix_power
from .sensor.readings import Readings

_LEAST_VARIANCE = 0.1
_UNCONFIRMED_WEIGHT = 0.05
_VARIANCE_POWER = 0.4


def learn_state_space(
    readings: Sequence[Readings], n_dims: int | None
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    """Diagonalise the covariance of the noise-free readings.

    Returns each modality's mean reading and observation matrix, and the prior variance of each state axis,
    in units of a typical cell's noise.
    """
    noise = np.column_stack(
        [
            np.divide(1, each.precision, out=np.zeros(len(each.precision)), where=each.precision > 0)
            for each in readings
        ]
    )
    weights = 1 / np.maximum(noise.max(axis=1), 1)
    measured = noise.T > 0

    means, totals, signals = [], [], []
    for each, rows, own_noise in zip(readings, measured, noise.T, strict=True):
        mean, total = _moments(each.values[rows], weights[rows])
        means.append(mean)
        own = total - np.eye(len(total)) * (weights @ own_noise) / max(weights[rows].sum(), 1e-300)
        has_signal = np.linalg.eigvalsh(own).max(initial=0) > _by_chance(rows.sum())
        totals.append(total * has_signal)
        signals.append(own * has_signal)
    signal = linalg.block_diag(*signals)
    ends = np.cumsum([len(mean) for mean in means])
    spans = [slice(end - len(mean), end) for end, mean in zip(ends, means, strict=True)]
    for one, other in combinations(range(len(readings)), 2):
        rows = measured[one] & measured[other]
        correlation = _correlation(readings[one].values[rows], readings[other].values[rows], weights[rows])
        cross = matrix_power(totals[one], 0.5) @ correlation @ matrix_power(totals[other], 0.5)
        signal[spans[one], spans[other]], signal[spans[other], spans[one]] = cross, cross.T

    variances, axes = np.linalg.eigh(signal)
    # A weak axis within one modality has passed that modality's own test; across two it is likely chance.
    within_one = np.max([(axes[span] ** 2).sum(axis=0) for span in spans], axis=0) > 0.8
    fewest = min((rows.sum() for rows in measured if rows.any()), default=1)
    kept = np.flatnonzero(variances > np.where(within_one, _LEAST_VARIANCE, _by_chance(fewest)))[::-1][
        :n_dims
    ]
    return means, [axes[span, kept] for span in spans], variances[kept]


def _by_chance(n_cells: int) -> float:
    """The sampling error of a variance of 1, and some error in the noise itself."""
    return 0.2 + 3 * np.sqrt(2 / max(n_cells, 1))


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = weights / weights.sum()
    mean = weights @ values
    scaled = (values - mean) * np.sqrt(weights)[:, None]
    return mean, scaled.T @ scaled


def _correlation(one: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The correlation of two whitened readings, without the canonical pairs that chance would give."""
    n_rows, (left, right) = len(weights), (one.shape[1], other.shape[1])
    if n_rows <= left + right or not left * right:
        return np.zeros((left, right))
    covariance = _moments(np.hstack([one, other]), weights)[1]
    whiten_left, whiten_right = (
        matrix_power(covariance[:left, :left], -0.5),
        matrix_power(covariance[left:, left:], -0.5),
    )
    u, canonical, vt = np.linalg.svd(
        whiten_left @ covariance[:left, left:] @ whiten_right, full_matrices=False
    )
    a, b = left / n_rows, right / n_rows
    chance = np.sqrt(a * (1 - b)) + np.sqrt(b * (1 - a))
    return u * np.where(canonical > chance, canonical, 0) @ vt


def neighbour_metric(
    variances: np.ndarray, observations: Sequence[np.ndarray], signal_fractions: Sequence[float]
) -> np.ndarray:
    """The k x k matrix that turns states into coordinates for a neighbour search.

    A modality counts by the share of its variance that is signal. Within it, variation that the other
    modalities confirm counts for more, and a low power keeps the largest axes from hiding the rest.
    """
    metric = np.zeros((len(variances), len(variances)))
    for index, (own, fraction) in enumerate(zip(observations, signal_fractions, strict=True)):
        others = np.vstack([np.zeros((0, len(variances))), *observations[:index], *observations[index + 1 :]])
        cross = own * variances @ others.T
        confirmed = cross @ np.linalg.solve(others * variances @ others.T + np.eye(len(others)), cross.T)
        signal = own * variances @ own.T
        whiten = matrix_power(signal, -0.5)
        target = matrix_power(confirmed + _UNCONFIRMED_WEIGHT * signal, _VARIANCE_POWER)
        metric += fraction * own.T @ whiten @ target @ whiten @ own
    return matrix_power(metric, 0.5)

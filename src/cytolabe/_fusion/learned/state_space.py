"""The state space that several modalities' readings span together."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from ..._numerics.kmeans import kmeans
from ..gaussian.evidence import matrix_power
from . import constants
from .layout import directions, presence, side_by_side, spans_of
from .links import linked_correlation
from .sensor.readings import Readings


def learn_state_space(
    readings: Sequence[Readings], n_dims: int | None
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    """Diagonalise the covariance of the noise-free readings.

    Returns each modality's mean reading and observation matrix, and the prior variance of each state axis,
    in units of a typical cell's noise.
    """
    measured = presence(readings)
    precisions = np.column_stack([each.precision for each in readings])
    noise = np.divide(1, precisions, out=np.zeros(precisions.shape), where=measured)
    weights = 1 / np.maximum(noise.max(axis=1), 1)

    means = []
    totals = []
    noises = []
    for each, rows, own_noise in zip(readings, measured.T, noise.T, strict=True):
        mean, total = _moments(each.values[rows], weights[rows])
        mean_noise = np.eye(len(total)) * (weights @ own_noise) / max(weights[rows].sum(), 1e-300)
        has_signal = np.linalg.eigvalsh(total - mean_noise).max(initial=0) > _by_chance(rows.sum())
        means.append(mean)
        totals.append(total * has_signal)
        noises.append(mean_noise * has_signal)
    spans = spans_of(readings)
    signal = _join(side_by_side(readings), measured, weights, totals, spans) - linalg.block_diag(*noises)

    variances, axes = np.linalg.eigh(signal)
    # A weak axis within one modality has passed that modality's own test; across two it is likely chance.
    within_one = np.max([(axes[span] ** 2).sum(axis=0) for span in spans], axis=0) > 0.8
    fewest = min((count for count in measured.sum(axis=0) if count), default=1)
    least = np.where(within_one, constants.LEAST_VARIANCE, _by_chance(fewest))
    kept = np.flatnonzero(variances > least)[::-1][:n_dims]
    return means, [axes[span, kept] for span in spans], variances[kept]


def _by_chance(n_cells: int) -> float:
    """The sampling error of a variance of 1, and some error in the noise itself."""
    return 0.2 + 3 * np.sqrt(2 / max(n_cells, 1))


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = weights / weights.sum()
    mean = weights @ values
    scaled = (values - mean) * np.sqrt(weights)[:, None]
    return mean, scaled.T @ scaled


def _join(
    values: np.ndarray,
    measured: np.ndarray,
    weights: np.ndarray,
    totals: Sequence[np.ndarray],
    spans: Sequence[slice],
) -> np.ndarray:
    """The covariance of all readings, from each modality's own.

    Each modality in turn is regressed on the earlier ones. So the result is a valid covariance whichever
    cells have which assays, and two assays that never meet are independent given those that link them.
    """
    covariance = linalg.block_diag(*totals)
    values = np.nan_to_num(values)
    identity = np.eye(len(covariance))
    shared = measured.T.astype(float) @ measured
    waiting = [index for index, total in enumerate(totals) if total.any()]
    joined: list[int] = []
    while waiting:
        new = max(waiting, key=lambda index: shared[index, joined or [index]].max())
        waiting.remove(new)
        # Both are linear maps from all readings side by side.
        unexplained = identity[spans[new]]
        used = identity[:0]
        left_over = totals[new]
        rows = measured[:, new]
        for earlier in sorted(joined, key=lambda index: -shared[new, index]):
            if (both := rows & measured[:, earlier]).sum() < constants.CELLS_PER_LINKED_AXIS:
                continue
            rows = both
            novel = identity[spans[earlier]]
            novel = novel - novel @ covariance @ used.T @ matrix_power(used @ covariance @ used.T, -1) @ used
            spread = novel @ covariance @ novel.T
            sample = _moments(values[rows] @ np.vstack([unexplained, novel]).T, weights[rows])[1]
            link = matrix_power(left_over, 0.5) @ linked_correlation(sample, left_over, spread, rows.sum())
            unexplained = unexplained - link @ matrix_power(spread, -0.5) @ novel
            left_over = left_over - link @ link.T
            used = np.vstack([used, novel])
        cross = (identity[spans[new]] - unexplained) @ covariance
        covariance[spans[new]] += cross
        covariance[:, spans[new]] += cross.T
        joined.append(new)
    return covariance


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
        target = matrix_power(confirmed + constants.UNCONFIRMED_WEIGHT * signal, constants.VARIANCE_POWER)
        metric += fraction**constants.SIGNAL_POWER * own.T @ whiten @ target @ whiten @ own
    return matrix_power(metric, 0.5)


def favour_distinct_states(scaled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The k x k matrix that stretches the directions which lie between clusters, rather than within them.

    Every cluster counts alike, so an axis that sets a rare type apart is not lost among larger ones.
    """
    n_cells, n_dims = scaled.shape
    n_clusters = min(constants.METRIC_CLUSTERS, n_cells // constants.CELLS_PER_CLUSTER)
    if n_dims <= constants.FEW_AXES or n_clusters < 2:
        return np.eye(n_dims)
    points = directions(scaled)
    draws = [kmeans(points, n_clusters, rng).centres for _ in range(constants.METRIC_DRAWS)]
    between = np.cov(np.vstack(draws), rowvar=False)
    total = np.cov(points, rowvar=False)
    whiten = matrix_power(total + constants.METRIC_RIDGE * np.eye(n_dims), -0.5)
    shares = whiten @ between @ whiten + constants.WITHIN_WEIGHT * np.eye(n_dims)
    return matrix_power(shares, constants.BETWEEN_POWER)

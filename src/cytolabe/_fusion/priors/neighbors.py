"""A cell's neighbours as one more sensor of its state."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._numerics.sampling import sample
from ..gaussian.canonical import canonical_pairs
from ..gaussian.evidence import Evidence, invert, invert_with_log_det, matrix_power
from ..gaussian.posterior import precision_terms
from ..gaussian.result import Fusion, Sensor
from . import constants
from .graph import Graph, averaging, smooth_axes
from .populations import equal_rows

NEIGHBORS = "neighbors"


def fuse_neighbors(
    fusion: Fusion,
    graph: Graph,
    for_neighbors: Callable[[np.ndarray, Sequence[Evidence]], np.ndarray],
    rng: np.random.Generator,
) -> Fusion:
    """Add the sensor `NEIGHBORS`. A cell that contradicts it keeps the state that it had."""
    neighbors = _learn_sensor(fusion, graph, rng)
    mean, shares, trust = _update(fusion, neighbors)
    sensors = [*fusion.sensors, Sensor(NEIGHBORS, neighbors, neighbors.precision, trust)]
    return replace(
        fusion, sensors=sensors, mean=mean, scaled=for_neighbors(mean, fusion.evidence), shares=shares
    )


def _update(fusion: Fusion, neighbors: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means, shares and trust after Kalman's update, which costs far less than fusing anew."""
    mean = fusion.mean.copy()
    shares = np.pad(fusion.shares, ((0, 0), (0, 1)))
    observation = neighbors.observation
    noise = np.eye(len(observation))
    # How surprising the neighbours are in themselves, and then for a cell with this state.
    precision, log_det = invert_with_log_det(observation @ fusion.prior.covariance @ observation.T + noise)
    log_odds = np.log(constants.STRANGER_ODDS) - _surprise(
        neighbors.residual(fusion.prior.mean), precision, log_det
    )
    residuals = neighbors.residual(mean)
    for cells, pattern, terms in precision_terms(fusion.prior, fusion.evidence):
        covariances = invert(terms.sum(axis=0))
        seen = observation @ covariances
        precisions, log_dets = invert_with_log_det(seen @ observation.T + noise)
        gains = precisions @ seen
        covariances -= seen.mT @ gains
        informations = np.stack(np.broadcast_arrays(*terms[1:], observation.T @ observation))
        updated_shares = np.einsum("pij,spij->ps", covariances, informations) / max(mean.shape[1], 1)
        for index, alike in enumerate(equal_rows([pattern])):
            rows = cells[alike]
            rows = rows[neighbors.scale[rows] > 0]
            log_odds[rows] += _surprise(residuals[rows], precisions[index], log_dets[index])
            rows = rows[log_odds[rows] <= 0]
            mean[rows] += residuals[rows] @ gains[index]
            shares[rows] = updated_shares[index]
    return mean, shares, (log_odds <= 0).astype(float)


def _surprise(residuals: np.ndarray, precision: np.ndarray, log_det: np.ndarray) -> np.ndarray:
    return (np.einsum("ni,ni->n", residuals @ precision, residuals) + log_det) / 2


def _learn_sensor(fusion: Fusion, graph: Graph, rng: np.random.Generator) -> Evidence:
    """Read what surrounds each cell, never the cell itself, so that the two noises are independent."""
    states = fusion.mean[graph.order]
    measured = fusion.shares.any(axis=1)[graph.order]
    step = averaging(graph.links, measured)
    has_neighbors = step.sum(axis=1) > 0
    usable = np.flatnonzero(measured & has_neighbors)
    if not 0 < 2 * states.shape[1] < len(usable):
        return _silent_sensor(*states.shape)
    cells = usable[sample(len(usable), rng, constants.SAMPLE_CELLS)]
    axes, _ = smooth_axes(states, step, usable, rng)
    if not axes.size:
        return _silent_sensor(*states.shape)
    reading = _expected_from_neighbors(states @ axes.astype(states.dtype), step, cells)
    observation, offset, whiten = _regress_on_true_states(reading[cells], fusion[graph.order[cells]])
    reading -= offset
    reading = reading @ whiten.astype(reading.dtype)
    reading[~has_neighbors] = np.nan
    scale = graph.restore(has_neighbors).astype(float)
    return Evidence(graph.restore(reading), scale, np.eye(len(whiten)), whiten @ observation)


def _silent_sensor(n_cells: int, n_dims: int) -> Evidence:
    reading = np.full((n_cells, 1), np.nan, np.float32)
    return Evidence(reading, np.zeros(n_cells), np.eye(1), np.zeros((1, n_dims)))


def _expected_from_neighbors(values: np.ndarray, step: sparse.csr_array, cells: np.ndarray) -> np.ndarray:
    """Blend the cells one and two steps away, for each column as best predicts it in `cells`."""
    near = step @ values
    returning = step.multiply(step.T).sum(axis=1)[:, None]
    far = step @ near
    # Walks that come back to the cell end at its nearest neighbours instead.
    far += returning * (near - values)
    for column in range(values.shape[1]):
        rings = np.column_stack([near[cells, column], far[cells, column]])
        slopes = np.linalg.lstsq(rings - rings.mean(axis=0), values[cells, column])[0]
        near[:, column] = slopes[0] * near[:, column] + slopes[1] * far[:, column]
    return near


def _regress_on_true_states(reading: np.ndarray, fusion: Fusion) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The observation matrix, the offset, and the matrix that whitens the noise.

    A fused state is the true one, shrunk and with noise. Both are undone, or neighbours would seem least
    useful where cells are noisiest.
    """
    n_cells, n_dims = fusion.mean.shape
    gain, noise = _gain_and_noise(fusion)
    center = fusion.mean.mean(axis=0, dtype=np.float64)
    states = fusion.mean - center
    deviations = reading - reading.mean(axis=0, dtype=np.float64)
    spread = deviations.T @ deviations / n_cells
    total = states.T @ states / n_cells
    whiten_states = matrix_power(total, -0.5)
    noise_shares, axes = np.linalg.eigh(whiten_states @ noise @ whiten_states)
    axes = matrix_power(total, 0.5) @ axes
    signal = axes * (1 - constants.NOISE_UNDONE * noise_shares.clip(0, 1)) @ axes.T

    left, correlations, right = canonical_pairs(spread, signal, deviations.T @ states / n_cells)
    correlations = np.minimum(correlations, np.sqrt(constants.MOST_EXPLAINED))
    slopes = matrix_power(spread, 0.5) @ (left * correlations) @ right.T @ matrix_power(signal, -0.5)
    observation = slopes @ gain
    offset = reading.mean(axis=0) - slopes @ (center - fusion.prior.mean) - observation @ fusion.prior.mean
    left_over = (1 - correlations**2) * n_cells / (n_cells - n_dims)
    whiten = (left / np.sqrt(left_over)) @ left.T @ matrix_power(spread, -0.5)
    return observation, offset, whiten


def _gain_and_noise(fusion: Fusion) -> tuple[np.ndarray, np.ndarray]:
    """On average over cells, the fused state is `gain @ true state` plus noise of this covariance."""
    gain = np.zeros_like(fusion.prior.covariance)
    noise = np.zeros_like(gain)
    for _, pattern, terms in precision_terms(fusion.prior, fusion.evidence):
        shares = np.bincount(pattern) / len(fusion.mean)
        covariances = invert(terms.sum(axis=0))
        gains = covariances @ terms[1:].sum(axis=0)
        gain += np.tensordot(shares, gains, 1)
        noise += np.tensordot(shares, gains @ covariances, 1)
    return gain, noise

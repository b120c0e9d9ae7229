"""Principal components that stand above what noise alone would give."""

import numpy as np

from ...._numerics.blocks import Block
from ...._numerics.moments import column_moments
from ...._numerics.pca import Covariance


def population_variances(sample_variances: np.ndarray, noise: np.ndarray, n_rows: float) -> np.ndarray:
    """The true variances of the leading components that can be told from noise; the rest are left out.

    `noise` holds each feature's noise variance. A component of true variance `v` shows in a sample as
    `v * (1 + sum(noise / (v - noise)) / n_rows)`, and noise alone reaches that curve's minimum.
    """
    true = noise.max() * (1 + np.geomspace(1e-3, 1e4, 200))
    shown = true * (1 + (noise / (true[:, None] - noise)).sum(axis=1) / n_rows)
    edge = shown.argmin()
    margin = 1 + 4 * n_rows ** (-2 / 3)  # the largest noise eigenvalue scatters on this scale
    real = sample_variances[sample_variances > margin * shown[edge]]
    return real * np.interp(real, shown[edge:], (true / shown)[edge:])


def factor_analysis(
    matrix: Block,
    row_weights: np.ndarray,
    least_noise: np.ndarray,
    *,
    max_rank: int,
    rounds: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the components that features share, scaling each feature by the variance that they leave over.

    Returns the projection (features x rank), each component's ratio of true to sample variance, and the
    left-over variances.
    """
    variance = column_moments(matrix, row_weights)[1]
    left_over = np.maximum(variance, least_noise)
    covariance = Covariance(matrix, row_weights)
    for _ in range(rounds):
        scales = left_over**-0.5
        found = covariance.pca(max_rank, rng, scales)
        true = population_variances(found.variances, np.ones(len(scales)), 1 / (row_weights @ row_weights))
        vectors = found.vectors[:, : len(true)]
        shown = found.variances[: len(true)]
        left_over = np.maximum(variance - left_over * (vectors**2 @ (shown - 1)), least_noise)
    return vectors * scales[:, None], true / shown, left_over

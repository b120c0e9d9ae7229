"""Principal components that stand above what noise alone would give."""

from dataclasses import dataclass

import numpy as np

from .._blocks import Block

_EXTRA_VECTORS = 15
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Components:
    """Leading eigenvectors (features x rank, strongest first) of a covariance, and their eigenvalues."""

    vectors: np.ndarray
    variances: np.ndarray


def column_moments(matrix: Block, row_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means and variances of the columns. The weights sum to 1."""
    if isinstance(matrix, np.ndarray):
        # A few rows at a time, since each step makes a copy in double precision.
        parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(matrix), _ROWS_AT_ONCE)]
        mean = np.sum([row_weights[rows] @ matrix[rows] for rows in parts], axis=0)
        return mean, np.sum([row_weights[rows] @ (matrix[rows] - mean) ** 2 for rows in parts], axis=0)
    mean = row_weights @ matrix
    variance = row_weights @ matrix.power(2) - mean**2
    return mean, np.where(variance > 1e-6 * mean**2, variance, 0)


def principal_components(
    matrix: Block, row_weights: np.ndarray, column_scales: np.ndarray, rank: int, rng: np.random.Generator
) -> Components:
    """Components of the weighted covariance of `matrix * column_scales`, which is never formed or centred."""
    n_rows, n_columns = matrix.shape
    mean, weights = (row_weights @ matrix).astype(np.float32), row_weights.astype(np.float32)[:, None]
    scales = column_scales.astype(np.float32)[:, None]

    def covariance_times(vectors: np.ndarray) -> np.ndarray:
        scaled = scales * vectors
        return scales * (matrix.T @ (weights * (matrix @ scaled - mean @ scaled)))

    basis = rng.standard_normal((n_columns, min(rank + _EXTRA_VECTORS, n_columns)), np.float32)
    for _ in range(7):
        basis = np.linalg.qr(covariance_times(basis))[0]
    variances, rotation = np.linalg.eigh((basis.T @ covariance_times(basis)).astype(np.float64))
    kept = np.argsort(-variances)[: min(rank, n_rows - 1)]
    return Components(basis @ rotation[:, kept], variances[kept])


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
    for _ in range(rounds):
        scales = left_over**-0.5
        found = principal_components(matrix, row_weights, scales, max_rank, rng)
        true = population_variances(found.variances, np.ones(len(scales)), 1 / (row_weights @ row_weights))
        vectors, shown = found.vectors[:, : len(true)], found.variances[: len(true)]
        left_over = np.maximum(variance - left_over * (vectors**2 @ (shown - 1)), least_noise)
    return vectors * scales[:, None], true / shown, left_over

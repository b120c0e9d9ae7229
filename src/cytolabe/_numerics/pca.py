"""Principal components."""

from dataclasses import dataclass

import numpy as np

from .blocks import Block

_EXTRA_VECTORS = 15


@dataclass(frozen=True)
class Components:
    """Leading eigenvectors (features x rank, strongest first) of a covariance, and their eigenvalues."""

    vectors: np.ndarray
    variances: np.ndarray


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

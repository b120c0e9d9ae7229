"""Axes of numbers that are not counts, whose noise must be inferred from how they vary together."""

import numpy as np

from ...._matrix.blocks import dense
from ...._numerics.blocks import Block
from ...._numerics.moments import column_moments
from ...gaussian.regression import complete
from .axes import MAX_RANK, Axes, best_features, for_blas, no_axes, signal_fraction
from .embedding import pick_columns
from .spectrum import factor_analysis


def value_axes(sample: Block, kind: str, rng: np.random.Generator) -> Axes:
    """Components of numbers that are not counts: noise is what the other features do not explain."""
    values = complete(sample, rng)
    evenly = np.full(values.shape[0], 1 / values.shape[0])
    variance = _variances(values, evenly)
    if not variance.any():
        return no_axes(values)
    features = best_features(variance, kind)
    values, variance = for_blas(pick_columns(values, features)), variance[features]
    max_rank = min(MAX_RANK, max(len(features) // 2, 1))
    weights, shrinkage, noise = factor_analysis(
        values, evenly, 0.05 * variance, max_rank=max_rank, rounds=5, rng=rng
    )
    covariance = weights.T @ (noise[:, None] * weights)
    return Axes(features, values, weights, covariance, shrinkage, 1 - float(np.mean(noise / variance)))


def given_axes(sample: Block, kind: str, rng: np.random.Generator) -> Axes:
    """Rotate coordinates that are few already. Their weakest directions bound the noise."""
    values = dense(complete(sample, rng))
    variance = _variances(values, np.full(len(values), 1 / len(values)))
    if not variance.any():
        return no_axes(values)
    features = np.flatnonzero(variance)
    values = values[:, features]
    scales = np.ones(len(features)) if kind in ("embedding", "protein") else variance[features] ** -0.5
    variances, vectors = np.linalg.eigh(np.atleast_2d(np.cov(values * scales, rowvar=False)))
    kept = np.flatnonzero(variances > 1e-10 * variances[-1])[::-1]
    variances, vectors = variances[kept], vectors[:, kept]
    noise = _noise_floor(variances, len(values))
    rank = min(len(variances), MAX_RANK)
    fraction = signal_fraction(variances, np.full(len(variances), noise))
    return Axes(
        features, values, vectors[:, :rank] * scales[:, None], noise * np.eye(rank), np.ones(rank), fraction
    )


def _noise_floor(variances: np.ndarray, n_rows: int) -> float:
    """The level of a flat tail of eigenvalues; where there is none, half of the last one."""
    for start in range(1, len(variances) - 1):
        tail = variances[start:]
        spread = min(np.sqrt(len(tail) / n_rows) + n_rows**-0.5, 0.5)
        if tail[0] / tail[-1] < ((1 + spread) / (1 - spread)) ** 2 and variances[0] > 2 * tail[0]:
            return float(tail.mean())
    return variances[-1] / 2


def _variances(values: Block, row_weights: np.ndarray) -> np.ndarray:
    """Column variances, exactly 0 for a column that is constant up to rounding."""
    mean, variance = column_moments(values, row_weights)
    return np.where(variance > 1e-12 * mean**2, variance, 0)

"""Axes of counts, whose noise is Poisson."""

import numpy as np

from ...._matrix.blocks import dense
from ...._numerics.moments import column_moments
from ...._numerics.pca import principal_components
from ...gaussian.evidence import matrix_power
from ...gaussian.regression import complete
from .axes import MAX_RANK, Axes, best_features, for_blas, no_axes, signal_fraction
from .embedding import Transform, pick_columns
from .log_counts import LogCounts
from .spectrum import factor_analysis, population_variances


def count_axes(
    logged: LogCounts, totals: np.ndarray, kind: str, transform: Transform, rng: np.random.Generator
) -> Axes:
    """Components of log counts, whose noise follows from the counts themselves."""
    values = complete(logged.value, rng)
    evenly = np.full(len(totals), 1 / len(totals))
    variance, noise = column_moments(values, evenly)[1], evenly @ logged.variance
    usable = (variance > 0) & (noise > 0) & (np.bincount(logged.slope.indices, minlength=len(noise)) >= 3)
    if not usable.any():
        return no_axes(values)
    floor = 0.4 * np.median(noise[usable])
    features = best_features(np.where(usable, variance / (noise + floor), 0), kind)
    values, variances = for_blas(pick_columns(values, features)), pick_columns(logged.variance, features)

    # Noisy cells count for less, which also makes the noise even enough for its spectrum to be known.
    row_noise = variances @ (1 / (noise[features] + floor))
    row_weights = 1 / np.maximum(row_noise, row_noise.mean() / 3)
    row_weights /= row_weights.sum()
    noise = np.maximum(row_weights @ variances, 1e-3 * floor)
    least = noise + 0.05 * noise.mean()
    if transform.name == "log1p":
        weights, shrinkage, left_over = factor_analysis(
            values, row_weights, least, max_rank=MAX_RANK, rounds=2, rng=rng
        )
        # Of what the components took from their own cells, only the counting noise is false.
        shrinkage = 1 - (1 - shrinkage) * np.mean(noise / left_over)
    else:
        weights, shrinkage = _panel_components(dense(values), row_weights, noise, transform, rng)

    covariance = weights.T @ (noise[:, None] * weights)
    if transform.name != "log":
        # Noise is wanted at a fixed total, so take out the part that moves with the total.
        slopes = pick_columns(logged.slope, features) @ weights
        with_total = slopes.T @ (slopes * (row_weights / np.maximum(totals, 1))[:, None])
        whiten = matrix_power(covariance, -0.5)
        covariance -= (
            with_total * 0.9 / max(np.linalg.eigvalsh(whiten @ with_total @ whiten).max(initial=0), 0.9)
        )
    total = column_moments(values, row_weights)[1]
    return Axes(features, values, weights, covariance, shrinkage, signal_fraction(total, noise))


def _panel_components(
    values: np.ndarray,
    row_weights: np.ndarray,
    noise: np.ndarray,
    transform: Transform,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Components of a designed panel, where what a single marker shows is signal too."""
    centred = transform.name == "clr"
    scales = (noise + 0.1 * noise.mean()) ** -0.25
    found = principal_components(
        values - centred * values.mean(axis=1, keepdims=True), row_weights, scales, MAX_RANK, rng
    )
    true = population_variances(found.variances, noise * scales**2, 1 / (row_weights @ row_weights))
    weights = found.vectors[:, : len(true)] * scales[:, None]
    return weights - centred * weights.mean(axis=0), true / found.variances[: len(true)]

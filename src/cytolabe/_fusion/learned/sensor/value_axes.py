"""Axes of numbers that are not counts, whose noise must be inferred from how they vary together."""

import numpy as np

from ...._matrix.blocks import dense
from ...._numerics.pca import leading_eigenpairs
from . import constants
from .axes import Axes, best_features, for_blas, no_axes, signal_fraction
from .imputation import impute
from .observed import Observed
from .spectrum import factor_analysis

_ROUNDS = 5


def value_axes(sample: Observed, kind: str, rng: np.random.Generator) -> Axes:
    """Components of numbers that are not counts: noise is what the other features do not explain."""
    variance, share = _variances(sample)
    if not variance.any():
        return no_axes(sample.values)
    features = best_features(variance * np.sqrt(share), sample, kind)
    values = for_blas(impute(sample.columns(features), rng))
    variance = variance[features]
    n_rows, n_features = values.shape
    # The fewer the samples, the more of a feature the others explain by chance.
    floor = max(constants.LEAST_RESIDUAL, constants.MOST_RESIDUAL_FLOOR * min(n_features / n_rows, 1))
    weights, shrinkage, noise = factor_analysis(
        values,
        np.full(n_rows, 1 / n_rows),
        floor * variance,
        max_rank=min(constants.MAX_RANK, max(n_features // 2, 1)),
        rounds=_ROUNDS,
        rng=rng,
    )
    covariance = weights.T @ (noise[:, None] * weights)
    fraction = max(1 - float(np.mean(noise / variance)), 0.0)
    return Axes(features, values, weights, covariance, shrinkage, fraction, noise)


def given_axes(sample: Observed, kind: str, rng: np.random.Generator) -> Axes:
    """Rotate coordinates that are few already. Their weakest directions bound the noise."""
    variance, _ = _variances(sample)
    if not variance.any():
        return no_axes(sample.values)
    features = np.flatnonzero(variance)
    values = dense(impute(sample.columns(features), rng))
    scales = np.ones(len(features)) if kind in ("embedding", "protein") else variance[features] ** -0.5
    found = leading_eigenpairs(np.atleast_2d(np.cov(values * scales, rowvar=False)))
    variances = found.variances[found.variances > 1e-10 * found.variances[0]]
    noise = _noise_floor(variances, len(values))
    rank = min(len(variances), constants.MAX_RANK)
    weights = found.vectors[:, :rank] * scales[:, None]
    fraction = signal_fraction(variances, np.full(len(variances), noise))
    return Axes(features, values, weights, noise * np.eye(rank), np.ones(rank), fraction, noise / scales**2)


def _noise_floor(variances: np.ndarray, n_rows: int) -> float:
    """The level of a flat tail of eigenvalues; where there is none, half of the last one."""
    for start in range(1, len(variances) - 1):
        tail = variances[start:]
        spread = min(np.sqrt(len(tail) / n_rows) + n_rows**-0.5, 0.5)
        if tail[0] / tail[-1] < ((1 + spread) / (1 - spread)) ** 2 and variances[0] > 2 * tail[0]:
            return float(tail.mean())
    return variances[-1] / 2


def _variances(sample: Observed) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's variance, exactly 0 if it is constant up to rounding; and the share of rows with it."""
    mean, variance, share = sample.moments()
    return np.where(variance > 1e-12 * mean**2, variance, 0), share

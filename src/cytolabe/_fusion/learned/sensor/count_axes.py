"""Axes of counts, whose noise is Poisson."""

from dataclasses import replace

import numpy as np

from ...._matrix.not_genes import count_detections
from ...._numerics.moments import column_moments
from ...gaussian.evidence import matrix_power
from . import constants
from .axes import Axes, best_features, for_blas, no_axes, signal_fraction
from .imputation import impute
from .log_counts import LogCounts
from .marker_axes import marker_axes
from .observed import Observed
from .spectrum import factor_analysis
from .transform import Transform


def count_axes(
    counts: Observed, logged: LogCounts, kind: str, transform: Transform, rng: np.random.Generator
) -> Axes:
    """Components of log counts, whose noise follows from the counts themselves."""
    n_rows = len(counts.pattern)
    logs = replace(counts, values=logged.value)
    _, variance, share = logs.moments()
    noise = np.ones(n_rows, np.float32) @ logged.variance / np.maximum(n_rows * share, 1)
    detections = count_detections(counts.values, np.zeros(n_rows, int), 1)[0]
    usable = (variance > 0) & (noise > 0) & (detections >= constants.FEWEST_DETECTIONS)
    if not usable.any():
        return no_axes(logs.values)
    floor = constants.NOISE_FLOOR * np.median(noise[usable])
    # A feature is worth less for every cell that lacks it.
    features = best_features(np.where(usable, variance / (noise + floor) * np.sqrt(share), 0), logs, kind)
    values = for_blas(impute(logs.columns(features), rng))
    variances = replace(counts, values=logged.variance).columns(features)
    noise = noise[features]

    # Noisy cells count for less, which also makes the noise even enough for its spectrum to be known.
    row_noise = variances.values @ (1 / (noise + floor)) + variances.lacks(noise / (noise + floor))
    row_weights = 1 / np.maximum(row_noise, row_noise.mean() / 3)
    row_weights /= row_weights.sum()
    noise = np.maximum(row_weights @ variances.values / variances.coverage(row_weights), 1e-3 * floor)
    least = noise + constants.LEAST_RESIDUAL * noise.mean()
    if transform.name == "log1p" and len(share) > constants.MOST_MARKERS:
        weights, shrinkage, left_over = factor_analysis(
            values, row_weights, least, max_rank=constants.MAX_RANK, rounds=2, rng=rng
        )
        # Of what the components took from their own cells, only the counting noise is false.
        shrinkage = 1 - (1 - shrinkage) * np.mean(noise / left_over)
    else:
        weights, shrinkage = marker_axes(
            values, variances, row_weights, noise, is_centred=transform.name == "clr", rng=rng
        )

    covariance = weights.T @ (noise[:, None] * weights)
    if transform.removes_depth:
        # Noise is wanted at a fixed total, so take out the part that moves with the total.
        slopes = replace(counts, values=logged.slope).columns(features).values @ weights
        with_total = slopes.T @ (slopes * (row_weights / np.maximum(transform.depths(counts), 1))[:, None])
        whiten = matrix_power(covariance, -0.5)
        covariance -= (
            with_total * 0.9 / max(np.linalg.eigvalsh(whiten @ with_total @ whiten).max(initial=0), 0.9)
        )
    total = column_moments(values, row_weights)[1]
    return Axes(features, values, weights, covariance, shrinkage, signal_fraction(total, noise), noise)

"""Learn a modality's embedding and noise from a sample of its cells."""

from dataclasses import replace

import numpy as np

from ...._matrix.blocks import dense
from ...._matrix.counts import SMALL_PANEL
from ...._matrix.not_genes import count_detections
from ...._numerics.blocks import Block
from ...gaussian.evidence import matrix_power
from ...gaussian.regression import Regression, regress
from . import constants
from .axes import Axes
from .count_axes import count_axes
from .depth import measure_depth_response
from .embedding import Embedding
from .interpretation import Interpretation
from .log_counts import log_counts
from .observed import Observed, distinct_patterns, fingerprints
from .projection import Projection
from .transform import Transform
from .value_axes import given_axes, value_axes

_LEAST_RESIDUAL = 1e-3  # of a feature's variance, so that none is divided by 0
_UNREAD = 0.9  # of an axis's weight, on features that the cells lack


def learn_embedding(sample: Observed, interpretation: Interpretation, rng: np.random.Generator) -> Embedding:
    """Fit on `sample`, whose every row tells something."""
    kind = interpretation.kind
    transform = Transform.choose(sample, kind, is_counted=interpretation.is_counted)
    if interpretation.is_counted:
        logged = log_counts(sample.values, transform.factors(transform.depths(sample)))
        features = replace(sample, values=logged.value)
        axes = count_axes(sample, logged, kind, transform, rng)
    else:
        features = sample
        axes = (given_axes if _are_coordinates(sample, kind) else value_axes)(sample, kind, rng)

    whiten = matrix_power(axes.noise, -0.5)
    weights = (axes.weights @ whiten).astype(np.float32)
    scores = axes.values @ weights
    center = scores.mean(axis=0, dtype=np.float64).astype(np.float32)
    noise = axes.feature_noise * (weights**2).sum(axis=1)
    noise_shares = noise / max(noise.sum(), 1e-300)
    projection = Projection(axes.features, weights, center, _factor_model(axes.values, scores), noise_shares)
    readings = scores - center
    depth = None
    if transform.name == "clr":
        features = _less_mean(features, axes)
    if transform.removes_depth and weights.size:
        depth = measure_depth_response(sample, projection, transform, rng)
        depths = transform.depths(sample)
        readings = depth.correct(readings, np.ones(len(depths)), depths)[0]
        is_typical = depths >= constants.SHALLOW * np.median(depths)
        features = features[is_typical]
        readings = readings[is_typical]
    return Embedding(
        interpretation=interpretation,
        transform=transform,
        projection=projection,
        depth=depth,
        detections=count_detections(sample.values, np.zeros(len(scores), int), 1)[0],
        seen=fingerprints(sample.values),
        unseen=matrix_power(axes.noise, 0.5) * axes.shrinkage @ whiten,
        decoder=_decoder(features, readings, projection),
        signal_fraction=axes.signal_fraction,
    )


def _are_coordinates(sample: Observed, kind: str) -> bool:
    """Whether every feature counts by itself, rather than by what it shares with others."""
    n_rows, n_features = sample.values.shape
    has_enough_rows = n_rows >= constants.ROWS_PER_FEATURE * n_features
    return kind == "embedding" or n_features <= SMALL_PANEL or (kind == "protein" and has_enough_rows)


def _factor_model(values: Block, scores: np.ndarray) -> Regression:
    """The regression on `scores` and each row's mean, whitened."""
    factors = np.column_stack([scores, values.mean(axis=1)]).astype(np.float64)
    factors -= factors.mean(axis=0)
    factors /= np.maximum(factors.std(axis=0), 1e-300)
    fit = regress(values, factors @ matrix_power(factors.T @ factors / len(factors), -0.5))
    total = fit.variance + (fit.slopes**2).sum(axis=1)
    return replace(fit, variance=np.maximum(fit.variance, _LEAST_RESIDUAL * total + 1e-12))


def _less_mean(logs: Observed, axes: Axes) -> Observed:
    """The centred log ratios. A cell's mean includes what was drawn for its gaps."""
    return replace(logs, values=dense(logs.values) - axes.values.mean(axis=1)[:, None])


def _decoder(features: Observed, scores: np.ndarray, projection: Projection) -> Regression:
    """Regress each feature on the rows that have it, and the axes that they read; NaN if too few do."""
    if not features.gaps.nnz:
        return regress(features.values, scores)
    by_feature = features.gaps.T.tocsr()
    examples, group = distinct_patterns(by_feature)
    intercept = np.full(len(group), np.nan, np.float32)
    decoder = Regression(intercept, np.zeros((len(group), scores.shape[1]), np.float32), intercept.copy())
    values = features.values if isinstance(features.values, np.ndarray) else features.values.tocsc()
    squares = projection.weights**2
    unread = features.gaps[:, projection.features] @ (squares / squares.sum(axis=0))
    for number, example in enumerate(examples):
        rows = dense(by_feature[[example]])[0, features.pattern] == 0
        columns = group == number
        if rows.sum() > scores.shape[1] + 1:
            is_read = unread[features.pattern[rows]].min(axis=0) < _UNREAD
            fit = regress(values[:, columns][rows], scores[rows][:, is_read])
            decoder.intercept[columns] = fit.intercept
            decoder.slopes[np.ix_(columns, is_read)] = fit.slopes
            decoder.variance[columns] = fit.variance
    return decoder

"""Learn a modality's embedding and noise from a sample of its cells."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .._blocks import Block
from .._counts import row_totals
from .counts import LogCounts
from .depth import measure_depth_response
from .embedding import Embedding, Projection, Transform, fingerprints, pick_columns
from .gaussian import matrix_power
from .regression import complete, dense, gap_model, regress
from .spectrum import column_moments, factor_analysis, population_variances, principal_components

_MAX_RANK = 50
_MAX_FEATURES = {"atac": 20_000}
_USUAL_MAX_FEATURES = 1500
_TARGET_DEPTHS = 5
_SMALL_PANEL = 3
_DENSE_VALUES = 2**25


@dataclass(frozen=True)
class _Axes:
    """Components of some `features`: their weights, noise covariance, and true over sample variance."""

    features: np.ndarray
    values: Block
    weights: np.ndarray
    noise: np.ndarray
    shrinkage: np.ndarray
    signal_fraction: float


def choose_transform(sample: Block, kind: str, *, counts: bool, logged: bool) -> Transform:
    """The usual transform for this kind of modality."""
    if not (counts or logged):
        return Transform("none")
    if sample.shape[1] <= _SMALL_PANEL:
        return Transform("log")
    if kind == "protein":
        return Transform("clr")
    totals = row_totals(Transform("log", logged=logged).prepare(sample))
    return Transform(
        "log1p", _TARGET_DEPTHS * float(np.median(totals[totals > 0])) if totals.any() else 1.0, logged
    )


def learn_embedding(sample: Block, kind: str, transform: Transform, rng: np.random.Generator) -> Embedding:
    """Fit on `sample`, whose every row is measured."""
    sample = transform.prepare(sample)
    compositional = transform.name in ("log1p", "clr")
    if compositional and (filled := row_totals(sample) > 0).any():
        sample = sample[filled]
    if transform.name == "none":
        values = sample
        given = kind == "embedding" or sample.shape[1] <= _SMALL_PANEL
        axes = _given_axes(sample, kind, rng) if given else _value_axes(sample, kind, rng)
    else:
        logged = transform.log(sample)
        values = logged.value
        axes = _count_axes(logged, row_totals(sample), kind, transform, rng)

    whiten = matrix_power(axes.noise, -0.5)
    weights = (axes.weights @ whiten).astype(np.float32)
    scores = axes.values @ weights
    center = scores.mean(axis=0, dtype=np.float64).astype(np.float32)
    least_noise = 1e-6 if compositional else 1e-3
    projection = Projection(axes.features, weights, center, gap_model(axes.values, scores), least_noise)
    depth = None
    if compositional and weights.size:
        depth = measure_depth_response(sample, partial(projection.read, transform=transform), rng)
    if transform.name == "clr":
        values = dense(values)
        values[:, axes.features] = np.where(np.isnan(values[:, axes.features]), np.nan, dense(axes.values))
        values -= axes.values.mean(axis=1)[:, None]
    unseen = matrix_power(axes.noise, 0.5) * axes.shrinkage @ whiten
    decoder = regress(values, scores - center)
    return Embedding(
        kind, transform, projection, depth, fingerprints(sample), unseen, decoder, axes.signal_fraction
    )


def _count_axes(
    logged: LogCounts, totals: np.ndarray, kind: str, transform: Transform, rng: np.random.Generator
) -> _Axes:
    """Components of log counts, whose noise follows from the counts themselves."""
    values = complete(logged.value, rng)
    evenly = np.full(len(totals), 1 / len(totals))
    variance, noise = column_moments(values, evenly)[1], evenly @ logged.variance
    usable = (variance > 0) & (noise > 0) & (np.bincount(logged.slope.indices, minlength=len(noise)) >= 3)
    if not usable.any():
        return _no_axes(values)
    floor = 0.4 * np.median(noise[usable])
    features = _best(np.where(usable, variance / (noise + floor), 0), kind)
    values, variances = _for_blas(pick_columns(values, features)), pick_columns(logged.variance, features)

    # Noisy cells count for less, which also makes the noise even enough for its spectrum to be known.
    row_noise = variances @ (1 / (noise[features] + floor))
    row_weights = 1 / np.maximum(row_noise, row_noise.mean() / 3)
    row_weights /= row_weights.sum()
    noise = np.maximum(row_weights @ variances, 1e-3 * floor)
    least = noise + 0.05 * noise.mean()
    if transform.name == "log1p":
        weights, shrinkage, left_over = factor_analysis(
            values, row_weights, least, max_rank=_MAX_RANK, rounds=2, rng=rng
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
    return _Axes(features, values, weights, covariance, shrinkage, _signal_fraction(total, noise))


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
        values - centred * values.mean(axis=1, keepdims=True), row_weights, scales, _MAX_RANK, rng
    )
    true = population_variances(found.variances, noise * scales**2, 1 / (row_weights @ row_weights))
    weights = found.vectors[:, : len(true)] * scales[:, None]
    return weights - centred * weights.mean(axis=0), true / found.variances[: len(true)]


def _value_axes(sample: Block, kind: str, rng: np.random.Generator) -> _Axes:
    """Components of numbers that are not counts: noise is what the other features do not explain."""
    values = complete(sample, rng)
    evenly = np.full(values.shape[0], 1 / values.shape[0])
    variance = _variances(values, evenly)
    if not variance.any():
        return _no_axes(values)
    features = _best(variance, kind)
    values, variance = _for_blas(pick_columns(values, features)), variance[features]
    max_rank = min(_MAX_RANK, max(len(features) // 2, 1))
    weights, shrinkage, noise = factor_analysis(
        values, evenly, 0.05 * variance, max_rank=max_rank, rounds=5, rng=rng
    )
    covariance = weights.T @ (noise[:, None] * weights)
    return _Axes(features, values, weights, covariance, shrinkage, 1 - float(np.mean(noise / variance)))


def _given_axes(sample: Block, kind: str, rng: np.random.Generator) -> _Axes:
    """Rotate coordinates that are few already. Their weakest directions bound the noise."""
    values = dense(complete(sample, rng))
    variance = _variances(values, np.full(len(values), 1 / len(values)))
    if not variance.any():
        return _no_axes(values)
    features = np.flatnonzero(variance)
    values = values[:, features]
    scales = np.ones(len(features)) if kind == "embedding" else variance[features] ** -0.5
    variances, vectors = np.linalg.eigh(np.atleast_2d(np.cov(values * scales, rowvar=False)))
    kept = np.flatnonzero(variances > 1e-10 * variances[-1])[::-1]
    variances, vectors = variances[kept], vectors[:, kept]
    noise = _noise_floor(variances, len(values))
    rank = min(len(variances), 2 * _MAX_RANK)
    fraction = _signal_fraction(variances, np.full(len(variances), noise))
    return _Axes(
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


def _signal_fraction(variance: np.ndarray, noise: np.ndarray) -> float:
    return max(1 - noise.sum() / variance.sum(), 0.0)


def _best(scores: np.ndarray, kind: str) -> np.ndarray:
    """The features of highest positive score, in their own order."""
    count = min(_MAX_FEATURES.get(kind, _USUAL_MAX_FEATURES), np.count_nonzero(scores))
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def _for_blas(values: Block) -> Block:
    """Dense products beat sparse ones once a matrix is 5% full."""
    size = values.shape[0] * values.shape[1]
    return (
        dense(values) if sparse.issparse(values) and size < min(20 * values.size, _DENSE_VALUES) else values
    )


def _no_axes(values: Block) -> _Axes:
    empty = np.zeros((0, 0))
    return _Axes(np.zeros(1, int), values[:, :1], np.zeros((1, 0)), empty, np.zeros(0), 0.0)

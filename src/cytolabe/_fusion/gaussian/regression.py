"""Features as linear functions of a few scores: to interpret a state, predict features, and fill gaps."""

from dataclasses import dataclass

import numpy as np

from ..._matrix.blocks import dense
from ..._matrix.counts import stored_values
from ..._numerics.blocks import Block
from ..._numerics.moments import column_moments
from ..._numerics.pca import principal_components
from .evidence import invert, matrix_power, times

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Regression:
    """`features = intercept + slopes @ scores + residual`, with independent residuals of this `variance`."""

    intercept: np.ndarray
    slopes: np.ndarray
    variance: np.ndarray

    def __getitem__(self, features: np.ndarray) -> "Regression":
        return Regression(self.intercept[features], self.slopes[features], self.variance[features])


def regress(features: Block, scores: np.ndarray) -> Regression:
    """Fit each feature by least squares, on the rows where it is not NaN."""
    if not np.isnan(stored_values(features)).any():
        return _regress_complete(features, scores)
    features = dense(features)
    result = Regression(
        *(np.zeros((features.shape[1], *shape), np.float32) for shape in ((), scores.shape[1:], ()))
    )
    patterns, pattern = np.unique(~np.isnan(features.T), axis=0, return_inverse=True)
    for number, rows in enumerate(patterns):
        columns = pattern == number
        if rows.sum() > scores.shape[1] + 1:
            fit = _regress_complete(features[np.ix_(rows, columns)], scores[rows])
            result.intercept[columns], result.slopes[columns] = fit.intercept, fit.slopes
            result.variance[columns] = fit.variance
        else:
            result.intercept[columns] = result.variance[columns] = np.nan
    return result


def _regress_complete(features: Block, scores: np.ndarray) -> Regression:
    n_rows = len(scores)
    mean, variance = column_moments(features, np.full(n_rows, 1 / n_rows))
    centred = (scores - scores.mean(axis=0)).astype(np.float32)
    covariance = features.T @ centred / n_rows - np.outer(mean, centred.mean(axis=0))
    slopes = covariance @ matrix_power(centred.T.astype(np.float64) @ centred / n_rows, -1)
    left_over = np.maximum(variance - (slopes * covariance).sum(axis=1), 0)
    left_over *= n_rows / max(n_rows - scores.shape[1] - 1, 1)
    return Regression(
        *(each.astype(np.float32) for each in (mean - slopes @ scores.mean(axis=0), slopes, left_over))
    )


def gap_model(complete: Block, scores: np.ndarray) -> Regression:
    """A factor model for `fill_gaps`: the regression on `scores` and each row's mean, whitened."""
    scores = np.column_stack([scores, complete.mean(axis=1)])
    scores = scores - scores.mean(axis=0)
    fit = regress(complete, scores @ matrix_power(scores.T @ scores / len(scores), -0.5))
    total = fit.variance + (fit.slopes**2).sum(axis=1)
    return Regression(fit.intercept, fit.slopes, np.maximum(fit.variance, 0.05 * total + 1e-12))


def fill_gaps(
    features: np.ndarray, model: Regression, projection: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replace NaN by its expected value. Also return each row's added variance per column of `projection`."""
    filled, added = features.copy(), np.zeros(len(features))
    slopes, rank = model.slopes.astype(np.float64), model.slopes.shape[1]
    weighted = slopes / model.variance[:, None]
    information, leverage = (np.einsum("fi,fj->fij", each, slopes) for each in (weighted, projection))
    incomplete = np.flatnonzero(np.isnan(features).any(axis=1))
    for start in range(0, len(incomplete), _ROWS_AT_ONCE):
        rows = incomplete[start : start + _ROWS_AT_ONCE]
        gaps = np.isnan(features[rows])
        covariance = invert(np.eye(rank) + np.tensordot(~gaps, information, 1))
        scores = times(covariance, np.nan_to_num(features[rows] - model.intercept) @ weighted)
        filled[rows] = np.where(gaps, model.intercept + scores @ slopes.T, features[rows])
        unseen = np.tensordot(gaps, leverage, 1)
        added[rows] = (unseen @ covariance * unseen).sum(axis=(1, 2))
        added[rows] += gaps @ (model.variance * (projection**2).sum(axis=1))
    return filled, added / max(projection.shape[1], 1)


def complete(features: Block, rng: np.random.Generator) -> Block:
    """Fill a sample's gaps before any model exists, by alternating principal components and `fill_gaps`."""
    if not np.isnan(stored_values(features)).any():
        return features
    features = dense(features)
    gaps = np.isnan(features)
    means = np.nansum(features, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    filled = np.where(gaps, means, features).astype(np.float32)
    weights = np.full(len(features), 1 / len(features))
    sd = filled.std(axis=0)
    scales = np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 0)
    for _ in range(5):
        vectors = principal_components(filled, weights, scales, min(20, len(sd) // 4), rng).vectors
        model = gap_model(filled, filled * scales @ vectors)
        filled = fill_gaps(features, model, np.zeros((len(sd), 0)))[0]
    return filled

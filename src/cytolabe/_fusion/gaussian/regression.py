"""Features as linear functions of a few scores: to interpret a state, and to predict features."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.blocks import Block
from ..._numerics.moments import column_moments
from .evidence import matrix_power


@dataclass(frozen=True)
class Regression:
    """`features = intercept + slopes @ scores + residual`, with independent residuals of this `variance`."""

    intercept: np.ndarray
    slopes: np.ndarray
    variance: np.ndarray

    def __getitem__(self, features: np.ndarray) -> "Regression":
        return Regression(self.intercept[features], self.slopes[features], self.variance[features])


def regress(features: Block, scores: np.ndarray) -> Regression:
    """Fit each feature by least squares."""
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

"""The linear map from an assay's features to its reading."""

from dataclasses import dataclass

import numpy as np

from ...._matrix.blocks import dense
from ...gaussian.regression import Regression
from . import constants
from .log_counts import project_logs
from .observed import Observed
from .transform import Transform

_LEAST_NOISE = 1e-6
_VARIANCE_OF_ZERO = np.log1p(constants.PANEL_FACTOR) ** 2  # a zero is no surer than a count of one


@dataclass(frozen=True)
class Projection:
    """A linear map from features to a reading whose noise covariance is a number times the identity.

    Attributes
    ----------
    features, weights, center
        The reading is `values[:, features] @ weights - center`.
    gaps
        A factor model of those features, which tells what a cell that lacks some would have read. Its factors
        are the reading and the mean of the features, whitened.
    noise_shares
        Each feature's part in a typical reading's noise.
    """

    features: np.ndarray
    weights: np.ndarray
    center: np.ndarray
    gaps: Regression
    noise_shares: np.ndarray

    @property
    def weights_with_mean(self) -> np.ndarray:
        """`weights`, and a last column that gives the mean of the features."""
        return np.column_stack([self.weights, np.full(len(self.weights), 1 / len(self.weights), np.float32)])

    def project(self, rows: Observed, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
        """The measured features times `weights_with_mean`, and the noise that all features would have had."""
        if transform.name == "none":
            return rows.columns(self.features).values @ self.weights_with_mean, np.ones(len(rows.pattern))
        leverage = (self.weights.astype(np.float64) ** 2).sum(axis=1) / max(self.weights.shape[1], 1)
        factors = transform.factors(transform.depths(rows))
        sums, noise = project_logs(rows.values, factors, self.features, self.weights_with_mean, leverage)
        if transform.name == "log":
            own = rows.columns(self.features)
            noise += _VARIANCE_OF_ZERO * ((dense(own.values) == 0) @ leverage - own.lacks(leverage))
        return sums, np.maximum(noise / self.measured_share(rows), _LEAST_NOISE)

    def measured_share(self, rows: Observed) -> np.ndarray:
        """How much of the reading each row's features make up."""
        lost = (rows.gaps[:, self.features] @ self.noise_shares)[rows.pattern]
        return np.maximum(1 - lost, _LEAST_NOISE)

    def read_roughly(self, rows: Observed, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
        """Readings and their noise. Those with gaps are only scaled up, which is right on average."""
        sums, noise = self.project(rows, transform)
        share = self.measured_share(rows)
        usual = (rows.gaps[:, self.features] @ (self.gaps.intercept[:, None] * self.weights))[rows.pattern]
        return (sums[:, :-1] + usual - self.center) / share[:, None], noise / share

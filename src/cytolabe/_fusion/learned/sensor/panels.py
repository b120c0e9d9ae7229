"""What a cell's features say of the reading that all features would have given.

The features are `mean + slopes @ reading + size + residual`. Summed with the projection's weights over any
subset of them, they are therefore a noisy linear view of the reading: another sensor.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import linalg, sparse

from ...gaussian.evidence import matrix_power
from . import constants
from .projection import Projection

_RIDGE = 1e-6  # a panel with few features leaves most sums empty
_LEVERAGE_ROUNDS = 5
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True)
class Views:
    """For each pattern, `sums @ basis = offset + observation @ reading + error`, of covariance `noise`."""

    basis: np.ndarray
    offset: np.ndarray
    observation: np.ndarray
    noise: np.ndarray
    reading_covariance: np.ndarray

    def as_sensors(self) -> tuple[np.ndarray, np.ndarray]:
        """The maps to unbiased readings, and their precisions relative to that of a whole reading."""
        weighted = np.linalg.solve(self.noise + self.observation @ self.observation.mT, self.observation)
        strengths, axes = np.linalg.eigh(self.observation.mT @ weighted)
        strengths[strengths < constants.LEAST_PRECISION] = 0
        variances = np.divide(1, strengths, out=np.zeros_like(strengths), where=strengths > 0)
        return weighted @ (axes * variances[:, None]) @ axes.mT, (axes * strengths[:, None]) @ axes.mT

    def as_estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """The maps to expected readings, and the mean variance that is left along an axis."""
        cross = self.observation @ self.reading_covariance
        gain = np.linalg.solve(self.noise + cross @ self.observation.mT, cross)
        left_over = np.trace(self.reading_covariance) - (gain * cross).sum(axis=(1, 2))
        return gain, np.maximum(left_over, 0) / len(self.reading_covariance)


@dataclass(frozen=True)
class FeatureModel:
    """A projection's factor model, in the form that gives `Views`.

    Attributes
    ----------
    weights
        Those of the projection, in a `basis` in which the sums of independent residuals are white.
    parts
        Features x (mean, slope on the cell's size, slopes on the reading, residual variance times `weights`).
    size_variance
        In units of its variance among the cells that the sensor was learned from.
    """

    basis: np.ndarray
    weights: np.ndarray
    parts: np.ndarray
    reading_covariance: np.ndarray
    size_variance: float

    @classmethod
    def of(cls, projection: Projection, *, is_size_free: bool) -> Self:
        """With `is_size_free`, a cell is normalised over its own features: its level says nothing."""
        factors = projection.gaps.slopes.astype(np.float64)
        to_reading = projection.weights.T @ factors
        size = factors @ linalg.svd(to_reading)[2][-1]
        weights = projection.weights_with_mean.astype(np.float64)
        weights[:, -1] /= (unit := np.sqrt(projection.gaps.variance @ weights[:, -1] ** 2))
        # A residual looks smaller than it is, by as much as its own feature moves the factors.
        residual = projection.gaps.variance.astype(np.float64)
        leverage = np.zeros(len(residual))
        for _ in range(_LEVERAGE_ROUNDS):
            variance = residual / (1 - np.minimum(leverage, _MOST_LEVERAGE))
            basis = matrix_power(weights.T * variance @ weights, -0.5)
            leverage = variance * ((weights @ basis) ** 2).sum(axis=1)
        weights = weights @ basis
        basis[-1] /= unit
        slopes = factors @ np.linalg.pinv(to_reading)
        parts = np.column_stack([projection.gaps.intercept, size, slopes, variance[:, None] * weights])
        return cls(
            basis, weights, parts, to_reading @ to_reading.T, constants.FREE_SIZE if is_size_free else 1
        )

    def views(self, gaps: sparse.csr_array) -> Views:
        """Of each row of `gaps`."""
        whole = self.weights.T @ self.parts
        sums = np.empty((gaps.shape[0], *whole.shape))
        for pattern, (start, stop) in enumerate(pairwise(gaps.indptr)):
            lost = gaps.indices[start:stop]
            sums[pattern] = whole - self.weights[lost].T @ self.parts[lost]
        n_dims = len(self.reading_covariance)
        offset, size, observation, residual = np.split(sums, [1, 2, 2 + n_dims], axis=2)
        # The residuals of all features sum to 0, since the reading is made of them.
        noise = residual - residual @ residual + self.size_variance * size * size.mT
        noise += _RIDGE * np.eye(len(whole))
        return Views(self.basis, offset[:, :, 0], observation, noise, self.reading_covariance)


def choose_panels(sizes: np.ndarray) -> np.ndarray:
    """The patterns of gaps that are sensors of their own, given how many cells have each."""
    largest = np.argsort(-sizes, kind="stable")[: constants.MOST_PANELS]
    fewest = np.clip(sizes.sum() / constants.MOST_PANELS, 1, constants.PANEL_CELLS)
    return largest[sizes[largest] >= fewest]

"""Tell single cells from sums of two.

A doublet's modalities agree with each other, so only a comparison with made-up doublets finds it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from . import constants

_CELLS_AT_ONCE = 2**10


@dataclass(frozen=True)
class DoubletClassifier:
    """Logistic regression on Gaussian bumps of this `width` around `landmarks`."""

    landmarks: np.ndarray
    width: float
    coefficients: np.ndarray
    intercept: float

    def log_odds(self, points: np.ndarray) -> np.ndarray:
        """That each point is a doublet."""
        parts = np.array_split(points, len(points) // _CELLS_AT_ONCE + 1)
        scores = np.concatenate(
            [_bumps(part, self.landmarks, self.width) @ self.coefficients for part in parts]
        )
        return scores + self.intercept + np.log(constants.DOUBLET_ODDS)


def learn_doublets(cells: np.ndarray, doublets: np.ndarray, rng: np.random.Generator) -> DoubletClassifier:
    """Fit on the coordinates of real cells, and of as many made-up doublets."""
    points = np.vstack([cells, doublets]).astype(np.float64)
    landmarks = rng.permutation(points)[: constants.DOUBLET_LANDMARKS]
    width = float(np.sqrt(cells.var(axis=0).sum()))
    is_doublet = np.arange(len(points)) >= len(cells)
    design = np.column_stack([_bumps(points, landmarks, width), np.ones(len(points))])
    coefficients = np.zeros(design.shape[1])
    # Newton's method: scikit-learn has no spelling of the penalty that all its versions accept.
    for _ in range(6):
        probability = special.expit(design @ coefficients)
        weighted = design * np.sqrt(probability * (1 - probability))[:, None]
        gradient = design.T @ (is_doublet - probability) - constants.DOUBLET_RIDGE * coefficients
        curvature = weighted.T @ weighted + constants.DOUBLET_RIDGE * np.eye(len(coefficients))
        coefficients += np.linalg.solve(curvature, gradient)
    return DoubletClassifier(landmarks.astype(np.float32), width, coefficients[:-1], float(coefficients[-1]))


def _bumps(points: np.ndarray, landmarks: np.ndarray, width: float) -> np.ndarray:
    closeness = 2 * points @ landmarks.T - (points**2).sum(axis=1)[:, None] - (landmarks**2).sum(axis=1)
    return np.exp(closeness / width**2)

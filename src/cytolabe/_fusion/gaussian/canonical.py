"""Canonical correlations."""

from typing import NamedTuple

import numpy as np

from .evidence import matrix_power


class CanonicalPairs(NamedTuple):
    """Orthonormal columns in each side's whitened coordinates, and their correlations, strongest first."""

    left: np.ndarray
    correlations: np.ndarray
    right: np.ndarray


def canonical_pairs(one: np.ndarray, other: np.ndarray, cross: np.ndarray) -> CanonicalPairs:
    """From each side's covariance and that between them. A side is whitened by its covariance to the -1/2."""
    whitened = matrix_power(one, -0.5) @ cross @ matrix_power(other, -0.5)
    left, correlations, right = np.linalg.svd(whitened, full_matrices=False)
    return CanonicalPairs(left, correlations, right.T)

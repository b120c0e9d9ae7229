"""What every way of finding a modality's axes shares."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...._matrix.blocks import dense
from ...._numerics.blocks import Block

MAX_RANK = 50
_MAX_FEATURES = {"atac": 20_000}
_USUAL_MAX_FEATURES = 1500
_DENSE_VALUES = 2**25


@dataclass(frozen=True)
class Axes:
    """Components of some `features`: their weights, noise covariance, and true over sample variance."""

    features: np.ndarray
    values: Block
    weights: np.ndarray
    noise: np.ndarray
    shrinkage: np.ndarray
    signal_fraction: float


def signal_fraction(variance: np.ndarray, noise: np.ndarray) -> float:
    """The share of the features' total variance that is not noise."""
    return max(1 - noise.sum() / variance.sum(), 0.0)


def best_features(scores: np.ndarray, kind: str) -> np.ndarray:
    """The features of highest positive score, in their own order."""
    count = min(_MAX_FEATURES.get(kind, _USUAL_MAX_FEATURES), np.count_nonzero(scores))
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def for_blas(values: Block) -> Block:
    """Dense products beat sparse ones once a matrix is 5% full."""
    size = values.shape[0] * values.shape[1]
    return (
        dense(values) if sparse.issparse(values) and size < min(20 * values.size, _DENSE_VALUES) else values
    )


def no_axes(values: Block) -> Axes:
    """The axes of a modality that never varies."""
    empty = np.zeros((0, 0))
    return Axes(np.zeros(1, int), values[:, :1], np.zeros((1, 0)), empty, np.zeros(0), 0.0)

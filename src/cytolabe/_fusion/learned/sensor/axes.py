"""What every way of finding a modality's axes shares."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...._matrix.blocks import dense
from ...._numerics.blocks import Block
from . import constants
from .observed import Observed


@dataclass(frozen=True)
class Axes:
    """Components of some `features`: their weights, noise covariance, and true over sample variance.

    `values` are those features in the sample, with any gaps filled.
    """

    features: np.ndarray
    values: Block
    weights: np.ndarray
    noise: np.ndarray
    shrinkage: np.ndarray
    signal_fraction: float
    feature_noise: np.ndarray


def signal_fraction(variance: np.ndarray, noise: np.ndarray) -> float:
    """The share of the features' total variance that is not noise."""
    return max(1 - noise.sum() / variance.sum(), 0.0)


def best_features(scores: np.ndarray, sample: Observed, kind: str) -> np.ndarray:
    """The features of highest positive score, in their own order."""
    most = constants.MOST_PEAKS if kind == "atac" else constants.MOST_FEATURES
    best = np.argsort(-scores, kind="stable")[: min(most, np.count_nonzero(scores))]
    if sample.gaps[:, best].nnz:  # filling gaps makes the sample dense
        best = best[: constants.DENSE_VALUES // len(sample.pattern)]
    return np.sort(best)


def for_blas(values: Block) -> Block:
    """Dense products beat sparse ones once a matrix is 5% full."""
    size = values.shape[0] * values.shape[1]
    is_full_enough = sparse.issparse(values) and size < min(20 * values.size, constants.DENSE_VALUES)
    return dense(values) if is_full_enough else values


def no_axes(values: Block) -> Axes:
    """The axes of a modality that never varies."""
    empty = np.zeros((0, 0))
    return Axes(np.zeros(1, int), values[:, :1], np.zeros((1, 0)), empty, np.zeros(0), 0.0, np.zeros(1))

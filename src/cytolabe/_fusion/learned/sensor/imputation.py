"""Fill a sample's gaps before any sensor exists."""

import numpy as np
from scipy import sparse

from ...._matrix.blocks import dense
from ...._numerics.blocks import Block
from ...._numerics.pca import pca
from ...._runtime.threads import split
from ...gaussian.evidence import invert, times
from . import constants
from .observed import Observed
from .spectrum import population_variances

_ROWS_AT_ONCE = 1024
_LEAST_RESIDUAL = 0.01
_FIRST_FACTORS = 3


def impute(sample: Observed, rng: np.random.Generator) -> Block:
    """The sample with its gaps drawn from a factor model, so that they have the variance of real values.

    The model is fitted to the measured values alone, by expectation-maximisation.
    """
    if not sample.gaps.nnz:
        return sample.values
    mean, variance, share = sample.moments()
    spread = np.sqrt(variance).astype(np.float32)
    is_gap = sample.gaps.astype(bool).toarray()[sample.pattern]
    values = dense(sample.values)
    standard = np.where(is_gap, 0, (values - mean.astype(np.float32)) / np.where(spread > 0, spread, 1))
    n_rows, n_features = standard.shape
    most = max(min(constants.MAX_RANK, n_features - 1), 1)
    model = np.zeros((n_features, 1))
    residual = np.ones(n_features)
    unexplained = standard
    # Factors are added a few at a time; otherwise each panel would get its own copies of the strong ones.
    while (n_factors := model.shape[1] - 1) < most:
        scales = (share * residual) ** -0.5
        found = pca(
            unexplained, min(max(n_factors, _FIRST_FACTORS), most - n_factors), rng, column_scales=scales
        )
        # A factor that only fits noise would be drawn into the gaps, and pass for signal there.
        n_real = len(population_variances(found.variances, np.ones(n_features), n_rows * share.mean()))
        if n_factors and not n_real:
            break
        added = found.vectors * np.sqrt(np.maximum(found.variances, 0) * residual[:, None])
        model = np.column_stack([added[:, : max(n_real, 1)], model])
        for _ in range(constants.IMPUTATION_ROUNDS):
            scores, covariances = _expect(standard, sample, model, residual)
            model, residual = _maximise(standard, sample, scores, covariances)
        unexplained = np.where(is_gap, 0, standard - scores @ model.T.astype(np.float32))

    scores, covariances = _expect(standard, sample, model, residual)
    roots = np.linalg.cholesky(covariances)
    for rows in split(n_rows, _ROWS_AT_ONCE):
        draws = rng.standard_normal(scores[rows, :-1].shape)
        scores[rows, :-1] += times(roots[sample.pattern[rows]], draws)
    drawn = scores @ model.T.astype(np.float32)
    drawn += rng.standard_normal(drawn.shape, np.float32) * np.sqrt(residual).astype(np.float32)
    return np.where(is_gap, mean.astype(np.float32) + spread * drawn, values)


def _expect(
    standard: np.ndarray, sample: Observed, model: np.ndarray, residual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's expected factors, then a 1 for the intercept; and each pattern's covariance of them."""
    weighted = (model[:, :-1] / residual[:, None]).astype(np.float32)
    products = _sum_over_measured(sample.gaps, weighted[:, :, None] * model[:, None, :].astype(np.float32))
    covariances = invert(np.eye(weighted.shape[1]) + products[:, :, :-1])
    pull = standard @ weighted - products[:, :, -1][sample.pattern]
    scores = np.ones((len(standard), model.shape[1]), np.float32)
    for rows in split(len(scores), _ROWS_AT_ONCE):
        scores[rows, :-1] = times(covariances[sample.pattern[rows]], pull[rows])
    return scores, covariances


def _maximise(
    standard: np.ndarray, sample: Observed, scores: np.ndarray, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress each feature on the factors, over the rows that have it."""
    sizes = np.bincount(sample.pattern, minlength=len(covariances))
    members = np.split(scores[np.argsort(sample.pattern, kind="stable")], np.cumsum(sizes)[:-1])
    moments = np.array([own.T @ own for own in members])
    moments[:, :-1, :-1] += sizes[:, None, None] * covariances
    moments = _sum_over_measured(sample.gaps.T, moments)
    cross = standard.T @ scores
    model = np.linalg.solve(moments + np.eye(scores.shape[1]), cross[:, :, None])[:, :, 0]
    return model, np.maximum(1 - (model * cross).sum(axis=1) / moments[:, -1, -1], _LEAST_RESIDUAL)


def _sum_over_measured(gaps: sparse.csr_array, matrices: np.ndarray) -> np.ndarray:
    """For each row of `gaps`, the sum of the matrices at which it has none."""
    return np.tensordot(1 - gaps.toarray(), matrices, 1)

"""Principal components, and the eigenvectors behind them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from .._runtime.threads import split
from .blocks import Block

_MOST_FOR_EXACT = 1024  # columns, up to which forming the covariance costs no more than iterating on it
_ROWS_AT_ONCE = 2048
_EXTRA_VECTORS = 15  # beyond the rank; they speed up the last components' convergence
_N_ROUNDS = 7
_TIE = 1e-3  # entries this close to the largest count as equal to it, so that rounding cannot pick a sign


class Eigenpairs(NamedTuple):
    """Leading eigenvalues of a covariance, largest first, and their vectors as columns."""

    variances: np.ndarray
    vectors: np.ndarray


def pca(
    matrix: Block,
    rank: int,
    rng: np.random.Generator,
    *,
    row_weights: np.ndarray | None = None,
    column_scales: np.ndarray | None = None,
    center: bool = True,
    n_rounds: int = _N_ROUNDS,
) -> Eigenpairs:
    """The leading axes of `matrix * column_scales`, which is never formed whole; `row_weights` sum to 1.

    They are exact for up to 1,024 columns. Beyond, they take `n_rounds` of subspace iteration.
    """
    n_rows, n_columns = matrix.shape
    weights = np.full(n_rows, 1 / n_rows) if row_weights is None else row_weights
    scales = np.ones(n_columns) if column_scales is None else column_scales
    mean = weights @ matrix if center else np.zeros(n_columns)
    rank = min(rank, n_columns, n_rows - center)
    if n_columns <= _MOST_FOR_EXACT:
        return leading_eigenpairs(_covariance(matrix, weights, mean, scales), rank)
    times = _covariance_operator(matrix, *(x.astype(np.float32) for x in (weights, mean, scales)))
    basis = rng.standard_normal((n_columns, min(rank + _EXTRA_VECTORS, n_columns)), np.float32)
    for _ in range(n_rounds):
        basis = np.linalg.qr(times(basis))[0]
    variances, rotation = leading_eigenpairs((basis.T @ times(basis)).astype(np.float64), rank)
    vectors = basis @ rotation
    return Eigenpairs(variances, vectors * signs_of(vectors))


def leading_eigenpairs(symmetric: np.ndarray, rank: int | None = None) -> Eigenpairs:
    """Of a symmetric matrix, all by default, with signs that do not depend on LAPACK or its threads."""
    size = len(symmetric)
    rank = size if rank is None else min(rank, size)
    if not rank:
        return Eigenpairs(np.empty(0), np.empty((size, 0)))
    values, vectors = linalg.eigh(symmetric, subset_by_index=(size - rank, size - 1))
    return Eigenpairs(values[::-1], (vectors * signs_of(vectors))[:, ::-1])


def signs_of(vectors: np.ndarray) -> np.ndarray:
    """1 or -1 for each column: the sign of its largest entry, or of the first of several that tie."""
    sizes = np.abs(vectors)
    first = (sizes >= (1 - _TIE) * sizes.max(axis=0)).argmax(axis=0)
    return np.where(vectors[first, np.arange(len(first))] < 0, -1, 1).astype(vectors.dtype)


def _covariance(matrix: Block, weights: np.ndarray, mean: np.ndarray, scales: np.ndarray) -> np.ndarray:
    dtype = np.result_type(matrix.dtype, np.float32)
    total = np.zeros((len(mean), len(mean)))
    for rows in split(len(weights), _ROWS_AT_ONCE):
        tile = matrix[rows].toarray() if sparse.issparse(matrix) else matrix[rows]
        tile = tile - mean.astype(dtype)
        tile *= scales.astype(dtype)
        tile *= np.sqrt(weights[rows]).astype(dtype)[:, None]
        total += tile.T @ tile
    return total


def _covariance_operator(
    matrix: Block, weights: np.ndarray, mean: np.ndarray, scales: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    def times(vectors: np.ndarray) -> np.ndarray:
        scaled = scales[:, None] * vectors
        return scales[:, None] * (matrix.T @ (weights[:, None] * (matrix @ scaled - mean @ scaled)))

    return times


def principal_components(
    matrix: Block, row_weights: np.ndarray, column_scales: np.ndarray, rank: int, rng: np.random.Generator
) -> Eigenpairs:
    """Superseded by `pca`."""
    return pca(matrix, rank, rng, row_weights=row_weights, column_scales=column_scales)

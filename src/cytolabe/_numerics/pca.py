"""Principal components, and the eigenvectors behind them."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._runtime.cached import cached_property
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
    return Covariance(matrix, row_weights, center=center).pca(rank, rng, column_scales, n_rounds)


class Covariance:
    """Of a matrix's columns, for several `pca`s that differ only in the columns' scales."""

    def __init__(self, matrix: Block, row_weights: np.ndarray | None = None, *, center: bool = True) -> None:
        n_rows, n_columns = matrix.shape
        self._matrix = matrix
        self._weights = np.full(n_rows, 1 / n_rows) if row_weights is None else row_weights
        self._mean = self._weights @ matrix if center else np.zeros(n_columns)
        self._highest_rank = min(n_columns, n_rows - center)

    def pca(
        self,
        rank: int,
        rng: np.random.Generator,
        column_scales: np.ndarray | None = None,
        n_rounds: int = _N_ROUNDS,
    ) -> Eigenpairs:
        """See the function `pca`."""
        n_columns = len(self._mean)
        scales = np.ones(n_columns) if column_scales is None else column_scales
        rank = min(rank, self._highest_rank)
        if n_columns <= _MOST_FOR_EXACT:
            return leading_eigenpairs(self._dense * np.outer(scales, scales), rank)
        basis = rng.standard_normal((n_columns, min(rank + _EXTRA_VECTORS, n_columns)), np.float32)
        for _ in range(n_rounds):
            basis = np.linalg.qr(self._times(basis, scales))[0]
        variances, rotation = leading_eigenpairs(
            (basis.T @ self._times(basis, scales)).astype(np.float64), rank
        )
        vectors = basis @ rotation
        return Eigenpairs(variances, vectors * signs_of(vectors))

    @cached_property
    def _dense(self) -> np.ndarray:
        dtype = np.result_type(self._matrix.dtype, np.float32)
        total = np.zeros((len(self._mean), len(self._mean)))
        for rows in split(len(self._weights), _ROWS_AT_ONCE):
            tile = self._matrix[rows]
            tile = (tile if isinstance(tile, np.ndarray) else tile.toarray()) - self._mean.astype(dtype)
            tile *= np.sqrt(self._weights[rows]).astype(dtype)[:, None]
            total += tile.T @ tile
        return total

    def _times(self, vectors: np.ndarray, scales: np.ndarray) -> np.ndarray:
        scales = scales.astype(np.float32)[:, None]
        scaled = scales * vectors
        scores = self._matrix @ scaled - self._mean.astype(np.float32) @ scaled
        return scales * (self._matrix.T @ (self._weights.astype(np.float32)[:, None] * scores))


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

"""The two ingredients of a posterior: a prior, and each modality's evidence."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._runtime.compiler import compiled

Rows = np.ndarray | slice


@dataclass(frozen=True)
class Prior:
    """A Gaussian over states: `mean` is k or cells x k, `covariance` k x k or cells x k x k."""

    mean: np.ndarray
    covariance: np.ndarray

    @property
    def n_dims(self) -> int:
        """The length of a state."""
        return self.mean.shape[-1]

    def __getitem__(self, cells: Rows) -> Self:
        mean = self.mean[cells] if self.mean.ndim == 2 else self.mean
        return replace(self, mean=mean, covariance=of_cells(self.covariance, cells))


@dataclass(frozen=True)
class Evidence:
    """What one modality says: `reading = observation @ state + noise`, of precision `scale * precision`.

    `reading` is cells x d, NaN where not measured. `scale` has one number per cell, 0 where the modality is
    missing. `precision` is d x d, or cells x d x d where cells differ by more than a factor. With `panel`, it
    is a short table of matrices, which may be singular, and `panel` is each cell's position in the table.
    """

    reading: np.ndarray
    scale: np.ndarray
    precision: np.ndarray
    observation: np.ndarray
    panel: np.ndarray | None = None

    def __getitem__(self, cells: Rows) -> Self:
        picked = replace(self, reading=self.reading[cells], scale=self.scale[cells])
        if self.panel is None:
            return replace(picked, precision=of_cells(self.precision, cells))
        return replace(picked, panel=self.panel[cells])

    def cell_precision(self) -> np.ndarray:
        """The precision of each cell's reading, cells x d x d."""
        return self.scale[:, None, None] * self._of_each_cell(self.precision)

    def information(self) -> np.ndarray:
        """The precision that this modality adds to each cell's state, cells x k x k."""
        unscaled = self.observation.T @ self.precision @ self.observation
        return self.scale[:, None, None] * self._of_each_cell(unscaled)

    def n_measured(self) -> np.ndarray:
        """How many independent numbers each cell's reading holds."""
        present = (~np.isnan(self.reading)).sum(axis=1)
        if self.panel is None:
            return present
        ranks = np.linalg.matrix_rank(self.precision, tol=1e-6, hermitian=True)
        return np.minimum(present, ranks[self.panel])

    def residual(self, state: np.ndarray) -> np.ndarray:
        """How far the readings lie from those that `state` predicts; 0 where not measured."""
        residual = self.reading - state @ self.observation.T
        residual[np.isnan(residual)] = 0
        return residual

    def weigh(self, residual: np.ndarray) -> np.ndarray:
        """Each cell's residual times its precision."""
        if self.panel is None:
            return self.scale[:, None] * times(self.precision, residual)
        weighted = np.empty(residual.shape)
        for panel in np.unique(self.panel):
            members = self.panel == panel
            weighted[members] = residual[members] @ self.precision[panel]
        return self.scale[:, None] * weighted

    def _of_each_cell(self, matrices: np.ndarray) -> np.ndarray:
        return matrices if self.panel is None else matrices[self.panel]


def of_cells(matrix: np.ndarray, cells: Rows) -> np.ndarray:
    """Pick cells from a per-cell stack of matrices; a shared matrix serves them all."""
    return matrix[cells] if matrix.ndim == 3 else matrix


def times(symmetric: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply each row of `vectors` by a shared symmetric matrix, or by its own."""
    return vectors @ symmetric if symmetric.ndim == 2 else np.einsum("nij,nj->ni", symmetric, vectors)


def invert(matrices: np.ndarray) -> np.ndarray:
    """Invert symmetric positive definite matrices."""
    return invert_with_log_det(matrices)[0]


def invert_with_log_det(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Invert through Cholesky factors, and return the log determinants of `matrices` too."""
    factor = np.linalg.cholesky(matrices)
    stack = factor.reshape(math.prod(factor.shape[:-2]), *factor.shape[-2:])
    root = _invert_lower(np.ascontiguousarray(stack)).reshape(factor.shape)
    return root.mT @ root, 2 * np.log(np.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)


@compiled
def _invert_lower(factors: np.ndarray) -> np.ndarray:
    # NumPy inverts a stack only through LU factors, which takes several times as long.
    result = np.zeros_like(factors)
    for index in range(len(factors)):
        factor = factors[index]
        inverse = result[index]
        for i in range(len(factor)):
            row = inverse[i]
            row[i] = 1
            for j in range(i):
                weight = factor[i, j]
                earlier = inverse[j]
                for column in range(j + 1):
                    row[column] -= weight * earlier[column]
            for column in range(i + 1):
                row[column] /= factor[i, i]
    return result


def matrix_power(symmetric: np.ndarray, power: float) -> np.ndarray:
    """Raise a symmetric matrix to a power, leaving its null space null."""
    values, vectors = np.linalg.eigh(symmetric)
    kept = values > 1e-10 * values.max(initial=0)
    return (vectors[:, kept] * values[kept] ** power) @ vectors[:, kept].T


def as_covariance(value: Any, n_cells: int, n_dims: int, what: str) -> np.ndarray:
    """Check a variance, a vector of variances, a matrix or one matrix per cell; `what` names it in errors."""
    covariance = np.array(value, dtype=np.float64)
    if covariance.shape in ((), (n_dims,)):
        covariance = np.diag(np.broadcast_to(covariance, n_dims))
    if covariance.shape not in ((n_dims, n_dims), (n_cells, n_dims, n_dims)):
        raise ValueError(
            f"{what} has shape {covariance.shape}. Give one variance, {n_dims} variances, a "
            f"{n_dims} x {n_dims} matrix, or one matrix per cell ({n_cells} x {n_dims} x {n_dims})."
        )
    if not np.isfinite(covariance).all():
        raise ValueError(f"{what} holds NaN or infinity. Mark what was not measured in the readings instead.")
    sd = np.sqrt(np.abs(np.diagonal(covariance, axis1=-2, axis2=-1)))
    if (np.abs(covariance - covariance.mT) > 1e-5 * sd[..., :, None] * sd[..., None, :]).any():
        raise ValueError(f"{what} is not symmetric. A covariance must be symmetric positive definite.")
    covariance = (covariance + covariance.mT) / 2
    if not is_positive_definite(covariance):
        raise ValueError(
            f"{what} is not positive definite. Every variance must be above 0, and no axis may be an exact "
            "combination of the others."
        )
    return covariance


def is_positive_definite(matrices: np.ndarray) -> bool:
    """Whether every matrix is positive definite by more than rounding error, whatever its axes' units."""
    try:
        factor = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    pivots = np.diagonal(factor, axis1=-2, axis2=-1) ** 2
    return bool((pivots > 1e-14 * np.diagonal(matrices, axis1=-2, axis2=-1)).all())

"""Summaries of columns: correlations, gains and group means."""

import numpy as np
from scipy import sparse

from .._runtime.compiler import compiled_with_nan
from .blocks import Block

_ROWS_AT_ONCE = 256


def pearson(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The correlation of each column with its namesake; 0 where either is constant."""
    first = _centred(first)
    second = _centred(second)
    cross = np.einsum("ij,ij->j", first, second)
    scale = _column_norms(first) * _column_norms(second)
    return np.divide(cross, scale, out=np.zeros(len(scale)), where=scale > 0)


def paired_gain(scores: np.ndarray, baseline: np.ndarray) -> float:
    """The mean gain over markers, in units of its standard error."""
    gain = scores - baseline
    return float(gain.mean() / max(gain.std(ddof=1) / np.sqrt(len(gain)), 1e-6))


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean row of each group, numbered from 0."""
    members = sparse.csr_array((np.ones(len(groups), values.dtype), (groups, np.arange(len(groups)))))
    return members @ values / np.maximum(members.sum(axis=1), 1)[:, None]


def squared_norms(points: np.ndarray) -> np.ndarray:
    """Of each row, in float64."""
    return np.einsum("ij,ij->i", points, points).astype(np.float64)


def column_moments(matrix: Block, row_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means and variances of the columns. The weights sum to 1."""
    if isinstance(matrix, np.ndarray):
        # A few rows at a time, since each step makes a copy in double precision.
        parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(matrix), _ROWS_AT_ONCE)]
        mean = np.sum([row_weights[rows] @ matrix[rows] for rows in parts], axis=0)
        return mean, np.sum([row_weights[rows] @ (matrix[rows] - mean) ** 2 for rows in parts], axis=0)
    matrix = matrix.tocsr()
    mean, mean_square = _sparse_moments(
        matrix.data, matrix.indices, matrix.indptr, row_weights, matrix.shape[1]
    )
    variance = mean_square - mean**2
    return mean, np.where(variance > 1e-6 * mean**2, variance, 0)


def _centred(columns: np.ndarray) -> np.ndarray:
    return columns - columns.mean(axis=0, dtype=np.float64).astype(columns.dtype)


def _column_norms(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns), dtype=np.float64)


@compiled_with_nan
def _sparse_moments(
    data: np.ndarray, indices: np.ndarray, starts: np.ndarray, row_weights: np.ndarray, n_columns: int
) -> tuple[np.ndarray, np.ndarray]:
    sums = np.zeros(n_columns)
    squares = np.zeros(n_columns)
    for row in range(len(row_weights)):
        for k in range(starts[row], starts[row + 1]):
            weighted = np.float64(row_weights[row]) * data[k]
            sums[indices[k]] += weighted
            squares[indices[k]] += weighted * data[k]
    return sums, squares

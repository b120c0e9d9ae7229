"""Summaries of columns: correlations, gains and group means."""

import numpy as np
from scipy import sparse


def pearson(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The correlation of each column with its namesake; 0 where either is constant."""
    first, second = (x - x.mean(axis=0, dtype=np.float64).astype(x.dtype) for x in (first, second))
    cross, *squares = (
        np.einsum("ij,ij->j", *pair) for pair in ((first, second), (first, first), (second, second))
    )
    scale = np.sqrt(squares[0], dtype=np.float64) * np.sqrt(squares[1])
    return np.divide(cross, scale, out=np.zeros(len(scale)), where=scale > 0)


def paired_gain(scores: np.ndarray, baseline: np.ndarray) -> float:
    """The mean gain over markers, in units of its standard error."""
    gain = scores - baseline
    return float(gain.mean() / max(gain.std(ddof=1) / np.sqrt(len(gain)), 1e-6))


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean row of each group, numbered from 0."""
    members = sparse.csr_array((np.ones(len(groups), values.dtype), (groups, np.arange(len(groups)))))
    return members @ values / np.maximum(members.sum(axis=1), 1)[:, None]

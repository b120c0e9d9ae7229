"""Nearest neighbours."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .._runtime.threads import all_cores

_MOST_TREE_AXES = 10  # beyond, a tree visits most points anyway, and matrix products do that faster


class Nearest(NamedTuple):
    """Queries by `k`, nearest first: the Euclidean distances, and the points' indices."""

    distances: np.ndarray
    indices: np.ndarray


def nearest(points: np.ndarray, queries: np.ndarray, k: int) -> Nearest:
    """Each query's `k` nearest points, exactly, or all if there are fewer; a point is its own nearest."""
    k = min(k, len(points))
    if points.shape[1] > _MOST_TREE_AXES:
        from sklearn.neighbors import NearestNeighbors  # it takes a second to import

        return Nearest(*NearestNeighbors(algorithm="brute").fit(points).kneighbors(queries, k))
    with all_cores() as threads:
        return Nearest(*KDTree(points).query(queries, range(1, k + 1), workers=threads.count))


def neighbor_graph(indices: np.ndarray, values: np.ndarray, n_points: int) -> sparse.csr_array:
    """Queries by points, with `values` at each query's neighbours."""
    n_queries, k = indices.shape
    parts = values.ravel(), indices.ravel(), np.arange(n_queries + 1) * k
    return sparse.csr_array(parts, (n_queries, n_points), copy=True)

"""Nearest neighbours."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .._runtime.threads import all_cores, on_all_cores, split
from .moments import squared_norms

_MOST_TREE_AXES = 10  # beyond, a tree visits most points anyway, and matrix products do that faster
_QUERIES_AT_ONCE = 1024


class Nearest(NamedTuple):
    """Queries by `k`, nearest first: the Euclidean distances, and the points' indices."""

    distances: np.ndarray
    indices: np.ndarray


def nearest(points: np.ndarray, queries: np.ndarray, k: int) -> Nearest:
    """Each query's `k` nearest points, exactly, or all if there are fewer; a point is its own nearest."""
    k = min(k, len(points))
    if points.shape[1] > _MOST_TREE_AXES:
        from sklearn.neighbors import NearestNeighbors  # it takes a second to import

        # On our threads, since OpenMP's would hang a process that is forked later.
        with all_cores() as threads:
            search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points).kneighbors
            parts = [queries[rows] for rows in split(len(queries), len(queries), threads.count)]
            return Nearest(*map(np.vstack, zip(*threads.map(search, parts), strict=True)))
    with all_cores() as threads:
        return Nearest(*KDTree(points).query(queries, range(1, k + 1), workers=threads.count))


def nearest_index(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Each query's nearest among a few thousand points near the origin, by one product in their precision."""
    half_norms = (squared_norms(points) / 2).astype(points.dtype)

    def search(rows: slice) -> np.ndarray:
        closeness = queries[rows] @ points.T
        closeness -= half_norms
        return closeness.argmax(axis=1)

    return np.concatenate(on_all_cores(search, split(len(queries), _QUERIES_AT_ONCE)))


def neighbor_graph(indices: np.ndarray, values: np.ndarray, n_points: int) -> sparse.csr_array:
    """Queries by points, with `values` at each query's neighbours."""
    n_queries, k = indices.shape
    parts = values.ravel(), indices.ravel(), np.arange(n_queries + 1) * k
    return sparse.csr_array(parts, (n_queries, n_points), copy=True)

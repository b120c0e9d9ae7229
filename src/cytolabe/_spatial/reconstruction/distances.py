"""Low-rank factors of closeness: points whose products say how near two cells, or two sites, are."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist

from ..._numerics.moments import squared_norms
from ..._numerics.neighbors import nearest, neighbor_graph
from ..._numerics.pca import Eigenpairs, leading_eigenpairs
from ..._numerics.sampling import even_sample, sample

_RANK = 32  # of either side's closeness; a layout is settled by its first few axes
_N_LANDMARKS = 256  # sites from which distances are walked, several for each of those axes
_N_SITE_NEIGHBORS = 8  # on a lattice, the diagonal ones too, so that paths are nearly straight
_N_GRAPH_CELLS = 4096  # enough for the slow modes of diffusion, at a fixed cost
_N_CELL_NEIGHBORS = 10  # few enough not to cut across a bend of the gradient
_N_DIFFUSION_MODES = 24
_N_STAND_INS = 4  # cells of the graph whose mean any other cell takes
_FEATURE_WEIGHT = 0.6  # against diffusion, which by itself flattens a tissue's short axis
_THINNEST_SHEET = 0.25  # a neighbourhood's width over its length, below which the tissue is a curve


@dataclass(frozen=True)
class Geodesics:
    """Distances along the tissue from every site to a few of them, in units of the typical distance."""

    distances: np.ndarray
    landmarks: np.ndarray

    @classmethod
    def fit(cls, coordinates: np.ndarray) -> "Geodesics":
        """Walk the graph of neighbouring sites, of which at least two must be distinct."""
        nodes, first_site, node_of_site = np.unique(
            coordinates, axis=0, return_index=True, return_inverse=True
        )
        lengths, neighbors = nearest(nodes, nodes, _N_SITE_NEIGHBORS + 1)
        graph = neighbor_graph(neighbors, lengths, len(nodes))
        landmarks = even_sample(nodes, _N_LANDMARKS)
        distances = dijkstra(graph.maximum(graph.T), indices=landmarks).T
        if (apart := np.isinf(distances)).any():  # the straight line bridges a graph's pieces
            distances[apart] = cdist(nodes, nodes[landmarks])[apart]
        among_landmarks = distances[landmarks]
        distances /= np.median(among_landmarks[among_landmarks > 0])
        return cls(distances.astype(np.float32)[node_of_site], first_site[landmarks])

    def factors(self, width: float) -> np.ndarray:
        """Factors of `exp(-distance / width)`, which is bounded, so that a stray site has little say."""
        closeness = np.exp(self.distances / np.float32(-width))
        closeness -= closeness[self.landmarks].mean(axis=0)
        closeness -= closeness.mean(axis=1, keepdims=True)
        values, vectors = _leading_axes(closeness[self.landmarks])
        return unit_variance(closeness @ (vectors / np.sqrt(values)))


def cell_factors(features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Diffusion over the cells' graph, which unrolls a curved gradient, with some of the features.

    The graph is of a sample; any other cell takes the mean of its nearest cells there.
    """
    nodes = features[sample(len(features), rng, _N_GRAPH_CELLS)]
    k = min(_N_CELL_NEIGHBORS, max(2, len(nodes) // 4)) + 1
    diffusion = _diffusion(nearest(nodes, nodes, k).indices, rng)
    if len(nodes) < len(features):
        stand_ins = nearest(nodes, features, _N_STAND_INS).indices
        diffusion = neighbor_graph(stand_ins, np.ones(stand_ins.shape), len(nodes)) @ diffusion
    both = np.hstack([_tamed(diffusion), _FEATURE_WEIGHT * _tamed(features)])
    return unit_variance(both @ _leading_axes(both.T @ both).vectors)


def is_curve(coordinates: np.ndarray) -> bool:
    """Whether the sites lie along one line, straight or bent."""
    nodes = np.unique(coordinates, axis=0)
    if min(nodes.shape[1], len(nodes) - 1) <= 1:
        return True
    k = int(np.clip(len(nodes) // 8, 4, 16))
    around = nodes[nearest(nodes, nodes[even_sample(nodes, _N_LANDMARKS)], k).indices]
    extents = np.linalg.svd(around - around.mean(axis=1, keepdims=True), compute_uv=False)
    return bool(np.median(extents[:, 1] / extents[:, 0]) < _THINNEST_SHEET)


def unit_variance(points: np.ndarray) -> np.ndarray:
    """Centre the points, and scale their mean squared length to 1."""
    centred = points - points.mean(axis=0)
    return (centred / (np.sqrt(squared_norms(centred).mean()) or 1)).astype(np.float32)


def _diffusion(neighbors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Commute-time coordinates. Unlike shortest paths, they are not cut short by a few doublets."""
    n_nodes, k = neighbors.shape
    links = neighbor_graph(neighbors, np.ones(neighbors.shape), n_nodes)
    shared = (links @ links.T)[np.arange(n_nodes).repeat(k), neighbors.ravel()].clip(min=1)
    jaccard = neighbor_graph(neighbors, shared / (2 * k - shared), n_nodes)
    weights = (jaccard + jaccard.T).astype(np.float64)
    root_degrees = np.sqrt(weights.sum(axis=1))[:, None]
    values, vectors = eigsh(
        sparse.csr_array(weights / root_degrees / root_degrees.T),
        min(_N_DIFFUSION_MODES + 1, n_nodes - 1),
        which="LA",
        tol=1e-4,
        v0=rng.standard_normal(n_nodes),
    )
    # A mode that tells the graph's pieces apart never decays; it counts as much as the slowest that does.
    rates = 1 - values
    return vectors / root_degrees / np.sqrt(rates.clip(min=rates.min(where=rates > 1e-6, initial=1)))


def _tamed(points: np.ndarray) -> np.ndarray:
    """Unit variance, once outliers are pulled in, so that a small odd cluster is not the leading axis."""
    centred = points - np.median(points, axis=0)
    lengths = np.sqrt(squared_norms(centred))
    limit = 2 * np.quantile(lengths, 0.8) or lengths.max() or 1
    return unit_variance(centred * (limit / lengths.clip(min=limit))[:, None])


def _leading_axes(symmetric: np.ndarray) -> Eigenpairs:
    values, vectors = leading_eigenpairs(symmetric.astype(np.float64), _RANK)
    is_real = values > 1e-5 * values[0]
    return Eigenpairs(values[is_real].astype(np.float32), vectors[:, is_real].astype(np.float32))

"""Which cells are neighbours in a tissue, and which axes vary smoothly over them."""

import numpy as np
from scipy import sparse

from ..._numerics.neighbors import nearest, neighbor_graph
from ..._numerics.pca import leading_eigenpairs
from ..._numerics.sampling import sample
from ..gaussian.evidence import matrix_power
from . import constants


def nearest_graph(coordinates: np.ndarray, slides: np.ndarray) -> sparse.csr_array:
    """Link each cell to its nearest on the same slide, and those back to it; far links count for less."""
    order = np.argsort(slides, kind="stable")
    blocks = []
    for cells in np.split(order, np.flatnonzero(np.diff(slides[order])) + 1):
        distances, indices = nearest(coordinates[cells], coordinates[cells], constants.N_NEIGHBORS + 1)
        usual = np.median(distances[distances > 0]) if distances.any() else 1
        weights = 1 / (1 + (distances / usual) ** 2)
        blocks.append(neighbor_graph(indices.astype(np.int32), weights.astype(np.float32), len(cells)))
    links = sparse.block_diag(blocks, format="coo")
    return _undirected(order[links.row], order[links.col], links.data, slides)


def given_graph(connectivities: sparse.sparray, slides: np.ndarray) -> sparse.csr_array:
    """A user's graph, in the form of `nearest_graph`."""
    links = sparse.coo_array(connectivities)
    return _undirected(links.row, links.col, links.data, slides)


def _undirected(
    ones: np.ndarray, others: np.ndarray, weights: np.ndarray, slides: np.ndarray
) -> sparse.csr_array:
    """Symmetric, of mean weight 1, and without links from a cell to itself or to another slide."""
    kept = (ones != others) & (slides[ones] == slides[others]) & (weights > 0)
    ends = ones[kept].astype(np.int32), others[kept].astype(np.int32)
    graph = sparse.csr_array((weights[kept].astype(np.float32), ends), (len(slides), len(slides)))
    graph = graph + graph.T
    graph.data /= graph.data.mean() if graph.nnz else 1
    return graph


def averaging(graph: sparse.csr_array, sources: np.ndarray) -> sparse.csr_array:
    """The matrix that gives each cell the weighted mean over its neighbours among `sources` (a mask)."""
    weights = graph.data * sources[graph.indices]
    totals = graph @ sources.astype(np.float32)
    weights /= np.repeat(np.where(totals > 0, totals, 1), np.diff(graph.indptr))
    return sparse.csr_array((weights, graph.indices, graph.indptr), graph.shape)


def smooth_axes(
    values: np.ndarray, step: sparse.csr_array, cells: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The axes on which `cells` resemble their neighbours more than by chance, and their autocorrelations.

    These are the maximum autocorrelation factors of Switzer and Green; each has about unit variance.
    `step` averages over neighbours.
    """
    some = cells[sample(len(cells), rng, constants.SAMPLE_CELLS)]
    links = step[some]
    covariance = np.atleast_2d(np.cov(values[some], rowvar=False))
    ridge = constants.RIDGE * covariance.diagonal().mean()
    whiten = matrix_power(covariance + ridge * np.eye(len(covariance)), -0.5)

    def autocovariance(occupants: np.ndarray) -> np.ndarray:
        own = values[occupants[some]]
        around = sparse.csr_array((links.data, occupants[links.indices], links.indptr), links.shape) @ values
        cross = whiten @ ((own - own.mean(axis=0, dtype=np.float64)).T @ around) @ whiten / len(some)
        return (cross + cross.T) / 2

    occupants = np.arange(len(values))
    correlations, axes = leading_eigenpairs(autocovariance(occupants), constants.MOST_AXES)
    chance = 0.0
    for _ in range(constants.SHUFFLES):
        occupants[cells] = rng.permutation(cells)
        chance = max(chance, np.abs(np.linalg.eigvalsh(autocovariance(occupants))).max())
    kept = correlations > constants.CHANCE_MARGIN * chance
    return whiten @ axes[:, kept], correlations[kept]

"""Which cells are neighbours in a tissue, and which axes vary smoothly over them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..._numerics.neighbors import nearest, neighbor_graph
from ..._numerics.pca import leading_eigenpairs
from ..._numerics.sampling import sample
from ..gaussian.evidence import matrix_power
from . import constants
from .populations import equal_rows


class Graph(NamedTuple):
    """Symmetric links of mean weight 1 among the cells `order`, none from a cell to itself or across slides.

    With neighbours close together in `order`, products with `links` stay in the processor's cache.
    """

    links: sparse.csr_array
    order: np.ndarray

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Put rows that follow `order` back in the cells' own order."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored


def nearest_graph(coordinates: np.ndarray, slides: np.ndarray) -> Graph:
    """Link each cell to its nearest on the same slide, and those back to it; far links count for less."""
    orders = []
    blocks = []
    for cells in equal_rows([slides]):
        orders.append(cells[KDTree(coordinates[cells], balanced_tree=False, compact_nodes=False).indices])
        points = coordinates[orders[-1]]
        distances, indices = nearest(points, points, constants.N_NEIGHBORS + 1)
        distances = distances.astype(np.float32)
        examples = distances[:: len(cells) // constants.SAMPLE_CELLS + 1]
        usual = np.median(examples[examples > 0]) if examples.any() else 1
        weights = (indices != np.arange(len(cells))[:, None]) / (1 + (distances / usual) ** 2)
        blocks.append(neighbor_graph(indices, weights, len(cells)))
    links = blocks[0] if len(blocks) == 1 else sparse.block_diag(blocks, format="csr")
    return Graph(_undirected(links), np.concatenate(orders))


def given_graph(connectivities: sparse.csr_array, slides: np.ndarray) -> Graph:
    """A user's graph."""
    links = connectivities.tocoo().astype(np.float32)
    kept = (links.row != links.col) & (slides[links.row] == slides[links.col]) & (links.data > 0)
    links.data[~kept] = 0
    return Graph(_undirected(links.tocsr()), np.arange(len(slides)))


def _undirected(links: sparse.csr_array) -> sparse.csr_array:
    links.indices = links.indices.astype(np.int32)
    links.indptr = links.indptr.astype(np.int32)
    links = links + links.T  # which also drops links of weight 0
    links.data /= links.data.mean() if links.nnz else 1
    return links


def averaging(links: sparse.csr_array, sources: np.ndarray) -> sparse.csr_array:
    """The matrix that gives each cell the weighted mean over its neighbours among `sources` (a mask)."""
    weights = links.data * sources[links.indices]
    totals = links @ sources.astype(np.float32)
    weights /= np.repeat(np.where(totals > 0, totals, 1), np.diff(links.indptr))
    return sparse.csr_array((weights, links.indices, links.indptr), links.shape)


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

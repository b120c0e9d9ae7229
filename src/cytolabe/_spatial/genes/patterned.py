"""Choose markers among more shared genes than a map can use."""

import operator

import numpy as np
from scipy import sparse

from ..._matrix.blocks import dense
from ..._matrix.matrix import Matrix
from ..._numerics.blocks import Block
from ..._numerics.moments import pearson
from ..._numerics.sampling import sample
from ..tissue import Tissue

_CANDIDATES_PER_MARKER = 4  # genes whose pattern is measured; the rest are too seldom detected to win
_MOST_SITES = 2048  # at which a gene's agreement with its neighbours is known to about 0.02
_CREDIT_WITHOUT_PATTERN = 0.05  # a marker of intermingled cell types still tells sites apart


def patterned_genes(
    cell_variances: np.ndarray, site_variances: np.ndarray, sites: Matrix, tissue: Tissue, count: int
) -> np.ndarray:
    """Ascending positions of the `count` genes that form the clearest patterns and that both sides detect.

    `sites` has the genes at every site of the `tissue`. A gene that one side seldom detects has little
    spread there, on the scale of logs.
    """
    spread = np.nan_to_num(np.sqrt(cell_variances * site_variances))
    candidates = np.argsort(-spread, kind="stable")[: _CANDIDATES_PER_MARKER * count]
    coherence = _coherence(sites.select(columns=candidates), tissue)
    scores = spread[candidates] * (np.maximum(coherence, 0) + _CREDIT_WITHOUT_PATTERN)
    return np.sort(candidates[np.argsort(-scores, kind="stable")[:count]])


def _coherence(sites: Matrix, tissue: Tissue) -> np.ndarray:
    """Each gene's r with its mean over neighbours, at a sample of the sites, in one pass."""
    is_open = np.flatnonzero(tissue.density > 0)
    some = is_open[sample(len(is_open), np.random.default_rng(0), _MOST_SITES)]
    neighbors = tissue.graph[some]
    neighbors = neighbors.multiply(1 / np.maximum(neighbors.sum(axis=1), 1e-12)[:, None])
    weights = sparse.vstack([tissue.smoother(0)[some], neighbors], dtype=np.float32)
    sums = sites.reduce(_weighted, operator.add, sparse.csr_array(weights.T), description="Finding patterns")
    return pearson(*np.vsplit(np.nan_to_num(sums, posinf=0, neginf=0), 2))


def _weighted(block: Block, weights: sparse.csr_array) -> np.ndarray:
    return dense(weights.T @ block)

"""The leading principal components of the cells, and the measure of likeness that is built on them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._numerics.moments import squared_norms
from ..._numerics.pca import pca
from .distances import is_curve

_N_COMPONENTS = 30  # as is usual for a graph of cells; those in the noise get no weight
# Added to a cell's squared length before it is scaled to 1: with few components, length is position too.
_LENGTH_FLOOR = 4.0


@dataclass(frozen=True)
class Components:
    """A linear map from standardised genes to components.

    Attributes
    ----------
    variances
        Of the components.
    noise
        The variance of a gene that the components leave unexplained, from 0 to 1.
    noise_edge
        The largest variance that this noise would give a component (Marchenko-Pastur).
    shuffled_variance
        The variance of the leading component once each gene is shuffled among the cells.
    """

    loadings: np.ndarray
    offset: np.ndarray
    variances: np.ndarray
    noise: float
    noise_edge: float
    shuffled_variance: float

    @classmethod
    def fit(cls, genes: np.ndarray, rng: np.random.Generator) -> "Components":
        """Learn the components on a sample of cells."""
        varies = np.ptp(genes, axis=0) > 0
        n_cells = len(genes)
        n_genes = int(varies.sum())
        means = genes.mean(axis=0)
        scale = np.where(varies, genes.std(axis=0), np.inf)
        scaled = (genes - means) / scale
        variances, axes = pca(scaled, max(1, min(_N_COMPONENTS, n_genes)), rng)
        n_signal = min(len(variances), n_genes // 2 + 1, n_cells // 2)
        noise = float(max(n_genes - variances[:n_signal].sum(), 0) / max(n_genes - n_signal, 1))
        noise_edge = noise * (1 + (n_genes / n_cells) ** 0.5) ** 2
        shuffled_variance = float(pca(rng.permuted(scaled, axis=0), 1, rng).variances[0])
        loadings = (axes / scale[:, None]).astype(scaled.dtype)
        return cls(loadings, means @ loadings, variances, noise, noise_edge, shuffled_variance)

    def __call__(self, genes: np.ndarray | sparse.csr_array) -> np.ndarray:
        """The scores of a block of cells."""
        return genes @ self.loadings - self.offset

    def features(self, scores: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """Points whose distances say how alike cells are, for a tissue with these coordinates.

        A tissue that is a curve has one axis, the strongest gradient. In any other, every component above
        the noise gets the same say; otherwise the axis along which most genes change would hide the rest,
        and be laid along the tissue's longest side whether it belongs there or not.
        """
        if is_curve(coordinates):
            return scores
        edge = max(self.noise_edge, 1e-4 * self.variances[0])
        variances = self.variances.clip(min=edge)
        trust = np.sqrt((1 - edge / variances).clip(min=1e-4))
        points = scores * np.sqrt(trust / variances)
        return (points / np.sqrt(squared_norms(points) + _LENGTH_FLOOR)[:, None]).astype(np.float32)

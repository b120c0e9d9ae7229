"""Gene programs: the leading principal components of the genes that are not markers.

A marker is counted a few times in a cell, while the program that it belongs to is counted thousands of
times. No marker enters the components, so a held-out marker never informs the others.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter

from ..._numerics.pca import pca

N_GENES = 1000  # the most variable; further ones add more noise than signal
FEWEST_GENES = 100  # below which programs are hardly less noisy than a marker
FEWEST_CELLS = 200  # five for each program
_N_PROGRAMS = 40  # about as many as single-cell analyses keep


def expected_variance(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The variance of a typical gene of each gene's mean."""
    order = np.lexsort((variances, means))
    trend = np.empty(len(means))
    trend[order] = median_filter(variances[order], min(301, len(means)), mode="nearest")
    return trend + 0.1 * variances.mean()  # keeps genes seen in a handful of cells from looking variable


@dataclass(frozen=True)
class Programs:
    """A linear map from genes, through their programs, to the part of each marker that these explain."""

    loadings: np.ndarray
    coefficients: np.ndarray
    intercept: np.ndarray

    @classmethod
    def fit(
        cls, genes: np.ndarray, gene_scale: np.ndarray, markers: np.ndarray, rng: np.random.Generator
    ) -> "Programs":
        """Learn the map on a sample of cells."""
        gene_means = genes.mean(axis=0)
        marker_means = markers.mean(axis=0)
        axes = pca(genes, _N_PROGRAMS, rng, column_scales=1 / gene_scale).vectors
        loadings = (axes / gene_scale[:, None]).astype(np.float32)
        scores = (genes - gene_means) @ loadings
        coefficients = np.linalg.lstsq(scores, markers - marker_means, rcond=1e-4)[0]
        return cls(loadings, coefficients, marker_means - gene_means @ loadings @ coefficients)

    def __call__(self, genes: np.ndarray | sparse.csr_array) -> np.ndarray:
        """Predict the markers of a block of cells."""
        return genes @ self.loadings @ self.coefficients + self.intercept

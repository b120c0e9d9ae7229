import numpy as np
import pytest
from scipy import sparse

from cytolabe._matrix.matrix import Matrix
from cytolabe._spatial.genes.patterned import patterned_genes
from cytolabe._spatial.tissue import Tissue


@pytest.mark.parametrize("stored_as", [np.asarray, sparse.csr_array])
def test_markers_form_patterns_and_are_detected_on_both_sides(stored_as, little_memory):
    rng = np.random.default_rng(0)
    coordinates = rng.random((3000, 2))
    gradient = np.repeat(2 * coordinates[:, :1], 10, axis=1)
    noisier_without_pattern = rng.permuted(2 * gradient, axis=0)
    rates = np.hstack([noisier_without_pattern, gradient, gradient / 200, gradient])
    values = np.log1p(rng.poisson(rates)).astype(np.float32)
    site_variances = values.var(axis=0)
    cell_variances = np.repeat([0.5, 0.3, 0.3, 0.001], 10)
    values[0] = np.nan
    tissue = Tissue(coordinates, np.zeros(3000, int), np.arange(3000) > 0)
    chosen = patterned_genes(cell_variances, site_variances, Matrix(stored_as(values)), tissue, 10)
    np.testing.assert_array_equal(chosen, np.arange(10, 20))

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore

from cytolabe._transport.scalers import QuantileMap, Standardizer


@given(st.integers(0, 999), st.integers(2, 30), st.integers(2, 30))
def test_quantiles_are_one_dimensional_transport(seed, n_cells, n_sites):
    rng = np.random.default_rng(seed)
    values = rng.poisson(1, n_cells)
    reference = rng.normal(size=n_sites)
    # Repeat both to a common length, pair them in sorted order, and average over ties.
    sources = np.sort(values).repeat(n_sites)
    targets = np.sort(reference).repeat(n_cells)
    expected = [targets[sources == value].mean() for value in values]
    np.testing.assert_allclose(
        QuantileMap.fit(values[:, None], reference[:, None])(values[:, None])[:, 0], expected, atol=1e-5
    )


def test_rare_genes_are_plain_z_scores():
    values = np.log1p(np.random.default_rng(0).poisson([0.002, 0.01, 0.1, 5], (2000, 4)))
    np.testing.assert_allclose(Standardizer.fit(values)(values), zscore(values), atol=1e-4)


def test_a_wild_value_does_not_set_the_scale():
    values = np.random.default_rng(0).normal(size=(200, 1))
    values[0] = 1e6
    np.testing.assert_allclose(Standardizer.fit(values)(values)[1:], zscore(values[1:]), atol=1e-5)

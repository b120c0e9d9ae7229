import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from cytolabe._numerics.kmeans import kmeans
from cytolabe._numerics.moments import column_moments
from cytolabe._numerics.neighbors import nearest
from cytolabe._numerics.pca import pca, signs_of


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [30, 1100])
def test_pca_equals_the_svd_of_the_weighted_matrix(n_columns, kind):
    rng = np.random.default_rng(0)
    matrix = rng.poisson(rng.gamma(1, size=(300, 3)) * [3, 2, 1] @ rng.gamma(0.3, size=(3, n_columns)))
    weights = rng.dirichlet(np.full(300, 5.0))
    scales = rng.uniform(0.5, 2, n_columns)
    _, singular, axes = np.linalg.svd((matrix - weights @ matrix) * scales * np.sqrt(weights)[:, None], False)
    found = pca(kind(matrix.astype(np.float32)), 3, rng, row_weights=weights, column_scales=scales)
    np.testing.assert_allclose(found.variances, singular[:3] ** 2, rtol=1e-4)
    np.testing.assert_allclose(found.vectors, axes[:3].T * signs_of(axes[:3].T), atol=1e-4)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_column_moments_are_weighted(kind):
    rng = np.random.default_rng(0)
    matrix = rng.poisson(0.5, (300, 7)).astype(np.float32)
    weights = rng.dirichlet(np.ones(300))
    means, variances = column_moments(kind(matrix), weights)
    np.testing.assert_allclose(means, np.average(matrix, axis=0, weights=weights))
    np.testing.assert_allclose(variances, np.cov(matrix.T, aweights=weights, ddof=0).diagonal())


@pytest.mark.parametrize("rounding", [-1e-7, 1e-7])
def test_rounding_does_not_choose_a_sign(rounding):
    vectors = np.array([[0.7 + rounding, -0.1], [-0.7, -0.9]])
    assert signs_of(vectors).tolist() == [1, -1]


@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([1, 3, 20]), st.integers(1, 12))
def test_nearest_equals_sorted_distances(seed, n_points, width, k):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_points, width))
    queries = rng.normal(size=(7, width))
    distances, indices = nearest(points, queries, k)
    np.testing.assert_array_equal(indices, np.argsort(cdist(queries, points))[:, :k])
    np.testing.assert_allclose(distances, np.sort(cdist(queries, points))[:, :k])


@given(st.integers(0, 999), st.integers(1, 60), st.integers(1, 12))
def test_kmeans_gives_each_point_its_nearest_centre(seed, n_points, k):
    rng = np.random.default_rng(seed)
    points = rng.integers(3, size=(n_points, 2)).astype(float)
    labels, centres = kmeans(points, k, rng)
    distances = cdist(points, centres)
    assert len(set(labels)) == len(centres) <= k
    np.testing.assert_allclose(distances[np.arange(n_points), labels], distances.min(axis=1), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_one_point_in_a_thousand_gets_a_centre_though_others_are_noisier(seed):
    rng = np.random.default_rng(seed)
    types = np.r_[np.full(8, 10), rng.integers(10, size=7992)]
    noise = np.where(types == 10, 0.08, rng.uniform(0.05, 0.3, 8000))
    points = np.eye(60)[types] + noise[:, None] * rng.normal(size=(8000, 60))
    labels = kmeans(points / np.linalg.norm(points, axis=1, keepdims=True), 32, rng).labels
    assert len(set(labels[:8])) == 1
    assert np.sum(labels == labels[0]) < 80

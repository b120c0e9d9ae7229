import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from cytolabe._fusion.learned.sensor.log_counts import log_counts, project_logs
from cytolabe._fusion.learned.sensor.observed import fingerprints
from cytolabe._fusion.learned.sensor.spectrum import population_variances
from cytolabe._fusion.learned.sensor.thinning import thin
from cytolabe._matrix.recognise import recognise
from cytolabe._numerics.pca import pca


@given(rate=st.floats(0.01, 150), factor=st.floats(0.05, 5))
def test_estimates_of_poisson_variance_and_slope_are_unbiased(rate, factor):
    counts = np.arange(400.0)
    value, variance, slope = (
        each.toarray()[0] for each in log_counts(sparse.csr_array([counts]), np.r_[factor])
    )
    chance = stats.poisson.pmf(counts, rate)
    assert_allclose(value, np.log1p(factor * counts), rtol=1e-6)
    assert chance @ variance == pytest.approx(chance @ (value - chance @ value) ** 2, rel=0.06)
    assert chance @ slope == pytest.approx(chance @ (value * (counts - rate)), rel=0.01)


@pytest.mark.parametrize("name", ["rna", "adt"])
def test_log_normalised_counts_are_recovered(name, counts):
    logged = np.log1p(counts[name] / counts[name].sum(axis=1, keepdims=True) * 1e4)
    assert_array_equal(recognise(logged).counts(logged).toarray(), counts[name])
    assert not recognise(logged * np.linspace(1, 2, logged.shape[1], dtype=np.float32)).is_exact


@given(width=st.integers(1, 60), lowest=st.floats(0, 20), span=st.floats(0.5, 10))
def test_other_numbers_are_not_taken_for_logged_counts(width, lowest, span):
    assert not recognise(np.random.default_rng(0).uniform(lowest, lowest + span, (200, width))).is_exact


@given(
    count=st.sampled_from([1, 5, 9, 70, 500, 5000, 10**6]), fraction=st.sampled_from([0.003, 0.1, 0.5, 0.93])
)
def test_thinning_is_binomial(count, fraction):
    counts = sparse.csr_array(np.full((2, 5000), count, np.float32))
    thinned = thin(counts, np.array([fraction, 1]), np.random.default_rng(count))
    kept, whole = thinned.toarray()
    assert thinned.data.all()
    assert_array_equal(whole, count)
    levels = np.unique(kept)
    observed = np.searchsorted(np.sort(kept), levels, side="right") / len(kept)
    assert_allclose(observed, stats.binom.cdf(levels, count, fraction), atol=0.03)


def test_projecting_in_one_pass_is_the_product_of_the_logs(counts):
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(counts["adt"])
    factors = rng.uniform(0.1, 3, 600)
    features = np.arange(1, 20, 2)
    weights = rng.normal(size=(10, 3)).astype(np.float32)
    sums, noise = project_logs(matrix, factors, features, weights, np.arange(10.0))
    assert_allclose(sums, np.log1p(counts["adt"] * factors[:, None])[:, features] @ weights, atol=1e-4)
    assert_allclose(noise, log_counts(matrix, factors).variance[:, features] @ np.arange(10.0), rtol=1e-5)


def test_fingerprints_tell_rows_apart_and_ignore_storage(counts):
    found = fingerprints(counts["adt"])
    assert len(set(found)) == len(found)
    assert_array_equal(fingerprints(sparse.csr_array(counts["adt"])), found)


def test_only_planted_components_are_kept_and_their_variances_corrected():
    rng = np.random.default_rng(0)
    planted = np.array([30.0, 8.0, 4.0])
    values = rng.normal(size=(1500, 1500)) * np.sqrt(np.r_[planted, np.ones(1497)])
    found = pca(values.astype(np.float32), 10, rng)
    assert_allclose(found.variances[:3], np.linalg.eigvalsh(np.cov(values.T))[:-4:-1], rtol=0.02)
    assert_allclose(population_variances(found.variances, np.ones(1500), 1500), planted, rtol=0.1)

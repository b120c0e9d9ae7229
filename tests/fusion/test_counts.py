import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from cytolabe._fusion.learned.sensor.embedding import fingerprints
from cytolabe._fusion.learned.sensor.log_counts import log_counts
from cytolabe._fusion.learned.sensor.spectrum import population_variances
from cytolabe._matrix.unlog import recover_counts
from cytolabe._numerics.pca import principal_components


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
    assert_array_equal(recover_counts(logged).toarray(), counts[name])
    assert recover_counts(logged * np.linspace(1, 2, logged.shape[1], dtype=np.float32)) is None


@given(width=st.integers(1, 60), lowest=st.floats(0, 20), span=st.floats(0.5, 10))
def test_other_numbers_are_not_taken_for_logged_counts(width, lowest, span):
    assert recover_counts(np.random.default_rng(0).uniform(lowest, lowest + span, (200, width))) is None


def test_fingerprints_tell_rows_apart_and_ignore_storage(counts):
    found = fingerprints(counts["adt"])
    assert len(set(found)) == len(found)
    assert_array_equal(fingerprints(sparse.csr_array(counts["adt"])), found)


def test_only_planted_components_are_kept_and_their_variances_corrected():
    rng, planted = np.random.default_rng(0), np.array([30.0, 8.0, 4.0])
    values = rng.normal(size=(1500, 1500)) * np.sqrt(np.r_[planted, np.ones(1497)])
    found = principal_components(values.astype(np.float32), np.full(1500, 1 / 1500), np.ones(1500), 10, rng)
    assert_allclose(found.variances[:3], np.linalg.eigvalsh(np.cov(values.T))[:-4:-1], rtol=0.02)
    assert_allclose(population_variances(found.variances, np.ones(1500), 1500), planted, rtol=0.1)

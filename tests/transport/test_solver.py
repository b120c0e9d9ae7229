import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from scipy.stats import zscore

import cytolabe as cyl
from cytolabe._transport.backends.simd import exponentiate, normalised_column_sums
from cytolabe._transport.solver import solve

# POT's own docstrings hold invalid escapes, which Python reports when it first compiles them.
pytestmark = pytest.mark.filterwarnings("ignore:.*invalid escape sequence")


def line(*points):
    return np.array(points, np.float32)[:, None]


def plan_of(cells, sites, temperature=0.1, **options):
    solution = solve(np.asarray(cells, np.float32), np.asarray(sites, np.float32), temperature, **options)
    assert solution.converged
    return solution.plan.rows()


def pot_plan(cells, sites, temperature, density=None):
    import ot

    density = np.ones(len(sites)) if density is None else density
    cost = cdist(cells, sites, "sqeuclidean")
    shares = np.full(len(cells), 1 / len(cells)), density / density.sum()
    return len(cells) * ot.sinkhorn(
        *shares, cost, temperature, "sinkhorn_log", stopThr=1e-9, numItermax=100_000
    )


def clouds(seed, n_cells, n_sites, width):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(count, width)).astype(np.float32) / width**0.5 for count in (n_cells, n_sites))


def test_two_points_have_the_closed_form():
    np.testing.assert_allclose(plan_of(line(0, 1), line(0, 1), 1).diagonal(), 0.7310586, atol=1e-6)


@pytest.mark.parametrize("sites", [(10, 11, 12, 13, 14), (0, 1, 2, 3, 1000)])
def test_distant_sites_keep_their_order(sites):
    np.testing.assert_allclose(plan_of(line(0, 1, 2, 3, 4), line(*sites)), np.eye(5), atol=1e-3)


@pytest.mark.parametrize(("counts", "majority"), [((51, 49), 50 / 51), ((9, 1), 5 / 9)])
def test_the_larger_cluster_spills_over(counts, majority):
    plan = plan_of(np.repeat(np.eye(2), counts, axis=0), np.eye(2))
    np.testing.assert_allclose(plan[[0, -1]], [[majority, 1 - majority], [0, 1]], atol=2e-4)


def test_cold_fly_equals_float64(fly):
    cells = np.log1p(fly[0][:150, fly[1].var_names].X.toarray())
    cells, sites = (np.nan_to_num(zscore(side[:, cells.std(axis=0) > 0])) for side in (cells, fly[1].X[:200]))
    cells, sites = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (cells, sites))
    np.testing.assert_allclose(plan_of(cells, sites, 0.01), pot_plan(cells, sites, 0.01), atol=1e-3)


def test_very_cold_is_the_assignment():
    cells, sites = clouds(0, 40, 40, 6)
    assignment = linear_sum_assignment(cdist(cells, sites, "sqeuclidean"))[1]
    np.testing.assert_allclose(plan_of(cells, sites, 1e-5), np.eye(40)[assignment], atol=1e-2)


def test_very_warm_is_uniform():
    np.testing.assert_allclose(plan_of(*clouds(0, 30, 20, 6), 1e7), 1 / 20, rtol=1e-5)


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 40), st.integers(1, 8), st.floats(0.1, 5))
def test_equals_pot(seed, n_cells, n_sites, width, temperature):
    cells, sites = clouds(seed, n_cells, n_sites, width)
    density = np.random.default_rng(seed).uniform(0.2, 5, n_sites)
    plan = plan_of(cells, sites, temperature, density=density, tolerance=1e-5)
    np.testing.assert_allclose(plan, pot_plan(cells, sites, temperature, density), atol=1e-3)


@given(st.integers(0, 999), st.sampled_from([0.05, 0.5, 0.9]))
def test_relaxed_equals_pot(seed, relax):
    import ot

    cells, sites = clouds(seed, 30, 20, 4)
    shares = (np.full(30, 1 / 30), np.full(20, 1 / 20))
    penalties = (np.inf, 0.3 * (1 - relax) / relax)
    cost = cdist(cells, sites, "sqeuclidean")
    expected = 30 * ot.sinkhorn_unbalanced(*shares, cost, 0.3, penalties, stopThr=1e-12, numItermax=10_000)
    np.testing.assert_allclose(plan_of(cells, sites, 0.3, relax=relax, tolerance=1e-5), expected, atol=1e-4)


@given(st.integers(0, 999), st.sampled_from([0, 0.5]), st.sampled_from([0.2, 0.8]))
def test_relaxed_cells_equal_pot(seed, relax, relax_cells):
    import ot

    cells, sites = clouds(seed, 30, 20, 4)
    shares = np.full(30, 1 / 30), np.full(20, 1 / 20)
    penalties = [0.3 * (1 - each) / each if each else np.inf for each in (relax_cells, relax)]
    cost = cdist(cells, sites, "sqeuclidean")
    expected = ot.sinkhorn_unbalanced(*shares, cost, 0.3, penalties, stopThr=1e-12, numItermax=10_000)
    plan = solve(cells, sites, 0.3, relax=relax, relax_cells=relax_cells, tolerance=1e-5).plan
    np.testing.assert_allclose(
        plan.rows() * plan.cell_mass[:, None], 30 * expected / expected.sum(), atol=2e-4
    )


def test_fully_relaxed_is_a_softmax_with_the_density_as_prior():
    cells, sites = clouds(0, 30, 20, 4)
    density = np.arange(1.0, 21)
    expected = softmax(np.log(density) - cdist(cells, sites, "sqeuclidean") / 0.1, axis=1)
    np.testing.assert_allclose(plan_of(cells, sites, density=density, relax=1), expected, atol=1e-5)


@given(st.integers(0, 999), st.sampled_from([0.1, 0.01]), st.sampled_from([0, 0.01, 0.5]))
def test_reported_error_is_true_with_outliers_and_uneven_density(seed, temperature, relax):
    cells, sites = clouds(seed, 60, 50, 3)
    cells[0] *= 30
    sites[0] *= 30
    density = np.random.default_rng(seed).lognormal(0, 2, 50)
    solution = solve(cells, sites, temperature, density=density, relax=relax)
    plan = solution.plan
    shares = softmax(plan.cell_factors.astype(float) @ plan.site_factors.T + plan.potential, axis=1).mean(
        axis=0
    )
    assert solution.converged
    assert np.abs(shares - solution.site_shares).sum() < 3e-5


@pytest.mark.parametrize("memory", [5_000, 150_000])
def test_blocked_equals_dense(monkeypatch, memory):
    cells, sites = clouds(0, 301, 203, 10)
    dense = plan_of(cells, sites, 0.05, tolerance=1e-6)
    monkeypatch.setattr(cyl.settings, "memory", memory)
    np.testing.assert_allclose(plan_of(cells, sites, 0.05, tolerance=1e-6), dense, atol=2e-5)


def test_column_sums_do_not_drift_over_many_rows():
    block = np.tile(np.float32([0.1, 0.7, 0.2]), (300_001, 1))
    sums, _ = normalised_column_sums(block, np.ones(3, np.float32), np.ones(len(block)))
    np.testing.assert_allclose(sums / len(block), [0.1, 0.7, 0.2], rtol=3e-6)


def test_exponential_has_float32_precision():
    logits = np.linspace(-55, 3, 10_001, dtype=np.float32)[None]
    block = logits.copy()
    peaks, sums = exponentiate(block, np.zeros(10_001, np.float32))
    np.testing.assert_allclose(block, np.exp((logits - np.float32(3)).astype(float)), rtol=2e-6)
    assert peaks + np.log(sums) == pytest.approx(logsumexp(logits.astype(float)), abs=1e-5)

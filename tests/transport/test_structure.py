import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from cytolabe._numerics.sampling import even_sample
from cytolabe._runtime.threads import all_cores
from cytolabe._spatial.reconstruction import distances
from cytolabe._spatial.reconstruction.alignment import align
from cytolabe._spatial.reconstruction.distances import Geodesics, cell_factors, is_curve, unit_variance
from cytolabe._spatial.tissue import Tissue
from cytolabe._transport import gromov
from cytolabe._transport.backends.kernel import Kernel
from cytolabe._transport.gromov import GromovProblem, Side
from cytolabe._transport.solver import solve


def spiral(along):
    return (1 + 3 * along)[:, None] * np.column_stack([np.cos(10 * along), np.sin(10 * along)])


def centred(matrix):
    matrix = matrix - matrix.mean(axis=0)
    return matrix - matrix.mean(axis=1, keepdims=True)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")  # in POT's docstrings
@settings(max_examples=8)
@given(st.integers(0, 1000), st.floats(0.3, 1))
def test_a_step_is_a_dense_fused_gromov_wasserstein_step(seed, share):
    import ot

    rng = np.random.default_rng(seed)
    cells, sites = (
        Side(unit_variance(rng.normal(size=(n, rank))), unit_variance(rng.normal(size=(n, 2))))
        for n, rank in ((40, 5), (25, 3))
    )
    u = cells.factors.astype(float)
    v = sites.factors.astype(float)
    p = ot.unif(40)
    q = ot.unif(25)
    before = ot.emd(p, q, rng.random((40, 25)))
    with all_cores() as threads, pytest.MonkeyPatch.context() as patch:
        patch.setattr(gromov, "_STEP_TOLERANCE", 1e-5)
        problem = GromovProblem(cells, sites, q, share, temperature=0.3, most_steps=1)
        layout = problem.ascend(Kernel(threads), v.T @ before.T @ u)

    gradient = ot.gromov.gwggrad(*ot.gromov.init_matrix(u @ u.T, v @ v.T, p, q), before)
    size = np.sqrt(((v @ v.T @ before.T @ u) ** 2).sum() / 25)
    cost = share * gradient / (2 * size) + (1 - share) * cdist(cells.markers, sites.markers, "sqeuclidean")
    after = ot.sinkhorn(p, q, cost, 0.3, method="sinkhorn_log")
    np.testing.assert_allclose(layout.link, v.T @ after.T @ u, atol=1e-4)
    overlap = np.vdot(u @ u.T, after @ v @ v.T @ after.T)
    assert layout.fit**2 == pytest.approx(
        overlap / (np.linalg.norm(u @ u.T) / 40 * np.linalg.norm(v @ v.T) / 25), rel=1e-3
    )


def test_site_factors_give_the_closeness_along_a_line():
    positions = np.sort(np.random.default_rng(0).random((30, 1)), axis=0)
    distances = cdist(positions, positions)
    expected = centred(np.exp(-distances / np.median(distances[distances > 0]) / 0.5))
    factors = Geodesics.fit(positions).factors(0.5)
    np.testing.assert_allclose(factors @ factors.T, expected / expected.diagonal().mean(), atol=2e-3)


def test_site_factors_follow_a_bent_tissue():
    along = np.linspace(0, 1, 400)
    assert abs(spearmanr(Geodesics.fit(spiral(along)).factors(4)[:, 0], along).statistic) > 0.99


@pytest.mark.parametrize("most_in_graph", [4096, 400])
def test_cell_factors_unroll_a_curved_gradient(most_in_graph, monkeypatch):
    monkeypatch.setattr(distances, "_N_GRAPH_CELLS", most_in_graph)
    along = np.linspace(0, 1, 800)
    factors = cell_factors(spiral(along), np.random.default_rng(0))
    assert abs(spearmanr(factors[:, 0], along).statistic) > 0.9


def test_curves_are_told_from_sheets():
    sheet = np.indices((20, 6)).reshape(2, -1).T.astype(float)
    assert is_curve(spiral(np.linspace(0, 1, 200)))
    assert is_curve(np.arange(7.0)[:, None] * [1, 2, 0])
    assert not is_curve(sheet)


@given(st.integers(1, 200), st.integers(1, 200))
def test_an_even_sample_has_no_repeats(n_sites, most):
    chosen = even_sample(np.random.default_rng(0).random((n_sites, 2)), most)
    assert len(set(chosen)) == len(chosen) == min(n_sites, most)


def test_the_markers_units_scale_the_points_and_leave_the_plan():
    rng = np.random.default_rng(0)
    along = rng.random((120, 1)).astype(np.float32)
    positions = np.linspace(0, 1, 9, dtype=np.float32)[:, None]
    features = np.cos(along * [3, 6])
    tissue = Tissue.even(positions.astype(float))

    def plan(unit):
        markers = (along - 0.5) * unit, (positions - 0.5) * unit
        alignment = align(*markers, features, tissue, np.random.default_rng(0), share=0.5, n_starts=3)
        return solve(*alignment.points(0.5), 0.01 * unit**2).plan.rows()

    np.testing.assert_allclose(plan(1), plan(64), atol=1e-3)
    assert spearmanr(plan(1) @ positions, along).statistic > 0.99

"""One contract for every backend: each operation of a plan gives what SciPy gives on the dense matrix."""

from dataclasses import dataclass, replace
from functools import reduce

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from scipy.stats import entropy

import cytolabe as cyl
from cytolabe._runtime.threads import all_cores, split
from cytolabe._transport.backends import sampled
from cytolabe._transport.backends.dask import ClusterKernel
from cytolabe._transport.backends.exact import EXACT
from cytolabe._transport.backends.kernel import Kernel
from cytolabe._transport.backends.sampled import Effort, Sampled
from cytolabe._transport.backends.sampled_kernel import SampledKernel
from cytolabe._transport.operations import Regions
from cytolabe._transport.plan import Plan

N_CELLS = 1500
N_SITES = 1300


@dataclass(frozen=True)
class Case:
    """A plan on a backend, the solver's pass that goes with it, and how far they may be off on average."""

    plan: Plan
    kernel: object
    tolerance: float

    def agrees(self, found, expected, scale=None):
        scale = np.abs(expected).mean() if scale is None else scale
        errors = np.abs(found - expected) / scale
        return found.shape == expected.shape and errors.mean() < self.tolerance > errors.max() / 30


def clustered(rng, count, types):
    points = types[rng.integers(len(types), size=count)] + 0.5 * rng.normal(size=(count, types.shape[1]))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="module")
def plan():
    rng = np.random.default_rng(0)
    types = rng.normal(size=(6, 12))
    potential = 40 + rng.normal(size=N_SITES) / 2
    potential[::7] = -np.inf
    mass = rng.uniform(0.5, 1.5, N_CELLS)
    return Plan(
        clustered(rng, N_CELLS, types), 6 * clustered(rng, N_SITES, types), potential, mass / mass.mean()
    )


@pytest.fixture(scope="module")
def logits(plan):
    return plan.cell_factors.astype(float) @ plan.site_factors.T + plan.potential


@pytest.fixture(scope="module")
def dense(logits):
    return softmax(logits, axis=1)


@pytest.fixture(params=["exact", "in blocks", "stored kernel", "dask", "sampled", "sampled on dask", "cuda"])
def case(request, plan, monkeypatch):
    name = request.param
    monkeypatch.setattr(cyl.settings, "n_jobs", 2)
    if name == "in blocks":
        monkeypatch.setattr(cyl.settings, "memory", 2_000_000)
    with all_cores() as threads, dask.config.set(scheduler="synchronous"):
        kernel = Kernel(threads)
        backend = kernel if name == "stored kernel" else EXACT
        if name == "cuda":
            pytest.importorskip("cupy", reason="needs CuPy and an NVIDIA GPU")
            from cytolabe._transport.backends.cuda import CudaKernel

            kernel = CudaKernel()
        if "dask" in name:
            blocks = [(rows, dask.delayed(plan.cell_factors[rows])) for rows in split(N_CELLS, 400)]
            kernel = backend = ClusterKernel(blocks, has_masses=True)
            plan = replace(plan, cell_factors=kernel.gather())
        if "sampled" in name:
            monkeypatch.setattr(sampled, "PARTNERS", 320)
            backend = Sampled(kernel, kernel.map_tiles) if "dask" in name else Sampled()
            kernel = SampledKernel(backend, plan.cell_factors, plan.site_factors, Effort.full())
        kernel.load(plan.cell_factors, plan.site_factors)
        yield Case(plan.on(backend), kernel, 0.03 if "sampled" in name else 1e-5)


def test_logsumexp_and_its_stated_error(case, logits):
    errors = np.abs(case.plan.logsumexp() - logsumexp(logits, axis=1))
    assert case.agrees(errors, np.zeros(N_CELLS), scale=1)
    assert case.plan.sampling_error() == pytest.approx(errors.mean(), rel=0.4, abs=1e-5)
    assert (case.plan.sampling_error() > 0) == isinstance(case.plan.backend, Sampled)


def test_the_solvers_pass(case, logits, dense):
    is_open = np.isfinite(case.plan.potential)
    plan = case.plan.onto(is_open)
    kernel = case.kernel
    if isinstance(kernel, SampledKernel):
        kernel = SampledKernel(plan.backend, plan.cell_factors, plan.site_factors, kernel.effort)
    kernel.load(plan.cell_factors, plan.site_factors)
    shares, log_normalisers = kernel.sweep(plan.potential, plan.masses)
    assert case.agrees(shares, (plan.masses @ dense / N_CELLS)[is_open])
    assert case.agrees(log_normalisers, logsumexp(logits, axis=1), scale=1)


@pytest.mark.parametrize("kind", [np.float32, np.float64, sparse.csr_array])
def test_apply(case, dense, kind):
    values = np.maximum(case.plan.site_factors - 1, 0) + (kind is not sparse.csr_array)
    found = case.plan.apply(kind(values))
    assert case.agrees(found, dense @ values, scale=values.max() / 4)
    assert found.dtype == (np.float64 if kind is np.float64 else np.float32)


def streamed(values):
    def stream(function, merge, *per_cell):
        parts = [function(values[rows], *(x[rows] for x in per_cell)) for rows in split(N_CELLS, 600)]
        return reduce(merge, parts)

    return stream


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, lambda x: streamed(sparse.csr_array(x))])
def test_apply_transposed(case, dense, kind):
    plan = case.plan
    is_open = np.isfinite(plan.potential)
    if isinstance(plan.backend, Kernel):  # the solver's sites are all open
        plan = plan.onto(is_open)
        plan.backend.load(plan.cell_factors, plan.site_factors)
    values = np.maximum(plan.cell_factors - np.float32(0.25), 0)
    flows = (plan.masses[:, None] * dense)[:, is_open]
    means, mass = plan.apply_transposed(kind(values))
    at = np.isfinite(plan.potential)
    assert case.agrees(means[at], flows.T @ values / flows.sum(axis=0)[:, None], scale=values.max() / 4)
    assert case.agrees(mass[at], flows.sum(axis=0))
    assert np.isfinite(means).all()
    assert not mass[~at].any()


def test_row_stats(case, logits, dense):
    is_open = np.isfinite(case.plan.potential)
    coordinates = 1e4 + case.plan.site_factors[:, :2].astype(float)
    slides = (coordinates[:, 0] > 1e4).astype(int)
    members = [np.flatnonzero(is_open & (slides == slide)) for slide in (0, 1)]
    starts = np.uint32([0, len(members[0]), is_open.sum()])
    regions = Regions(np.uint32(np.concatenate(members)), starts, np.eye(2, dtype="f4"), coordinates, slides)
    stats = case.plan.row_stats(regions=regions)
    assert case.agrees(stats.entropy, entropy(dense, base=2, axis=1), scale=2)
    assert case.agrees(stats.peak, logits.max(axis=1), scale=2)
    scores = [dense[:, own].max(axis=1) * dense[:, own].sum(axis=1) ** 4 for own in members]
    on_slide = slides == np.argmax(scores, axis=0)[:, None]
    assert np.mean(stats.site != (dense * on_slide).argmax(axis=1)) < 5 * case.tolerance
    weights = dense * (slides == slides[stats.site, None])
    squared = cdist(coordinates[stats.site], coordinates, "sqeuclidean")
    assert case.agrees(stats.spread, np.sqrt(np.average(squared, axis=1, weights=weights)))


def test_single_entries_are_exact_on_every_backend(case, dense):
    out = np.empty(dense.shape, np.float32)
    case.plan.row_stats(out=out)
    np.testing.assert_allclose(out, dense, atol=1e-6)
    np.testing.assert_allclose(case.plan.rows(), dense, atol=1e-6)
    for k in (3, 40):
        top = case.plan.top_k(k)
        np.testing.assert_allclose(np.sort(top.data.reshape(-1, k)), np.sort(dense)[:, -k:], atol=1e-6)
        np.testing.assert_allclose(top.data, dense[top.nonzero()], atol=1e-6)
    expected = dense >= np.minimum(0.02, dense.max(axis=1, keepdims=True))
    assert ((case.plan.above(0.02).toarray() != expected) <= (np.abs(dense - 0.02) < 1e-6)).all()
    assert (case.plan.above(0).toarray() == np.isfinite(case.plan.potential)).all()


@pytest.mark.parametrize("drift", [1, 100])
def test_rows_from_the_kernel_that_a_solve_left(plan, drift):
    plan = plan.onto(np.isfinite(plan.potential))
    peak_bias = drift * np.cos(np.arange(plan.shape[1]))
    with all_cores() as threads:
        kernel = Kernel(threads)
        kernel.load(plan.cell_factors, plan.site_factors)
        kernel.sweep(plan.potential + np.sin(np.arange(plan.shape[1])), plan.masses)
    out = np.empty(plan.shape, np.float32)
    stats = plan.on(kernel.as_backend()).row_stats(peak_bias=peak_bias, out=out)
    products = plan.cell_factors.astype(float) @ plan.site_factors.T
    expected = softmax(products + plan.potential, axis=1)
    assert kernel.as_backend() is not EXACT
    np.testing.assert_allclose(out, expected, rtol=1e-4)
    np.testing.assert_allclose(stats.entropy, entropy(expected, base=2, axis=1), atol=1e-5)
    np.testing.assert_allclose(stats.peak, (products + peak_bias).max(axis=1), atol=1e-4)


@given(st.integers(0, 999), st.integers(1, 150), st.integers(1, 150), st.integers(0, 140), st.booleans())
def test_sparse_values_of_any_shape_equal_dense_ones(seed, n_cells, n_sites, n_values, is_cold):
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(n_cells, 3)).astype(np.float32)
    sites = rng.normal(size=(n_sites, 3)).astype(np.float32) * (1000 if is_cold else 1)
    values = (rng.random((n_cells, n_values)) < 0.1) * rng.random(n_values, np.float32)
    logits = cells.astype(float) @ sites.T
    expected = softmax(logits - logsumexp(logits, axis=1, keepdims=True), axis=0).T @ values
    means = Plan(cells, sites, np.zeros(n_sites)).apply_transposed(sparse.csr_array(values)).means
    np.testing.assert_allclose(means, expected, atol=1e-5)

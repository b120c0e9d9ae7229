import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import cytolabe as cyl
from cytolabe._transport.solver import solve

pytest.importorskip("cupy", reason="needs CuPy and an NVIDIA GPU")


def cloud(rng, count, width):
    points = rng.normal(size=(count, width)) + rng.normal(size=(5, width))[rng.integers(5, size=count)]
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize(("is_rough", "tolerance"), [(False, 3e-5), (True, 3e-2)])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 700, 2), (129, 257, 17), (5000, 31, 84), (2500, 3000, 250), (300, 300, 1000)]
)
def test_pass_equals_float64(shape, is_rough, tolerance):
    from cytolabe._transport.backends.cuda import CudaKernel

    rng = np.random.default_rng(0)
    cells = cloud(rng, shape[0], shape[2])
    sites = 20 * cloud(rng, shape[1], shape[2])
    potential = 3 * rng.normal(size=shape[1]) + 100
    kernel = CudaKernel()
    kernel.is_rough = is_rough
    kernel.load(cells, sites)
    mass = rng.dirichlet(np.ones(shape[0])) * shape[0]
    shares, log_normalisers = kernel.sweep(potential, mass)
    logits = cells.astype(float) @ sites.T + potential
    np.testing.assert_allclose(shares, mass @ softmax(logits, axis=1) / shape[0], rtol=tolerance)
    np.testing.assert_allclose(log_normalisers, logsumexp(logits, axis=1), atol=2 * tolerance)
    np.testing.assert_array_equal(kernel.sweep(potential, mass)[0], shares)


@pytest.mark.parametrize("relax", [0, 0.5, 1])
@pytest.mark.parametrize("temperature", [0.2, 0.01, 0.001])
def test_solve_equals_cpu(temperature, relax):
    rng = np.random.default_rng(1)
    cells = cloud(rng, 900, 40)
    sites = cloud(rng, 600, 40)
    density = rng.integers(3, size=600).astype(float)
    cpu, gpu = (
        solve(cells, sites, temperature, density=density, relax=relax, device=device)
        for device in ("cpu", "cuda")
    )
    assert gpu.converged
    plan = gpu.plan.rows()
    assert np.abs(plan - cpu.plan.rows()).sum(axis=1).mean() < 1e-3
    assert np.abs(plan.mean(axis=0) - gpu.site_shares).sum() < 3e-5
    assert not plan[:, density == 0].any()


def test_relaxed_cells_equal_cpu():
    rng = np.random.default_rng(2)
    cells = cloud(rng, 900, 40)
    sites = cloud(rng, 600, 40)
    cpu, gpu = (solve(cells, sites, 0.1, relax_cells=0.5, device=device).plan for device in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.cell_mass, cpu.cell_mass, rtol=2e-3)


def test_public_call_equals_cpu():
    adata, atlas = cyl.datasets.simulated_embryo(500, n_sites=700)
    cpu, gpu = (
        cyl.tl.map_to_atlas(adata, atlas, relax=0, device=device, copy=True) for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu.obsm["atlas_plan"], cpu.obsm["atlas_plan"], atol=5e-4)
    assert gpu.uns["atlas"]["temperature"] == cpu.uns["atlas"]["temperature"]

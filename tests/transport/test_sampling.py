"""Large plans, shrunk: with few partners, 2,000 points are sampled as 30,000 would be."""

import dask
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import softmax

import cytolabe as cyl
from cytolabe._runtime.threads import split
from cytolabe._transport import assignment
from cytolabe._transport.backends import sampled, tiles
from cytolabe._transport.backends.dask import ClusterKernel
from cytolabe._transport.plan import Plan
from cytolabe._transport.solver import solve

TEMPERATURE = 0.25
ONE_RARE_IN = 400


@pytest.fixture(autouse=True)
def _few_partners(monkeypatch):
    monkeypatch.setattr(sampled, "PARTNERS", 184)
    monkeypatch.setattr(tiles, "_ROWS_PER_CLUSTER", 64)


def tissue(count, seed):
    """Unit rows of eight common types, after a few of a type that is like no other."""
    rng = np.random.default_rng(seed)
    types = np.where(np.arange(count) < count // ONE_RARE_IN, 8, rng.integers(8, size=count))
    points = np.eye(24)[types] + 0.12 * rng.normal(size=(count, 24))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


CELLS = tissue(2400, 0)
SITES = tissue(2000, 1)


def dense(plan):
    return softmax(plan.cell_factors.astype(float) @ plan.site_factors.T + plan.potential, axis=1)


def test_the_marginal_is_held_as_closely_as_stated():
    density = np.arange(len(SITES)) % 4.0
    solution = solve(CELLS, SITES, TEMPERATURE, density=density)
    shares = dense(solution.plan).mean(axis=0)
    error = np.abs(shares - density / density.sum()).sum()
    assert solution.converged
    assert 0 < solution.plan.sampling_error() <= 0.03
    assert 1e-3 < error < 0.05
    assert solution.marginal_error == pytest.approx(error, rel=0.4)
    assert not shares[density == 0].any()


@pytest.mark.parametrize("options", [{"relax": 0.5}, {"relax": 1}, {"relax_cells": 0.3}])
def test_relaxed_marginals_give_the_exact_plan(options):
    plan = solve(CELLS, SITES, TEMPERATURE, **options).plan
    exact = solve(CELLS, SITES, TEMPERATURE, tolerance=1e-4, **options).plan
    assert np.abs(dense(plan) - dense(exact)).sum(axis=1).mean() < 0.04
    assert np.abs(plan.masses - exact.masses).mean() < 0.02


def test_a_given_tolerance_is_met_over_all_pairs():
    solution = solve(CELLS, SITES, TEMPERATURE, tolerance=1e-4)
    assert np.abs(dense(solution.plan).mean(axis=0) - 1 / len(SITES)).sum() < 1.1e-4
    assert solution.plan.sampling_error() == 0


def test_a_plan_too_sharp_to_sample_is_exact():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(1400, 60)).astype(np.float32)
    solution = solve(cells, cells[::-1].copy(), 8.0)
    assert solution.plan.sampling_error() == 0
    assert np.abs(dense(solution.plan).mean(axis=0) - 1 / 1400).sum() < 1.1e-4


def test_a_rare_type_keeps_its_place():
    rare_cells = np.arange(len(CELLS)) < len(CELLS) // ONE_RARE_IN
    rare_sites = np.arange(len(SITES)) < len(SITES) // ONE_RARE_IN
    plan = solve(CELLS, SITES, TEMPERATURE).plan
    exact = dense(solve(CELLS, SITES, TEMPERATURE, tolerance=1e-4).plan)[:, rare_sites]
    means, mass = plan.apply_transposed(rare_cells[:, None])
    np.testing.assert_allclose(plan.apply(rare_sites)[rare_cells], exact[rare_cells].sum(axis=1), atol=0.05)
    assert means[rare_sites].mean() == pytest.approx(exact[rare_cells].sum() / exact.sum(), abs=0.04)
    assert mass[rare_sites].mean() == pytest.approx(len(CELLS) / len(SITES), rel=0.05)


def test_the_lots_have_nothing_to_do_with_how_the_types_were_simulated():
    drawn = tiles.draw_tiles(tiles.cluster_rows(SITES), 40 * SITES, CELLS, np.zeros(len(CELLS), "f4"), 0.03)
    assert min(len(tile.columns) for tile in drawn) > 0.015 * len(CELLS)


def test_the_pairs_grow_linearly():
    pairs = []

    def counted(function, drawn, *rest):
        pairs.append(sum(len(tile.rows) * len(tile.columns) for tile in drawn))
        return sampled.on_threads(function, drawn, *rest)

    for count in (8000, 80_000):
        backend = sampled.Sampled(map_tiles=counted)
        Plan(tissue(count, 0), 5 * tissue(count, 1), np.zeros(count), backend=backend).logsumexp()
    assert 9 < pairs[1] / pairs[0] < 15


def test_threads_and_dask_give_the_same_plan(monkeypatch):
    monkeypatch.setattr(cyl.settings, "n_jobs", 1)
    alone = solve(CELLS, SITES, TEMPERATURE).plan
    monkeypatch.setattr(cyl.settings, "n_jobs", 3)
    threaded = solve(CELLS, SITES, TEMPERATURE).plan
    with dask.config.set(scheduler="synchronous"):
        blocks = [(rows, dask.delayed(CELLS[rows])) for rows in split(len(CELLS), 500)]
        kernel = ClusterKernel(blocks, has_masses=False)
        on_dask = solve(kernel.gather(), SITES, TEMPERATURE, kernel=kernel).plan
        for plan in (threaded, on_dask):
            np.testing.assert_allclose(plan.potential, alone.potential, atol=1e-3)
            np.testing.assert_allclose(plan.row_stats().entropy, alone.row_stats().entropy, atol=1e-3)


@pytest.mark.parametrize(("n_cells", "excess"), [(1000, 0.08), (700, 0.2), (1400, 0.2)])
def test_a_sampled_assignment_costs_little_more_than_the_best(n_cells, excess, monkeypatch):
    monkeypatch.setattr(assignment, "_LARGEST_EXACT", 300**2)
    monkeypatch.setattr(assignment, "_TRADING_CELLS", 128)
    costs = cdist(CELLS[:n_cells], SITES[:1000], "sqeuclidean")
    site_of = assignment.assign(CELLS[:n_cells], SITES[:1000], np.ones(1000, int))
    placed = np.flatnonzero(site_of >= 0)
    assert len(set(site_of[placed])) == len(placed) == min(n_cells, 1000)
    assert costs[placed, site_of[placed]].sum() < (1 + excess) * costs[linear_sum_assignment(costs)].sum()

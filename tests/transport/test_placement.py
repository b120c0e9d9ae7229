import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import entropy, pearsonr

from cytolabe._spatial.cells.placed import in_sample_r
from cytolabe._spatial.cells.placement import place
from cytolabe._spatial.tissue import Tissue
from cytolabe._transport.plan import Plan
from cytolabe._transport.solver import solve


def placed(plan, temperature, coordinates):
    density = np.isfinite(plan.potential).astype(float)
    return place(plan, temperature, Tissue(coordinates, np.zeros(len(coordinates), int), density))


def test_summaries_follow_from_the_dense_plan():
    rng = np.random.default_rng(0)
    cells, sites = (rng.normal(size=(count, 5)).astype(np.float32) for count in (70, 300))
    coordinates = rng.uniform(1e4, 2e4, (300, 2))
    density = np.arange(300) % 7.0
    plan = solve(cells, sites, 0.7, density=density).plan
    dense = plan.rows().astype(float)
    is_open = density > 0
    placement = placed(plan, 0.7, coordinates)
    costs = cdist(cells, sites[is_open], "sqeuclidean")
    squared = cdist(coordinates[placement.site], coordinates, "sqeuclidean")
    np.testing.assert_allclose(placement.entropy, entropy(dense, base=2, axis=1), atol=1e-4)
    np.testing.assert_allclose(placement.spread**2, (dense * squared).sum(axis=1), rtol=1e-4)
    np.testing.assert_allclose(placement.match, 1 - costs.min(axis=1) / costs.mean(axis=1), atol=1e-5)
    means = (dense.T @ cells)[is_open] / dense.sum(axis=0)[is_open, None]
    expected = pearsonr(means, sites[is_open]).statistic
    np.testing.assert_allclose(in_sample_r(plan, cells, sites, rng), expected, atol=1e-5)


def test_position_is_in_the_heavier_stripe_not_between_stripes_nor_at_a_fluke():
    row = np.full(1000, 1e-9)
    row[100:130] = 1
    row[800:820] = 1
    row[450] = 2
    plan = Plan(np.zeros((1, 1), np.float32), np.zeros((1000, 1), np.float32), np.log(row))
    placement = placed(plan, 1, np.arange(1000.0)[:, None])
    assert 100 <= placement.site[0] < 130

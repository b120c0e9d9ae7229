import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import cytolabe as cyl
from cytolabe._transport import assignment


def test_capacities_are_met_exactly(embryo):
    adata = embryo[0][:7].copy()
    atlas = embryo[1][[0, 250, 499]]
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.1)
    cyl.tl.assign_cells(adata, atlas, capacity=(5, 0, 2))
    assert adata.obs["atlas_assigned_site"].value_counts(sort=False).tolist() == [5, 0, 2]
    with pytest.raises(ValueError, match="whole numbers"):
        cyl.tl.assign_cells(adata, atlas, capacity=(0.5, 1, 2))


def test_by_default_every_cell_goes_near_home(mapped):
    adata, atlas = mapped
    cyl.tl.assign_cells(adata, atlas)
    positions = atlas.obsm["spatial"][adata.obs["atlas_assigned_site"].cat.codes]
    assert adata.obs["atlas_assigned_site"].notna().all()
    assert np.median(np.linalg.norm(positions - adata.obsm["true_position"], axis=1)) < 20


def cost_over_lowest(seed, n_cells, *, is_exact):
    """Assign random points to 120 places, checking the capacities on the way."""
    rng = np.random.default_rng(seed)
    cells, sites = (rng.normal(size=(count, 8)).astype(np.float32) for count in (n_cells, 50))
    capacity = rng.multinomial(120, np.full(50, 0.02))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assignment, "_LARGEST_EXACT", 10**6 if is_exact else 100)
        site_of = assignment.assign(cells, sites, capacity)
    placed = np.flatnonzero(site_of >= 0)
    costs = cdist(cells, sites, "sqeuclidean")
    assert len(placed) == min(n_cells, 120)
    assert (np.bincount(site_of[placed], minlength=50) <= capacity).all()
    by_place = costs.repeat(capacity, axis=1)
    return costs[placed, site_of[placed]].sum() / by_place[linear_sum_assignment(by_place)].sum()


@given(st.integers(0, 999), st.integers(1, 240))
def test_small_problems_have_scipys_cost(seed, n_cells):
    assert cost_over_lowest(seed, n_cells, is_exact=True) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("n_cells", "excess"), [(120, 0.03), (60, 0.2), (240, 0.2)])
def test_rounding_a_plan_costs_little_more(n_cells, excess):
    assert np.mean([cost_over_lowest(seed, n_cells, is_exact=False) for seed in range(10)]) < 1 + excess

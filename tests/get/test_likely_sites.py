import anndata as ad
import numpy as np
import pytest
from scipy.spatial import KDTree

import cytolabe as cyl


def coverage(sets, atlas, positions):
    return sets[np.arange(len(positions)), KDTree(atlas.obsm["spatial"]).query(positions)[1]].mean()


@pytest.fixture(scope="module")
def large():
    adata, atlas = cyl.datasets.simulated_embryo(rng=21)
    truth = adata.obsm.pop("true_position")
    return cyl.tl.map_to_atlas(adata, atlas, copy=True), atlas, truth


def test_sets_hold_the_true_site_and_are_small(large):
    adata, atlas, truth = large
    sets = cyl.get.likely_sites(adata)
    smaller = cyl.get.likely_sites(adata, mass=0.5)
    assert sets.dtype == bool
    assert 0.85 <= coverage(sets, atlas, truth) <= 0.95
    assert sets.mean() < 0.01
    assert (smaller > sets).nnz == 0
    assert smaller.sum(axis=1).min() >= 1


def test_a_subset_gets_the_same_sets(large):
    expected = cyl.get.likely_sites(large[0])[[4, 9]]
    assert (cyl.get.likely_sites(large[0][[4, 9]]) != expected).nnz == 0
    assert (cyl.get.likely_sites(large[0], cells=["cell4", "cell9"]) != expected).nnz == 0


def test_known_positions_correct_an_error_that_the_atlas_cannot_see(large):
    adata = large[0].copy()
    atlas = large[1]
    truth = large[2] + np.random.default_rng(0).normal(0, 12, (1500, 3))
    adata.obsm["known"] = np.where(np.arange(1500)[:, None] < 500, truth, np.nan)
    assert coverage(cyl.get.likely_sites(adata)[500:], atlas, truth[500:]) < 0.7
    assert 0.86 <= coverage(cyl.get.likely_sites(adata, known="known")[500:], atlas, truth[500:]) <= 0.94


def test_xenium_halves(real_data):
    section = ad.read_h5ad(real_data / "xenium" / "section.h5ad")
    order = np.random.default_rng(5).permutation(section.n_obs)
    adata = section[order[:1500]].copy()
    atlas = section[order[-3000:]].copy()
    truth = adata.obsm.pop("spatial")
    cyl.tl.map_to_atlas(adata, atlas)
    sets = cyl.get.likely_sites(adata)
    assert 0.85 <= coverage(sets, atlas, truth) <= 0.95
    assert sets.mean() < 0.15


def test_empty_cells_and_closed_sites_are_left_out(embryo):
    adata, atlas = embryo
    adata.X = adata.X.multiply(np.arange(400)[:, None] > 0).tocsr()
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.1, density=np.arange(500) % 4)
    sets = cyl.get.likely_sites(adata, mass=0.9999)
    assert sets[[0]].nnz == sets[:, ::4].nnz == 0
    assert sets[[1]].nnz == 375


def test_errors(mapped):
    with pytest.raises(ValueError, match="between 0 and 1"):
        cyl.get.likely_sites(mapped[0], mass=90)
    with pytest.raises(ValueError, match="at least 20 cells"):
        cyl.get.likely_sites(mapped[0][:5], known="true_position")

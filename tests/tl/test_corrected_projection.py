import anndata as ad
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import normalize

import cytolabe as cyl
from cytolabe._numerics.moments import pearson
from cytolabe._spatial.genes.estimates import GeneSums
from cytolabe._spatial.genes.projection import Projector
from cytolabe._spatial.genes.regression import MarkerRegression
from cytolabe._spatial.tissue import Tissue
from cytolabe._transport.plan import Plan


def normalised(counts, target=None):
    counts = counts.toarray() if sparse.issparse(counts) else counts
    totals = counts.sum(axis=1, keepdims=True)
    return np.log1p(counts / totals * (target or np.median(totals)))


@pytest.fixture(scope="module")
def section():
    """Two samples of the simulated cells: one is mapped, and 30 genes of the other are the atlas."""
    adata, _ = cyl.datasets.simulated_embryo(1000, n_sites=500, n_markers=30, n_genes=90, depth=300)
    cells = adata[:500].copy()
    sites = adata[500:].copy()
    sites.obsm["spatial"] = sites.obsm["true_position"]
    atlas = sites[:, :30].copy()
    cyl.tl.map_to_atlas(cells, atlas)
    unseen = cells.var_names[30:][cells.var["pattern"][30:] != "flat"]
    return cells, atlas, sites, unseen


@given(seed=st.integers(0, 99), density=st.sampled_from([0.0, 0.01, 0.5, 1.0]), n_cells=st.integers(1, 9))
def test_sums_over_sparse_blocks_are_those_of_numpy(seed, density, n_cells):
    rng = np.random.default_rng(seed)
    values = np.float32(rng.normal(size=(2 * n_cells, 200)) * (rng.random((2 * n_cells, 200)) < density))
    values[:, 0] = 3
    values[:, 1] = -2
    features = rng.normal(size=(2 * n_cells, 3)).astype(np.float32)
    first = GeneSums.of(sparse.csr_array(values[:n_cells]), features[:n_cells])
    sums = first.merged(GeneSums.of(sparse.csr_array(values[n_cells:]), features[n_cells:]))
    np.testing.assert_array_equal([sums.lowest, sums.highest], [values.min(axis=0), values.max(axis=0)])
    np.testing.assert_allclose([sums.total, sums.squares], [values.sum(0), (values**2).sum(0)], atol=1e-4)
    np.testing.assert_allclose(sums.products, features.T @ values, atol=1e-4)


def test_the_blend_is_its_formula_with_scikit_learns_ridge():
    rng = np.random.default_rng(0)
    cells = normalize(rng.normal(0.2, 1, (300, 6))).astype(np.float32)
    sites = normalize(rng.normal(0, 1, (20, 6))).astype(np.float32)
    masses = rng.uniform(0.5, 1.5, 300)
    genes = np.float32(cells @ rng.normal(size=(6, 4)) + rng.normal(5, 1, (300, 4)))
    plan = Plan(cells, sites * 4, rng.normal(size=20), masses)
    tissue = Tissue.even(rng.random((20, 2)))
    weights = {"plan": 0.7, "linear": -0.2, "linear_gap": 0.5, "level": 0.1, "level_gap": 0.3, "kernel": 0.4}
    project = Projector(plan, 0.5, tissue, 0.0, weights)
    patterns = project(lambda function, _, *per_cell: function(genes, *per_cell), with_scale=False)

    sent = softmax(cells @ plan.site_factors.T + plan.potential, axis=1) * masses[:, None]
    averaging = (sent / sent.sum(axis=0)).T
    expected = weights["plan"] * averaging @ genes
    for name, axes in (("linear", np.eye(6)), ("level", np.full((6, 1), 6**-0.5))):
        predict = Ridge(3 * masses.sum() / 6).fit(cells @ axes, genes, masses).predict
        expected += weights[name] * predict(sites @ axes)
        expected += weights[f"{name}_gap"] * (predict(sites @ axes) - averaging @ predict(cells @ axes))
    features = MarkerRegression.fit(plan, sites, tissue.coordinates).features
    eigenvalues, vectors = np.linalg.eigh(np.exp(3 * (features.landmarks @ features.landmarks.T - 1.0)))
    whitening = vectors / np.sqrt(eigenvalues)
    at_cells, at_sites = (features(points)[:, 7:] @ whitening for points in (cells, sites))
    expected += weights["kernel"] * Ridge(3).fit(at_cells, genes, masses).predict(at_sites)
    expected += np.average(genes, 0, masses) - np.average(expected, 0, sent.sum(axis=0))
    np.testing.assert_allclose(patterns.values, expected, atol=2e-3)


def test_unseen_genes_are_to_scale(section):
    cells, atlas, sites, unseen = section
    projected = cyl.tl.project_genes(cells, atlas, genes=unseen)
    truth = normalised(sites.X, projected.uns["projection"]["target_sum"])[:, sites.var_names.isin(unseen)]
    slopes = pearson(projected.X, truth) * truth.std(axis=0) / projected.X.std(axis=0)
    assert np.median(slopes) == pytest.approx(1, abs=0.15)


def test_shallow_cells_are_to_scale_on_an_atlas_without_noise():
    adata, atlas = cyl.datasets.simulated_embryo(1000, n_sites=300, n_markers=30, n_genes=120, depth=60)
    cyl.tl.map_to_atlas(adata, atlas)
    unseen = (adata.var["pattern"] != "flat") & ~adata.var_names.isin(atlas.var_names)
    projected = cyl.tl.project_genes(adata, atlas).X[:, unseen]
    nearby = KNeighborsRegressor(8).fit(adata.obsm["true_position"], normalised(adata.X)[:, unseen])
    truth = nearby.predict(atlas.obsm["spatial"])
    slopes = pearson(projected, truth) * truth.std(axis=0) / projected.std(axis=0)
    assert np.median(slopes) == pytest.approx(1, abs=0.15)


def test_beats_the_plain_mean_between_two_technologies(real_data):
    cells = ad.read_h5ad(real_data / "hippocampus" / "cells.h5ad")
    whole = ad.read_h5ad(real_data / "hippocampus" / "atlas.h5ad")
    unseen = whole.var_names.intersection(cells.var_names)[::5]
    atlas = whole[:, ~whole.var_names.isin(unseen)].copy()
    truth = normalised(whole.X)[:, whole.var_names.get_indexer(unseen)]
    cyl.tl.map_to_atlas(cells, atlas)
    corrected = cyl.tl.project_genes(cells, atlas, genes=unseen).X
    plain = cyl.tl.project_genes(cells, atlas, genes=unseen, correct=False).X
    assert pearson(corrected, truth).mean() > pearson(plain, truth).mean() + 0.03


def test_stays_within_the_range_of_the_cells_and_keeps_their_mean(section):
    cells, atlas, _, _ = section
    cells = cells.copy()
    values = normalised(cells.X)
    values[:, -1] = 7
    values[:, -2] = 5 * (
        cells.obsm["true_position"][:, 0] > np.quantile(cells.obsm["true_position"][:, 0], 0.95)
    )
    cells.layers["values"] = values
    projected = cyl.tl.project_genes(cells, atlas, layer="values", normalize=False)
    assert projected.X.min() == 0
    assert (values.max(axis=0).astype(np.float32) >= projected.X).all()
    np.testing.assert_array_equal(projected.X[:, -1], 7)
    assert projected.var["atlas_reliability"].iloc[-1] == 0
    means = np.average(projected.X, 0, projected.obs["atlas_mass"])
    np.testing.assert_allclose(means, values.mean(axis=0), atol=0.06)


def test_depends_neither_on_other_genes_nor_on_the_order_or_the_blocks(section, monkeypatch):
    cells, atlas, _, unseen = section
    expected = cyl.tl.project_genes(cells, atlas)[:, unseen[:3]].X
    monkeypatch.setattr(cyl.settings, "memory", 100_000)
    np.testing.assert_allclose(
        cyl.tl.project_genes(cells[::-1, unseen[:3]].copy(), atlas).X, expected, atol=2e-3
    )


def test_a_subset_of_the_cells_gives_its_own_pattern(section):
    cells, atlas, sites, _ = section
    cells = cells.copy()
    is_first = np.arange(cells.n_obs) % 2 == 0
    along = cells.obsm["true_position"][:, 0] / cells.obsm["true_position"][:, 0].std()
    cells.layers["opposed"] = np.repeat(np.where(is_first, along, 20 - along)[:, None], cells.n_vars, axis=1)
    for subset, sign, level in ((is_first, 1, along.mean()), (~is_first, -1, 20 - along.mean())):
        pattern = cyl.tl.project_genes(cells[subset], atlas, genes="gap1", layer="opposed", normalize=False).X
        assert sign * pearson(pattern, sites.obsm["spatial"][:, :1])[0] > 0.8
        assert pattern.mean() == pytest.approx(level, abs=0.3)


@pytest.mark.parametrize("n_cells", [1, 2, 5])
def test_a_few_cells_give_values_within_their_own(section, n_cells):
    cells, atlas, _, _ = section
    values = normalised(cells.X)[:n_cells]
    projected = cyl.tl.project_genes(cells[:n_cells], atlas).X
    assert ((values.min(axis=0) - 1e-5 <= projected) & (projected <= values.max(axis=0) + 1e-5)).all()


def test_predicted_counts_follow_the_depth_and_add_up_to_it(section, tmp_path):
    cells, atlas, _, _ = section
    depths = np.ravel(atlas.X.sum(axis=1))
    projected = cyl.tl.project_genes(cells, atlas, counts=True)
    counts = projected.layers["counts"]
    assert np.median(counts.sum(axis=1) / depths) == pytest.approx(1, abs=0.05)
    shares = normalize(cells.X.toarray(), norm="l1").mean(axis=0)
    found = np.average(counts / depths[:, None], 0, projected.obs["atlas_mass"])
    np.testing.assert_allclose(found, shares, rtol=1e-3)
    on_disk = cyl.tl.project_genes(cells, atlas, counts=True, store=tmp_path / "genes.zarr")
    np.testing.assert_allclose(on_disk.layers["counts"].compute(), counts, rtol=1e-5)


def test_predicted_counts_need_counts_on_both_sides(mapped):
    adata, atlas = mapped
    with pytest.raises(ValueError, match="needs each site's depth"):
        cyl.tl.project_genes(adata, atlas, counts=True)
    with pytest.raises(ValueError, match="needs the cells' raw counts"):
        cyl.tl.project_genes(adata, atlas, counts=True, normalize=False)


def test_the_blend_is_saved_and_a_map_without_one_gives_the_plain_mean(section, tmp_path):
    cells, atlas, _, unseen = section
    cells.write_h5ad(tmp_path / "cells.h5ad")
    again = ad.read_h5ad(tmp_path / "cells.h5ad")
    expected = cyl.tl.project_genes(cells, atlas, genes=unseen).X
    np.testing.assert_allclose(cyl.tl.project_genes(again, atlas, genes=unseen).X, expected, atol=1e-6)
    del again.uns["atlas"]["blend"]
    plain = cyl.tl.project_genes(cells, atlas, genes=unseen, correct=False).X
    np.testing.assert_allclose(cyl.tl.project_genes(again, atlas, genes=unseen).X, plain, atol=1e-6)
    assert abs(plain - expected).max() > 0.05


@pytest.mark.parametrize("cost", ["correlation", "quantile", "sqeuclidean"])
def test_two_markers_at_a_few_sites_still_give_a_gradient(cost):
    rng = np.random.default_rng(0)
    along = rng.random(200)
    zones = np.linspace(0, 1, 7)
    adata = ad.AnnData(np.column_stack([along, -along, along]) + rng.normal(0, 0.1, (200, 3)))
    atlas = ad.AnnData(np.column_stack([zones, -zones]), obsm={"spatial": zones[:, None]})
    cyl.tl.map_to_atlas(adata, atlas, cost=cost)
    np.testing.assert_allclose(cyl.tl.project_genes(adata, atlas, genes="2").X.ravel(), zones, atol=0.15)

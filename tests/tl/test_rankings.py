import anndata as ad
import numpy as np
import pytest
from scipy.stats import kstest

import cytolabe as cyl
from cytolabe._spatial.genes.panel import forward_selection


def test_patterned_genes_are_called_and_noise_is_not(embryo):
    adata, atlas = embryo
    rng, depth = np.random.default_rng(0), np.asarray(adata.X.sum(axis=1))
    noise = rng.poisson(depth / depth.mean() * rng.lognormal(-1.5, 1, 1500)).astype(np.float32)
    noise[:, 0] = 0
    both = ad.concat([adata, ad.AnnData(noise, obs=adata.obs[[]])], axis=1)
    both.X = np.log1p(both.X.toarray() / depth * 2000)
    cyl.tl.map_to_atlas(both, atlas, denoise=True)
    cyl.tl.rank_spatial_genes(both, atlas)
    p_values = both.var["atlas_pval"].iloc[161:].dropna()
    assert 0.03 < (p_values < 0.05).mean() < 0.07
    assert kstest(p_values, "uniform").statistic < 0.06
    assert (both.var["atlas_qval"].iloc[:95] < 0.01).mean() > 0.95
    assert both.var.iloc[160][["atlas_score", "atlas_pval", "atlas_qval"]].isna().all()


def test_a_marker_that_is_noise_in_the_cells_does_not_vouch_for_itself(embryo):
    adata, atlas = embryo
    adata.X = np.log1p(adata.X.toarray())
    adata.X[:, :8] = np.random.default_rng(0).normal(size=(400, 8))
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.05)
    cyl.tl.rank_spatial_genes(adata, atlas)
    assert adata.uns["atlas"]["markers"]["in_sample_r"].iloc[:8].mean() > 0.4
    assert adata.var["atlas_qval"].iloc[:8].min() > 0.01
    assert adata.var["atlas_qval"].iloc[8:30].median() < 1e-6


def test_a_gene_that_only_follows_depth_is_not_called(embryo):
    adata, atlas = embryo
    rng, share = np.random.default_rng(0), np.where(adata.obsm["true_position"][:, [0]] < 0, 0.15, 1)
    counts = rng.binomial(adata.X.toarray().astype(int), share)
    adata.X = np.column_stack(
        [counts[:, :100], rng.poisson(counts[:, :100].sum(axis=1, keepdims=True) / 1500, (400, 60))]
    )
    cyl.tl.map_to_atlas(adata, atlas)
    cyl.tl.rank_spatial_genes(adata, atlas)
    assert (adata.var["atlas_pval"].iloc[100:] < 0.05).mean() < 0.15


def test_groups_and_similar_genes_follow_the_patterns(mapped):
    projected = cyl.tl.project_genes(*mapped)
    cyl.tl.group_genes(projected, n_groups=8)
    is_flat, groups = projected.var["pattern"] == "flat", projected.var["pattern_group"]
    assert groups[is_flat].isna().mean() > 0.9
    assert groups[~is_flat].notna().mean() > 0.9
    assert groups.value_counts(sort=False).is_monotonic_decreasing
    assert projected.var["pattern_group_r"].median() > 0.7
    expected = projected.to_df()[projected.obs["atlas_supported"]].corr()["dv1"].drop("dv1").nlargest(5)
    similar = cyl.get.similar_genes(projected, "dv1", n_genes=5)
    assert list(similar.index) == list(expected.index)
    np.testing.assert_allclose(similar["r"], expected, atol=1e-4)


def test_forward_selection_explains_what_least_squares_does():
    rng = np.random.default_rng(0)
    genes = rng.normal(size=(300, 12))
    genes[:, 1] = genes[:, 0]
    genes = (genes - genes.mean(axis=0)) / genes.std(axis=0)
    target = genes[:, [0, 5, 7]] * [3, 2, 1] + rng.normal(0, 0.3, (300, 3))
    picks, explained = forward_selection(genes, target, start=np.array([5]), count=2)
    centred = target - target.mean(axis=0)
    assert picks == [0, 7]
    assert explained[-1] == pytest.approx(
        1 - np.linalg.lstsq(genes[:, [5, 0, 7]], centred)[1].sum() / (centred**2).sum(), abs=2e-3
    )


def test_ranked_markers_locate_cells_better_than_random_ones(embryo):
    adata, atlas = embryo

    def error(genes):
        placed = cyl.tl.map_to_atlas(adata, atlas, markers=genes, temperature=0.1, copy=True)
        return np.linalg.norm(placed.obsm["X_atlas"] - adata.obsm["true_position"], axis=1).mean()

    ranked = cyl.tl.rank_markers(adata, atlas, n_markers=10)
    assert ranked["explained"].is_monotonic_increasing
    assert error(ranked.index) < np.median(
        [error(np.random.default_rng(k).permutation(atlas.var_names)[:10]) for k in range(7)]
    )
    assert cyl.tl.rank_markers(adata, atlas, n_markers=1, panel=ranked.index[:4]).index[0] == ranked.index[4]
    extra = cyl.tl.rank_markers(adata, atlas, n_markers=3, panel=atlas.var_names, candidates="all")
    assert not extra["in_atlas"].any()
    assert "flat" not in set(adata.var.loc[extra.index, "pattern"])
    with pytest.raises(ValueError, match="more than the 30 genes"):
        cyl.tl.rank_markers(adata, atlas, n_markers=31)

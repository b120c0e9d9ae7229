from itertools import product

import anndata as ad
import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import zscore

import cytolabe as cyl


def normalised(adata):
    counts = adata.X.toarray()
    totals = counts.sum(axis=1, keepdims=True)
    return np.log1p(counts / totals * np.median(totals))


@pytest.mark.parametrize("cells", [np.s_[:], np.s_[5:60]])
def test_is_the_weighted_mean_on_the_scale_of_the_whole_sample(mapped, little_memory, cells):
    adata, atlas = mapped
    plan = adata.obsm["atlas_plan"][cells].astype(float)
    projected = cyl.tl.project_genes(adata[cells], atlas, smooth=0, correct=False)
    np.testing.assert_allclose(
        projected.X, plan.T @ normalised(adata)[cells] / plan.sum(axis=0)[:, None], atol=1e-4
    )
    np.testing.assert_allclose(projected.obs["atlas_mass"], plan.sum(axis=0), rtol=1e-4)


def test_dropping_genes_first_changes_nothing(mapped):
    adata, atlas = mapped
    expected = cyl.tl.project_genes(adata, atlas, genes=["dv9", "gap1"])
    assert list(expected.var_names) == ["dv9", "gap1"]
    assert expected.var["atlas_marker"].tolist() == [True, True]
    np.testing.assert_allclose(
        cyl.tl.project_genes(adata[:, ["dv9", "gap1"]], atlas).X, expected.X, atol=1e-5
    )


@pytest.mark.parametrize("smooth", [0, 0.9])
def test_a_constant_gene_stays_constant_even_where_no_cell_goes(embryo, smooth):
    adata, atlas = embryo
    adata.X = normalised(adata)
    adata.X[:, -1] = 7
    atlas.obsm["spatial"][0] = 1e5
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.002, relax=1, density=np.arange(500) % 5)
    projected = cyl.tl.project_genes(adata[:9], atlas, smooth=smooth)
    np.testing.assert_allclose(projected.X[:, -1], 7, rtol=1e-5)
    assert projected.obs["atlas_supported"].sum() < 30


def test_a_constant_gene_stays_constant_among_raw_counts(embryo):
    adata, atlas = embryo
    adata.X = adata.X.toarray()
    adata.X[:, -1] = 7
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.1)
    for genes in (None, ["gap1", adata.var_names[-1]]):
        projected = cyl.tl.project_genes(adata[:50], atlas, genes=genes)
        np.testing.assert_array_equal(projected.X[:, -1], 7)
        assert projected.X[:, 0].std() > 0.1
    np.testing.assert_array_equal(cyl.tl.project_genes(adata[:50, -1], atlas).X, 7)


def test_a_gene_that_is_one_or_zero_is_not_taken_for_constant(mapped):
    adata, atlas = mapped
    adata.X = adata.X.toarray()
    adata.X[:, 0] = np.arange(400) % 2
    assert cyl.tl.project_genes(adata[:, :1], atlas).X.std() > 0.01


def test_is_exact_where_the_mass_underflows(embryo):
    adata, atlas = embryo
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.005, relax=1)
    record = adata.uns["atlas"]
    logits = (
        adata.obsm["atlas_factors"][:20].astype(float) @ record["site_factors"].T + record["site_potential"]
    )
    expected = softmax(log_softmax(logits, axis=1), axis=0).T @ normalised(adata)[:20]
    np.testing.assert_allclose(cyl.tl.project_genes(adata[:20], atlas).X, expected, atol=1e-3)


def test_recovers_genes_that_the_atlas_lacks(mapped):
    adata, atlas = mapped
    genes = adata[:, (adata.var["pattern"] != "flat") & ~adata.var_names.isin(atlas.var_names)]
    projected = cyl.tl.project_genes(adata, atlas, genes=genes.var_names)
    assert not projected.var["atlas_marker"].any()
    assert (zscore(projected.X) * zscore(genes.varm["true_pattern"].T)).mean() > 0.8


def test_carries_copies_of_the_atlas_annotations(mapped):
    adata, atlas = mapped
    atlas.uns["spatial"] = {"slide": {"scalefactors": {"spot_diameter_fullres": 3.0}}}
    projected = cyl.tl.project_genes(adata, atlas, genes="gap1")
    assert projected.uns["spatial"] == atlas.uns["spatial"]
    assert projected.obs["germ_layer"].equals(atlas.obs["germ_layer"])
    assert not np.shares_memory(projected.obsm["spatial"], atlas.obsm["spatial"])
    assert list(atlas.obs) == ["germ_layer"]


def test_errors_name_their_cause(mapped, embryo):
    adata, atlas = mapped
    with pytest.raises(KeyError, match=r"Run `cytolabe\.tl\.map_to_atlas` first"):
        cyl.tl.project_genes(*embryo)
    with pytest.raises(ValueError, match="not the atlas"):
        cyl.tl.project_genes(adata, atlas[::-1])
    with pytest.raises(KeyError, match="no gene named 'eve'"):
        cyl.tl.project_genes(adata, atlas, genes="eve")
    other = cyl.tl.map_to_atlas(*embryo, temperature=1, copy=True)
    with pytest.raises(ValueError, match="different fits"):
        cyl.tl.project_genes(ad.concat([adata, other], uns_merge="first", index_unique="-"), atlas)
    adata.X = normalised(adata)
    for broken in (np.nan, np.inf):
        adata.X[0, 2] = broken
        with pytest.raises(ValueError, match="NaN or infinite values in the genes 'dv1'"):
            cyl.tl.project_genes(adata, atlas)


def test_intervals_cover_genes_that_the_atlas_lacked(embryo):
    adata, whole = embryo
    atlas = whole[:, :22]
    hidden = whole[:, 22:]
    cyl.tl.map_to_atlas(adata, atlas)
    values = normalised(adata)[:, 22:30]
    truth = zscore(hidden.X) * values.std(axis=0) + values.mean(axis=0)
    for level, correct in product((0.5, 0.9), (True, False)):
        layers = cyl.tl.project_genes(
            adata, atlas, genes=hidden.var_names, level=level, correct=correct
        ).layers
        assert ((layers["lower"] <= truth) & (truth <= layers["upper"])).mean() == pytest.approx(
            level, abs=0.08
        )


def test_reliability_tells_patterns_from_noise(mapped):
    var = cyl.tl.project_genes(*mapped).var
    assert var["atlas_reliability"][var["pattern"] == "flat"].median() < 0.2
    assert var["atlas_reliability"][var["pattern"] != "flat"].median() > 0.7

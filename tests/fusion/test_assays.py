"""Each assay is found where users keep it, and is taken for what it is."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cytolabe as cyl

# Making any MuData raises one of these inside mudata.


def assert_same(result, expected):
    assert_allclose(result.obsm["X_fused"], expected.obsm["X_fused"], atol=2e-3)


def table(matrix, names, types=None):
    var = pd.DataFrame({} if types is None else {"feature_types": types}, index=list(names))
    return ad.AnnData(matrix.astype(np.float32), var=var)


def numbered(stem, count):
    return [f"{stem}{number}" for number in range(count)]


def kind_of(matrix, names=None, modality="assay"):
    mdata = md.MuData({modality: ad.AnnData(matrix) if names is None else table(matrix, names)})
    cyl.tl.fuse_modalities(mdata)
    return mdata.uns["fused"]["sensors"][modality]["calibration"]["embedding"]["kind"]


def z_scores(counts):
    logged = np.log1p(counts)
    return (logged - logged.mean(axis=0)) / logged.std(axis=0)


@pytest.fixture
def tags():
    rng = np.random.default_rng(0)
    return rng.poisson(np.where(np.eye(3)[rng.integers(3, size=600)], 300, 8))


@pytest.mark.parametrize("place", ["antibodies", "modality", "unnamed modality", "type", "obsm"])
def test_tags_shape_no_state(place, fitted, counts, tags, bundle):
    names = ["Hashtag1", "HTO_2", "CMO301"]
    with_tags = np.hstack([counts["adt"], tags])
    if place == "antibodies":
        data = bundle({**counts, "adt": table(with_tags, numbered("adt", 20) + names)})
    elif place == "modality":
        data = bundle({"hto": table(tags, ["mouse A", "mouse B", "mouse C"]), **counts})
    elif place == "unnamed modality":
        data = bundle({**counts, "third": table(tags, names)})
    elif place == "type":
        types = ["Antibody Capture"] * 20 + ["Multiplexing Capture"] * 3
        data = bundle({**counts, "adt": table(with_tags, numbered("f", 23), types)})
    else:
        data = ad.AnnData(counts["rna"])
        data.obsm["protein_expression"] = pd.DataFrame(with_tags, data.obs_names, numbered("adt", 20) + names)
        data.obsm["hto"] = tags
        data.obsm["protein_pca"] = z_scores(counts["adt"])
    cyl.tl.fuse_modalities(data)
    assert_same(data, fitted)


def test_tags_are_fused_when_asked_for_and_are_no_protein_assay(counts, tags, bundle):
    mdata = bundle({"rna": counts["rna"], "hto": table(tags, numbered("HTO", 3))})
    cyl.tl.fuse_modalities(mdata, "hto")
    assert (mdata.obs["fused_weight_hto"] > 0).all()
    types = ["Gene Expression"] * 400 + ["Antibody Capture"] * 3
    adata = table(np.hstack([counts["rna"], tags]), numbered("g", 400) + numbered("Hashtag", 3), types)
    cyl.tl.fuse_modalities(adata)
    assert list(adata.uns["fused"]["modalities"]) == ["rna"]


def test_xenium_proteins_and_a_modality_without_a_matrix(fitted, counts, bundle, caplog):
    types = ["Gene Expression"] * 400 + ["Protein Expression"] * 20
    xenium = table(np.hstack([counts["rna"], 10 * counts["adt"]]), numbered("f", 420), types)
    assert_same(cyl.tl.fuse_modalities(xenium, copy=True), fitted)
    mdata = bundle({**counts, "airr": ad.AnnData(obs=fitted.obs.iloc[:50, :0])})
    cyl.tl.fuse_modalities(mdata)
    assert_same(mdata, fitted)
    assert "airr: left out, since it holds no matrix" in caplog.text
    assert "adt: counts, read as protein (transform: clr)" in caplog.text


@pytest.mark.parametrize("name", ["cell_area", "V17"])
def test_an_annotation_among_genes_is_no_gene(name, fitted, counts, bundle):
    area = np.random.default_rng(0).gamma(5, 40, (600, 1))
    mdata = bundle({**counts, "rna": table(np.hstack([counts["rna"], area]), [*numbered("rna", 400), name])})
    new = mdata.copy()
    cyl.tl.fuse_modalities(mdata)
    assert_same(mdata, fitted)
    assert_same(cyl.tl.fuse_modalities(new, reference=mdata, copy=True), fitted)


def test_spots_off_the_tissue_shape_no_state(counts, bundle):
    is_tissue = np.arange(600) < 500
    slide = bundle({"adt": counts["adt"]})
    slide["adt"].obs["in_tissue"] = is_tissue.astype(int)
    cyl.tl.fuse_modalities(slide)
    blanked = bundle({"adt": np.where(is_tissue[:, None], counts["adt"], np.nan)})
    assert_same(slide, cyl.tl.fuse_modalities(blanked, copy=True))
    assert not slide.obs["fused_weight_adt"][~is_tissue].any()


def test_an_area_among_shapes_is_a_feature(counts, bundle):
    mdata = bundle({"morphology": table(z_scores(counts["adt"]), ["area", *numbered("texture", 19)])})
    cyl.tl.fuse_modalities(mdata)
    assert cyl.get.loadings(mdata, "morphology").loc["area"].abs().sum() > 0


def test_counts_per_million_give_the_result_of_their_counts(fitted, counts, fuse):
    per_million = {name: 1e6 * each / each.sum(axis=1, keepdims=True) for name, each in counts.items()}
    assert_same(fuse(per_million), fitted)
    assert_same(fuse(per_million, reference=fitted), fitted)


@pytest.mark.parametrize("form", [np.asarray, np.log1p])
def test_a_correction_for_gene_length_is_undone(form, fitted, counts, fuse):
    per_length = counts["rna"] / np.random.default_rng(0).lognormal(0, 0.7, 400)
    tpm = {**counts, "rna": form(1e6 * per_length / per_length.sum(axis=1, keepdims=True))}
    states = fuse(tpm, reference=fitted).obsm["X_fused"]
    assert np.abs(states - fitted.obsm["X_fused"]).mean() < 0.02 * np.abs(fitted.obsm["X_fused"]).mean()


def test_counts_less_ambient_rna_give_nearly_that_result(fitted, counts, fuse):
    rna = counts["rna"]
    cleaned = np.maximum(rna - 0.02 * np.outer(rna.sum(axis=1), rna.sum(axis=0)) / rna.sum(), 0)
    states = fuse({**counts, "rna": cleaned}, reference=fitted).obsm["X_fused"]
    assert np.abs(states - fitted.obsm["X_fused"]).mean() < 0.05 * np.abs(fitted.obsm["X_fused"]).mean()


@pytest.mark.parametrize("place", ["layer", "raw"])
def test_counts_beside_a_scaled_matrix(place, fitted, counts, bundle):
    rna = table(counts["rna"], numbered("rna", 400))
    if place == "raw":
        rna.raw = rna[:, ::-1].copy()
    else:
        rna.layers["counts"] = sparse.csr_array(rna.X)
    rna.X = z_scores(rna.X)
    mdata = bundle({**counts, "rna": rna})
    for reference in (None, fitted):
        assert_same(cyl.tl.fuse_modalities(mdata, reference=reference, copy=True), fitted)
    cyl.tl.fuse_modalities(mdata, normalize=False)
    assert cyl.tl.predict_modality(mdata, "rna", features="rna0").uns["transform"] == "none"


def test_a_fit_on_other_values_refuses_counts_and_takes_its_own(counts, fuse):
    logged = np.log1p(counts["adt"])
    for values in (np.log1p(counts["adt"] / np.exp(logged.mean(axis=0))), z_scores(counts["adt"])):
        reference = fuse({"adt": values})
        with pytest.raises(ValueError, match="'adt' holds counts, but the fit was made on"):
            fuse({"adt": counts["adt"]}, reference=reference)
        new = fuse({"adt": values[:30]}, reference=reference)
        assert_allclose(new.obsm["X_fused"], reference.obsm["X_fused"][:30], atol=2e-3)


def test_features_match_a_reference_by_any_of_their_names(counts, fuse):
    identifiers = [f"ENSG{number:011}" for number in range(400)]
    rna = table(counts["rna"], numbered("GENE", 400))
    rna.var["gene_ids"] = identifiers
    reference = fuse({"rna": rna})
    by_row_number = ad.AnnData(counts["rna"][:, ::-1].copy())
    by_row_number.var["symbol"] = rna.var_names[::-1]
    for query in (
        table(counts["rna"], [f"{each}.{len(each)}" for each in identifiers]),
        table(counts["rna"], "rna:" + rna.var_names),
        by_row_number,
    ):
        assert_same(fuse({"rna": query}, reference=reference), reference)


def test_kinds_of_unnamed_counts(counts):
    genes = [f"{'ABCDEFGHIJ'[number % 10]}ox{number}" for number in range(250)]
    assert kind_of(counts["rna"][:200, :250]) == "rna"
    assert kind_of(counts["adt"][:200], genes[:20]) == "rna"
    assert kind_of(counts["rna"][:200, :20], [*numbered("CD", 19), "HLA-DR"]) == "protein"
    assert kind_of(counts["adt"][:200]) == "protein"
    peaks = [f"chr1:{1000 * number + 1000}-{1000 * number + 1500}" for number in range(400)]
    assert kind_of(counts["rna"][:200] > 1, peaks) == "atac"


def test_a_sample_without_mutations_is_measured(counts, types, fuse):
    chance = np.where(types[:, None] == 0, 0.6, 0.01)
    mutations = np.random.default_rng(0).random((600, 12)) < chance
    result = fuse({"rna": counts["rna"], "mutations": mutations})
    predicted = cyl.tl.predict_modality(result, "mutations")
    assert predicted.obs["measured"].all()
    assert predicted.uns["transform"] == "none"
    assert np.abs(predicted.X - chance).mean() < 0.06


def test_components_in_a_matrix_are_an_embedding_and_noise_is_not(counts, fuse):
    centred = z_scores(counts["rna"])
    components = centred @ np.linalg.svd(centred, full_matrices=False)[2][:15].T
    assert_same(fuse({"rna": components}), fuse({"rna": components}, kind="embedding"))
    assert kind_of(components[:, np.random.default_rng(0).permutation(15)]) == "embedding"
    assert kind_of(components / components.std(axis=0), modality="atac") == "embedding"
    assert kind_of(z_scores(counts["adt"])) == "values"
    assert kind_of(np.random.default_rng(0).normal(size=(600, 15))) == "values"


def test_few_samples_of_many_proteins_have_no_more_axes_than_were_planted(fuse):
    rng = np.random.default_rng(0)
    levels = rng.normal(size=(150, 4)) @ rng.normal(size=(4, 140)) + rng.normal(size=(150, 140))
    assert fuse({"protein": levels}).obsm["X_fused"].shape[1] == 4


def test_unpaired_cells_are_not_blamed_on_their_names(counts, bundle):
    mdata = bundle(counts)
    barcodes = ["".join(each) for each in np.random.default_rng(0).choice(list("ACGT"), (1200, 16))]
    mdata["rna"].obs_names = barcodes[:600]
    for names, cause in (
        (barcodes[600:], "unpaired"),
        ([f"s1_{each}-1" for each in barcodes[:600]], "suffix"),
    ):
        mdata["adt"].obs_names = names
        with pytest.raises(ValueError, match=f"shares no cells.*{cause}"):
            cyl.tl.fuse_modalities(bundle(dict(mdata.mod)))

"""The same counts give the same state, however they are held, and the result can be saved."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cytolabe as cyl

# Making any MuData raises one of these inside mudata.
pytestmark = pytest.mark.filterwarnings("ignore:From 0.4 .update", "ignore:The inplace keyword")


def assert_same(result, expected):
    assert_allclose(result.obsm["X_fused"], expected.obsm["X_fused"], atol=2e-3)


def ten_x(counts):
    types = ["Gene Expression"] * 400 + ["Antibody Capture"] * 20 + ["Multiplexing Capture"] * 2
    matrix = sparse.csr_matrix(np.hstack([counts["rna"], counts["adt"], counts["adt"][::-1, :2]]))
    return ad.AnnData(matrix, var=pd.DataFrame({"feature_types": types}, index=[f"f{i}" for i in range(422)]))


@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.asfortranarray, sparse.csc_matrix, sparse.csr_array, np.int32, np.float16, np.float64],
    ids=lambda each: each.__name__,
)
def test_matrix_types(convert, fitted, counts, bundle):
    mdata = bundle({name: convert(matrix.copy()) for name, matrix in counts.items()})
    cyl.tl.fuse_modalities(mdata)
    assert_same(mdata, fitted)
    assert_array_equal(sparse.csr_array(mdata["rna"].X.astype(np.float32)).toarray(), counts["rna"])


def test_dask_and_layers(fitted, counts, bundle):
    import dask.array as da

    mdata = bundle({name: np.zeros_like(matrix) for name, matrix in counts.items()})
    for name, matrix in counts.items():
        mdata[name].layers["counts"] = da.from_array(matrix, chunks=(250, -1))
    cyl.tl.fuse_modalities(mdata, layer="counts")
    assert_same(mdata, fitted)


def test_log_normalised_rna(fitted, counts, fuse):
    counts["rna"] = np.log1p(counts["rna"] / counts["rna"].sum(axis=1, keepdims=True) * 1e4)
    assert_same(fuse(counts), fitted)
    assert_same(fuse(counts, reference=fitted), fitted)


def test_scaled_values(counts, types, fuse, purity):
    logged = {name: np.log1p(each / each.sum(axis=1, keepdims=True) * 500) for name, each in counts.items()}
    result = fuse({name: (each - each.mean(axis=0)) / each.std(axis=0) for name, each in logged.items()})
    assert purity(result.obsm["X_fused_scaled"], types) > 0.95


def test_cells_are_matched_by_name(fitted, counts, bundle):
    ordered = bundle(counts)
    mdata = bundle(
        {"rna": ordered["rna"], "adt": ordered["adt"][np.random.default_rng(0).permutation(600)].copy()}
    )
    cyl.tl.fuse_modalities(mdata)
    assert_same(mdata[fitted.obs_names], fitted)


def test_one_backed_anndata_of_several_feature_types(fitted, counts, tmp_path):
    ten_x(counts).write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    cyl.tl.fuse_modalities(adata)
    adata.file.close()
    assert list(adata.uns["fused"]["modalities"]) == ["rna", "protein"]
    assert_same(adata, fitted)


def test_own_embeddings(counts, types, bundle, purity):
    from sklearn.decomposition import PCA

    mdata = bundle(counts)
    for name, matrix in counts.items():
        logged = np.log1p(matrix / matrix.sum(axis=1, keepdims=True) * 500)
        mdata[name].obsm["X_pca"] = PCA(12, random_state=0).fit_transform(logged)
    cyl.tl.fuse_modalities(mdata, use_rep="X_pca")
    assert purity(mdata.obsm["X_fused_scaled"], types) > 0.95
    assert np.corrcoef(np.log(counts["rna"].sum(axis=1)), mdata.obs["fused_weight_rna"])[0, 1] > 0.5

    adata = ad.AnnData(obs=mdata.obs[[]], obsm={"pcs": mdata["rna"].obsm["X_pca"], "panel": counts["adt"]})
    cyl.tl.fuse_modalities(adata, ["pcs", "panel"])
    assert purity(adata.obsm["X_fused_scaled"], types) > 0.95


@pytest.mark.filterwarnings("ignore:Writing zarr v2:UserWarning")
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("store", ["h5mu", "h5ad", "zarr"])
def test_a_saved_fit_gives_its_own_cells_back(store, counts, bundle, tmp_path):
    data = bundle({**counts, "flat": np.ones((600, 4))}) if store == "h5mu" else ten_x(counts)
    data.obs["batch"] = pd.Categorical(np.tile(["L2/3 IT", "$b"], 300))
    new = data.copy()
    cyl.tl.fuse_modalities(data, batch_key="batch")
    path = tmp_path / f"fit.{store}"
    getattr(data, f"write_{store}")(path)
    saved = getattr(md if store == "h5mu" else ad, f"read_{store}")(path)

    assert_allclose(cyl.get.covariance(saved[10:20]), cyl.get.covariance(data, cells=slice(10, 20)))
    cyl.tl.fuse_modalities(new, reference=saved, batch_key="batch")
    assert_same(new, data)
    assert_allclose(new.obs["fused_conflict"], data.obs["fused_conflict"], atol=1e-4)
    getattr(new, f"write_{store}")(tmp_path / f"new.{store}")


def test_a_saved_fit_matches_features_by_name(fitted, counts, bundle):
    mdata = bundle(counts)
    shuffled = bundle({"adt": mdata["adt"][:, ::-1].copy(), "rna": mdata["rna"]})
    cyl.tl.fuse_modalities(shuffled, reference=fitted)
    assert_same(shuffled, fitted)
    with pytest.raises(ValueError, match=r"'adt' lacks 1 of .*'adt0'"):
        cyl.tl.fuse_modalities(bundle({"adt": mdata["adt"][:, 1:].copy()}), reference=fitted)
    with pytest.raises(ValueError, match="'adt' does not hold counts"):
        cyl.tl.fuse_modalities(bundle({"adt": counts["adt"] - 0.5}), reference=fitted)


def test_the_stored_layout_is_that_of_format_version_1(fitted):
    """Results are saved under their classes' field names, so renaming one breaks users' files."""

    def paths(tree, prefix=""):
        return {
            path
            for key, value in tree.items()
            for path in (paths(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key])
        }

    record = fitted.uns["fused"]
    embedding = """kind seen unseen signal_fraction transform.name transform.target
        projection.features projection.weights projection.center
        projection.gaps.intercept
        projection.gaps.slopes projection.gaps.variance decoder.intercept decoder.slopes decoder.variance
        depth.depths depth.gain depth.offset depth.noise depth.widening_depths depth.widening"""
    calibration = {"usual_depth", "anchors", "batch_names", "batch_offsets"}
    assert paths(record["sensors"]["rna"]["calibration"]) == calibration | {
        f"embedding.{each}" for each in embedding.split()
    }
    assert paths(record["doublets"]) == {"landmarks", "width", "coefficients", "intercept"}


@pytest.mark.filterwarnings("ignore:.*names are not unique:UserWarning")
@pytest.mark.filterwarnings("ignore:.*uplicated obs_names")
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("renamed", "'rna' shares no cells"),
        ("duplicated", "'adt' has duplicated cell names"),
        ("infinite", "'adt' holds infinite"),
        ("unmeasured", "'adt' has no measured cell"),
        ("disjoint", "'rna' shares no measured cells"),
    ],
)
def test_faults_name_the_modality_and_change_nothing(fault, message, counts, bundle):
    if fault == "disjoint":
        counts["rna"][:300] = counts["adt"][300:] = np.nan
    counts["adt"] += {"infinite": np.inf, "unmeasured": np.nan}.get(fault, 0)
    mdata = bundle(counts)
    if fault == "renamed":
        mdata["adt"].obs_names += "-1"
        mdata = bundle(dict(mdata.mod))
    if fault == "duplicated":
        mdata["adt"].obs_names = ["1", *mdata["adt"].obs_names[1:]]
    with pytest.raises(ValueError, match=message):
        cyl.tl.fuse_modalities(mdata)
    assert not any("fused" in key for key in (*mdata.uns, *mdata.obs, *mdata.obsm))

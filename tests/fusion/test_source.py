"""The same counts give the same state, however they are held, and the result can be saved."""

import anndata as ad
import h5py
import mudata as md
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cytolabe as cyl
from cytolabe._fusion.learned.sensor import constants
from cytolabe._matrix.scale import Scale
from cytolabe._store.scale import write_scale

# Making any MuData raises one of these inside mudata.


def log_normalize(counts):
    return np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4)


def assert_same(result, expected):
    assert_allclose(result.obsm["X_fused"], expected.obsm["X_fused"], atol=2e-3)


def ten_x(counts):
    types = (
        ["Gene Expression"] * 400
        + ["Antibody Capture"] * 20
        + ["Multiplexing Capture", "CRISPR Guide Capture"]
    )
    matrix = sparse.csr_matrix(np.hstack([counts["rna"], counts["adt"], counts["adt"][::-1, :2]]))
    return ad.AnnData(matrix, var=pd.DataFrame({"feature_types": types}, index=[f"f{i}" for i in range(422)]))


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        sparse.csc_matrix,
        sparse.csc_array,
        sparse.csr_array,
        np.uint16,
        np.float16,
        np.float64,
    ],
    ids=lambda each: each.__name__,
)
def test_matrix_types(convert, fitted, counts, bundle):
    mdata = bundle({name: convert(matrix.copy()) for name, matrix in counts.items()})
    matrices = [each.X for each in mdata.mod.values()]
    names = mdata.var_names.copy()
    cyl.tl.fuse_modalities(mdata)
    assert_same(mdata, fitted)
    for (name, adata), matrix in zip(mdata.mod.items(), matrices, strict=True):
        assert adata.X is matrix
        assert_array_equal(sparse.csr_array(matrix.astype(np.float32)).toarray(), counts[name])
    assert mdata.var_names.equals(names)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_boolean_peaks(convert, counts, fuse):
    peaks = counts["rna"] > 1
    assert_same(fuse({"atac": convert(peaks)}), fuse({"atac": peaks.astype(float)}))


def test_a_layer(fitted, counts, bundle):
    mdata = bundle({name: np.zeros_like(matrix) for name, matrix in counts.items()})
    for name, matrix in counts.items():
        mdata[name].layers["counts"] = matrix
    cyl.tl.fuse_modalities(mdata, layer="counts")
    assert_same(mdata, fitted)


@pytest.mark.parametrize("as_mudata", [True, False])
def test_a_view(as_mudata, fitted, counts, bundle):
    more = {name: np.vstack([matrix, matrix[:50] + 1]) for name, matrix in counts.items()}
    parent = bundle(more) if as_mudata else ten_x(more)
    view = parent[:600]
    with pytest.warns(ad.ImplicitModificationWarning):
        cyl.tl.fuse_modalities(view)
    assert_same(view, fitted)
    assert not any("fused" in key for key in (*parent.uns, *parent.obs, *parent.obsm))


def test_log_normalised_counts(fitted, counts, fuse, little_memory):
    logged = {name: log_normalize(matrix) for name, matrix in counts.items()}
    assert_same(fuse(logged), fitted)
    assert_same(fuse(logged, reference=fitted), fitted)
    unnamed = [cyl.tl.fuse_modalities(ad.AnnData(each["rna"]), copy=True) for each in (logged, counts)]
    assert_same(*unnamed)


def test_a_few_cells_on_another_scale_are_converted_or_refused(fitted, counts, fuse):
    counts["rna"][1:3] /= 3
    assert_same(fuse(counts, reference=fitted), fitted)
    counts["rna"][1:3] *= np.random.default_rng(0).uniform(1, 2, 400)
    with pytest.raises(ValueError, match="'rna' does not hold counts in every cell"):
        fuse(counts, reference=fitted)


def test_control_probes_are_no_evidence(fitted, counts, bundle):
    probes = np.random.default_rng(0).poisson(np.linspace(1, 80, 600)[:, None], (600, 3))
    mdata = bundle({**counts, "rna": np.hstack([probes, counts["rna"]])})
    mdata["rna"].var_names = ["Blank-1", "NegControlProbe_00042", "NegPrb3", *fitted["rna"].var_names]
    for reference in (None, fitted):
        cyl.tl.fuse_modalities(mdata, reference=reference)
        assert_same(mdata, fitted)
    assert cyl.get.loadings(mdata, "rna").index.equals(fitted["rna"].var_names)


@pytest.mark.parametrize("form", ["counts", "logged", "weighted"])
def test_empty_droplets_are_no_evidence_and_do_not_crowd_the_sample(
    form, counts, types, fuse, purity, monkeypatch
):
    monkeypatch.setattr(constants, "SAMPLE_CELLS", 600)
    monkeypatch.setattr(cyl.settings, "memory", 2**22)  # some blocks hold no cell at all
    padding = (0, 6000), (0, 0)
    if form != "counts":
        counts["rna"] = log_normalize(counts["rna"]) * (np.linspace(1, 2, 400) if form == "weighted" else 1)
    result = fuse(
        {"rna": np.pad(counts["rna"], padding), "adt": sparse.csr_array(np.pad(counts["adt"], padding))}
    )
    assert not result.obsm["X_fused"][600:].any()
    assert not result.obs[["fused_weight_rna", "fused_weight_adt", "fused_conflict"]][600:].any(axis=None)
    assert len(result.uns["fused"]["sensors"]["rna"]["calibration"]["embedding"]["seen"]) == 600
    assert purity(result.obsm["X_fused_scaled"][:600], types) > 0.95


def test_an_embedding_of_an_empty_cell_is_no_evidence(counts, bundle):
    counts["rna"][0] = 0
    mdata = bundle(counts)
    mdata["rna"].obsm["X_pca"] = np.log1p(counts["rna"]) @ np.linalg.svd(np.log1p(counts["rna"]))[2][:8].T
    cyl.tl.fuse_modalities(mdata, use_rep={"rna": "X_pca"})
    assert list(mdata.obs["fused_weight_rna"][:2] > 0) == [False, True]


@pytest.mark.filterwarnings("ignore:.*names are not unique:UserWarning")
@pytest.mark.parametrize("normalised", [False, True])
def test_a_cell_ranger_file_as_scanpy_reads_it(normalised, fitted, counts, tmp_path):
    import scanpy as sc

    cells = ten_x(counts)
    names = ["CD4", "twin", "twin", *cells.var_names[3:400], "CD4", *cells.var_names[401:]]
    with h5py.File(tmp_path / "filtered_feature_bc_matrix.h5", "w") as file:
        matrix = cells.X.T.tocsc().astype(np.int32)
        for part in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{part}"] = getattr(matrix, part)
        file["matrix/barcodes"] = np.array([f"AAAC{row % 590}-1" for row in range(600)], "S")
        columns = {"name": names, "id": cells.var_names, "feature_type": cells.var["feature_types"]}
        for column, values in {**columns, "genome": [""] * 422, "_all_tag_keys": ["genome"]}.items():
            file[f"matrix/features/{column}"] = np.array(list(values), "S")
    adata = sc.read_10x_h5(tmp_path / "filtered_feature_bc_matrix.h5", gex_only=False)
    if normalised:
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    cyl.tl.fuse_modalities(adata)

    assert_same(adata, fitted)
    assert list(adata.var_names) == names
    for name, fitted_name in (("rna", "rna"), ("protein", "adt")):
        expected = cyl.tl.predict_modality(fitted, fitted_name).X[:, :1]
        assert_allclose(cyl.tl.predict_modality(adata, name, features="CD4").X, expected, atol=1e-3)
    assert list(cyl.tl.predict_modality(adata, "rna", features="twin").var_names) == ["twin", "twin"]
    with pytest.raises(ValueError, match="Several cells are named 'AAAC0-1'"):
        cyl.get.covariance(adata, cells="AAAC0-1")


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


def test_own_embeddings(counts, types, bundle, purity):
    from sklearn.decomposition import PCA

    mdata = bundle(counts)
    for name, matrix in counts.items():
        logged = np.log1p(matrix / matrix.sum(axis=1, keepdims=True) * 500)
        mdata[name].obsm["X_pca"] = PCA(12, random_state=0).fit_transform(logged)
    cyl.tl.fuse_modalities(mdata, use_rep="X_pca")
    assert purity(mdata.obsm["X_fused_scaled"], types) > 0.95
    assert np.corrcoef(np.log(counts["rna"].sum(axis=1)), mdata.obs["fused_weight_rna"])[0, 1] > 0.5
    logged = mdata.copy()
    logged["rna"].X = log_normalize(counts["rna"])
    assert_same(cyl.tl.fuse_modalities(logged, use_rep="X_pca", copy=True), mdata)

    adata = ad.AnnData(obs=mdata.obs[[]], obsm={"pcs": mdata["rna"].obsm["X_pca"], "panel": counts["adt"]})
    cyl.tl.fuse_modalities(adata, ["pcs", "panel"])
    assert purity(adata.obsm["X_fused_scaled"], types) > 0.95

    adata = ten_x(counts)
    adata.obsm["X_pca"] = mdata["rna"].obsm["X_pca"]
    with pytest.raises(ValueError, match="would count twice"):
        cyl.tl.fuse_modalities(adata, use_rep="X_pca")


ACCESSORS = {
    "covariance": lambda data: cyl.get.covariance(data, cells=data.obs_names[:9], dims=(1, 0)),
    "contributions": lambda data: cyl.get.contributions(data, groupby="batch", dims=pd.Index([0, 1])),
    "loadings": lambda data: cyl.get.loadings(data, panel(data)),
    "predictive_level": lambda data: cyl.get.predictive_level(data, data),
    "predict_modality": lambda data: cyl.tl.predict_modality(data, panel(data), features=("f400", "f403")).X,
}


def panel(data):
    return data.uns["fused"]["modalities"][1]


def awkward(counts, *, as_mudata):
    data = ten_x(counts)
    name = "L2/3 IT"
    data.var["feature_types"] = data.var["feature_types"].replace("Antibody Capture", name)
    if as_mudata:
        name = "ADT $panel (v2)"  # mudata itself cannot save a modality with a slash
        data = md.MuData({"rna": data[:, :400].copy(), name: data[:, 400:420].copy()})
    data.obs["batch"] = pd.Categorical(np.tile(["L2/3 IT", "$b"], 300))
    return data, pd.Index(["rna", name])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("store", ["h5mu", "h5ad", "zarr"])
def test_a_saved_fit_answers_every_accessor_and_gives_its_own_cells_back(store, counts, tmp_path):
    data, names = awkward(counts, as_mudata=store == "h5mu")
    new = data.copy()
    cyl.tl.fuse_modalities(data, names, batch_key="batch")
    path = tmp_path / f"fit.{store}"
    getattr(data, f"write_{store}")(path)
    saved = getattr(md if store == "h5mu" else ad, f"read_{store}")(path)
    on_disk = md.read_h5mu(path, backed=True) if store == "h5mu" else ad.experimental.read_lazy(path)

    for accessor in ACCESSORS.values():
        expected = accessor(data)
        assert_allclose(accessor(saved), expected)
        assert_allclose(accessor(on_disk), expected)
    assert_allclose(cyl.get.covariance(saved[10:20]), cyl.get.covariance(data, cells=slice(10, 20)))
    cyl.tl.fuse_modalities(new, tuple(names), reference=on_disk, batch_key="batch")
    on_disk.file.close()
    assert_same(new, data)
    assert_allclose(new.obs["fused_conflict"], data.obs["fused_conflict"], atol=1e-4)
    getattr(new, f"write_{store}")(tmp_path / f"new.{store}")


@pytest.mark.parametrize("as_mudata", [True, False])
def test_cells_from_two_fits_are_refused_but_not_those_of_one_reference(as_mudata, counts):
    data, names = awkward(counts, as_mudata=as_mudata)
    first = cyl.tl.fuse_modalities(data[:300], names, copy=True)

    def joined(**options):
        parts = [first, cyl.tl.fuse_modalities(data[300:], names, copy=True, **options)]
        return (md if as_mudata else ad).concat(parts, uns_merge="first")

    mixed = joined()
    for accessor in (*ACCESSORS.values(), lambda each: cyl.tl.fuse_modalities(data, reference=each)):
        with pytest.raises(ValueError, match="come from different fits"):
            accessor(mixed)
    assert_allclose(cyl.get.covariance(joined(reference=first))[:300], cyl.get.covariance(first))


def test_a_saved_fit_matches_features_by_name(fitted, counts, bundle):
    mdata = bundle(counts)
    shuffled = bundle({"adt": mdata["adt"][:, ::-1].copy(), "rna": mdata["rna"]})
    cyl.tl.fuse_modalities(shuffled, reference=fitted)
    assert_same(shuffled, fitted)
    with pytest.raises(ValueError, match=r"'adt' has none of the reference's .*'0'.*'adt0'"):
        cyl.tl.fuse_modalities(bundle({"adt": ad.AnnData(counts["adt"])}), reference=fitted)
    with pytest.raises(ValueError, match="'adt' does not hold counts"):
        cyl.tl.fuse_modalities(bundle({"adt": counts["adt"] - 0.5}), reference=fitted)


def test_the_stored_layout_of_a_sensor(fitted):
    """Renaming any of these breaks users' files."""

    def paths(tree, prefix=""):
        return {
            path
            for key, value in tree.items()
            for path in (paths(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key])
        }

    calibration = fitted.uns["fused"]["sensors"]["rna"]["calibration"]
    of_format_1 = """kind seen unseen signal_fraction transform.name transform.target
        projection.features projection.weights projection.center projection.gaps.intercept
        projection.gaps.slopes projection.gaps.variance decoder.intercept decoder.slopes decoder.variance
        depth.depths depth.gain depth.offset depth.noise depth.widening_depths depth.widening"""
    of_format_2 = "annotations detections transform.shares projection.noise_shares"
    scale = paths(write_scale(Scale()), "scale.")
    assert paths(calibration["embedding"]) == {*of_format_1.split(), *of_format_2.split(), *scale}
    assert "usual_depth" in calibration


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

"""Objects as users hold them give the results of clean ones."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cytolabe as cyl

QUICK = {"temperature": 0.2, "copy": True}


@pytest.fixture(scope="module")
def _clean():
    adata, atlas = cyl.datasets.simulated_embryo(220, n_sites=150, n_markers=24, n_genes=130)
    adata.X = np.minimum(sparse.csr_matrix(adata.X).toarray(), 250).astype(np.float32)  # exact in every type
    adata.obs["type"] = pd.qcut(adata.obsm["true_position"][:, 0], 3, labels=["a", "L2/3 IT", "c"])
    return adata, atlas


@pytest.fixture
def clean(_clean):
    return _clean[0].copy(), _clean[1].copy()


def plan_of(adata, atlas, **options):
    return cyl.get.plan(cyl.tl.map_to_atlas(adata, atlas, **QUICK, **options))


def every_result(adata, atlas, **layer):
    """Numbers from each function that reads the cells' matrix."""
    mapped = cyl.tl.map_to_atlas(adata, atlas, denoise=True, **QUICK, **layer)
    cyl.tl.rank_spatial_genes(mapped, atlas, **layer)
    line = cyl.tl.reconstruct_tissue(
        adata, cyl.geometry.line(5), n_starts=1, orient={"gap1": "0"}, copy=True, **layer
    )
    return {
        "plan": cyl.get.plan(mapped),
        "projected": cyl.tl.project_genes(mapped, atlas, **layer).X,
        "placed": cyl.get.plan(cyl.tl.place_cells(adata, mapped, atlas, copy=True)),
        "markers": cyl.tl.rank_markers(adata, atlas, n_markers=3, **layer)["gain"],
        "line": cyl.get.plan(line),
        "scores": mapped.var["atlas_score"] / 100,
    }


@pytest.fixture(scope="module")
def expected(_clean):
    return every_result(*_clean)


def holding(convert):
    def make(adata, _):
        return ad.AnnData(convert(adata.X), obs=adata.obs, var=adata.var)

    return make


def with_duplicates_unsorted(values):
    entries = sparse.csr_matrix(values[:, ::-1])
    half = np.floor(entries.data / 2)
    data, indices = np.column_stack([half, entries.data - half]).ravel(), np.repeat(entries.indices, 2)
    return sparse.csr_matrix((data, values.shape[1] - 1 - indices, 2 * entries.indptr), values.shape)


def as_view(adata, _):
    more = ad.concat([adata, adata[:9]], index_unique="-")
    return more[: adata.n_obs]


def as_backed(adata, folder):
    adata.write_h5ad(folder / "cells.h5ad")
    return ad.read_h5ad(folder / "cells.h5ad", backed="r")


def log_normalized(values):
    totals = values.sum(axis=1, keepdims=True)
    return np.log1p(values / totals * np.median(totals))


FORMS = {
    "csr_matrix": holding(sparse.csr_matrix),
    "csc_matrix of int32": holding(lambda x: sparse.csc_matrix(x, dtype=np.int32)),
    "csr_array of uint8": holding(lambda x: sparse.csr_array(x, dtype=np.uint8)),
    "csc_array of float64": holding(lambda x: sparse.csc_array(x, dtype=np.float64)),
    "entries unsorted and repeated": holding(with_duplicates_unsorted),
    "int64 by columns": holding(lambda x: np.asfortranarray(x, np.int64)),
    "float16": holding(lambda x: x.astype(np.float16)),
    "view": as_view,
    "backed": as_backed,
    "log-normalised": holding(log_normalized),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_matrix_gives_the_same(clean, expected, tmp_path, form):
    adata, atlas = FORMS[form](clean[0], tmp_path), clean[1]
    before = adata.to_memory(copy=True)
    results = every_result(adata, atlas)
    if form == "log-normalised":  # genes are permuted among cells of similar depth, which only counts tell
        del results["scores"]
    for name, result in results.items():
        np.testing.assert_allclose(result, expected[name], atol=3e-3, err_msg=name)
    after = adata.to_memory()
    assert (after.X.dtype, adata.is_view) == (before.X.dtype, form == "view")
    for part in ("data", "indices") if sparse.issparse(after.X) else ("T",):
        np.testing.assert_array_equal(getattr(after.X, part), getattr(before.X, part))
    pd.testing.assert_frame_equal(after.obs, before.obs)
    pd.testing.assert_frame_equal(after.var, before.var)


def test_a_layer_gives_the_same(clean, expected):
    adata, atlas = clean
    adata.layers["counts"], adata.X = adata.X, np.zeros(adata.shape, np.float32)
    for name, result in every_result(adata, atlas, layer="counts").items():
        np.testing.assert_allclose(result, expected[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_booleans_are_zeros_and_ones(clean, kind):
    adata, atlas = clean
    on = [np.median(each.X, axis=0) < each.X for each in clean]
    adata.X, atlas.X = (x.astype(np.float32) for x in on)
    expected = plan_of(adata, atlas)
    adata.X, atlas.X = map(kind, on)
    np.testing.assert_allclose(plan_of(adata, atlas), expected, atol=1e-6)


def test_scaled_values_give_the_plan_of_their_logs(clean):
    adata, atlas = clean
    expected, logs = plan_of(adata, atlas), log_normalized(adata.X)
    adata.X = (logs - logs.mean(axis=0)) / logs.std(axis=0)
    np.testing.assert_allclose(plan_of(adata, atlas), expected, atol=1e-4)


def rename(adata, names):
    adata.var_names = [names.get(name, name) for name in adata.var_names]


def test_names_match_across_case_and_through_a_column_of_ids(clean):
    adata, atlas = clean
    expected, symbols = plan_of(adata, atlas), list(adata.var_names)
    adata.var_names = adata.var_names.str.upper()
    np.testing.assert_array_equal(plan_of(adata, atlas), expected)
    adata.var_names, adata.var["symbol"] = [f"ENSG{i:011}" for i in range(adata.n_vars)], symbols
    np.testing.assert_array_equal(plan_of(adata, atlas), expected)
    ids = dict(zip(symbols, adata.var_names, strict=True))
    del adata.var["symbol"]
    atlas.var["gene_ids"] = [ids[name] for name in atlas.var_names]
    np.testing.assert_array_equal(plan_of(adata, atlas), expected)


@pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:Consolidated metadata", "ignore:zarr v3 auto")
def test_odd_names_are_genes_and_survive_saving(clean, tmp_path):
    adata, atlas = clean
    expected = plan_of(adata, atlas)
    names = dict(
        zip(atlas.var_names, ["nan", "E(spl)m5-HLH", "beta'COP", "D", "d", "NA", "a/b"], strict=False)
    )
    original = cyl.tl.project_genes(cyl.tl.map_to_atlas(adata, atlas, **QUICK), atlas, genes=list(names))
    for each in clean:
        rename(each, names)
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.2)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(cyl.get.plan(cyl.tl.place_cells(adata, adata, atlas, copy=True)), expected)
    np.testing.assert_array_equal(
        cyl.tl.project_genes(adata, atlas, genes=tuple(names.values())).X, original.X
    )


def test_d_is_not_taken_for_its_capital(clean, caplog):
    adata, atlas = clean
    first, second = atlas.var_names[:2]
    rename(atlas, {first: "D", second: "absent"})
    rename(adata, {first: "d"})
    with caplog.at_level(logging.INFO, "cytolabe"):
        record = cyl.tl.map_to_atlas(adata, atlas, **QUICK).uns["atlas"]
    assert list(record["unmatched_markers"]) == ["D", "absent"]
    assert "22 markers" in caplog.text
    assert "'D', 'absent'" in caplog.text


def test_no_overlap_shows_both_sides(clean):
    adata, atlas = clean
    atlas.var_names = [f"ENSG{i}" for i in range(atlas.n_vars)]
    with pytest.raises(ValueError, match=f"{adata.var_names[0]}.*ENSG0.*gene_symbols"):
        plan_of(adata, atlas)


@pytest.mark.filterwarnings("ignore:(Variable|Observation) names are not unique")
def test_duplicated_names_are_left_out_or_named(clean):
    adata, atlas = clean
    marker = atlas.var_names[0]
    expected = plan_of(adata, atlas, markers=atlas.var_names[1:])
    rename(adata, {adata.var_names.difference(atlas.var_names)[0]: marker})
    adata.obs_names, atlas.obs_names = ["cell"] * adata.n_obs, ["site"] * atlas.n_obs
    mapped = cyl.tl.map_to_atlas(adata, atlas, **QUICK)
    np.testing.assert_array_equal(cyl.get.plan(mapped), expected)
    assert list(mapped.uns["atlas"]["unmatched_markers"]) == [marker]
    assert cyl.tl.project_genes(mapped, atlas).shape == (atlas.n_obs, adata.n_vars)
    with pytest.raises(ValueError, match=f"several genes named '{marker}'.*var_names_make_unique"):
        cyl.tl.project_genes(mapped, atlas, genes=[marker])
    with pytest.raises(ValueError, match=r"Several cells are named 'cell'.*obs_names_make_unique"):
        cyl.get.plan(mapped, cells="cell")


def test_control_probes_and_antibodies_are_no_evidence(clean):
    expected, rng = plan_of(*clean), np.random.default_rng(0)
    names = ["NegControlProbe_00042", "BLANK_0006", "Blank-12", "NegPrb7", "CD4"]
    var = pd.DataFrame({"feature_types": ["Gene Expression"] * 4 + ["Antibody Capture"]}, index=names)
    both = []
    for each in clean:
        each.var["feature_types"] = "Gene Expression"
        probes = ad.AnnData(rng.poisson(300, (each.n_obs, 5)).astype(np.float32), obs=each.obs[[]], var=var)
        both.append(ad.concat([each, probes], axis=1, merge="first"))
    np.testing.assert_allclose(plan_of(*both), expected, atol=1e-6)


@pytest.mark.parametrize("blank", [0, np.nan])
@pytest.mark.parametrize("temperature", ["auto", 0.2])
def test_empty_spots_are_no_evidence(clean, temperature, blank):
    adata, atlas = clean
    atlas.X = np.random.default_rng(0).poisson(20 * atlas.X.clip(0)).astype(np.float32)
    kept = np.arange(atlas.n_obs) % 7 > 0
    without = atlas[kept].copy()
    atlas.X[~kept] = blank
    mapped, expected = (
        cyl.tl.map_to_atlas(adata, each, temperature=temperature, smooth=0.5, copy=True)
        for each in (atlas, without)
    )
    np.testing.assert_allclose(cyl.get.plan(mapped)[:, kept], cyl.get.plan(expected), atol=1e-5)
    assert not cyl.get.plan(mapped)[:, ~kept].any()
    np.testing.assert_array_equal(mapped.obsm["X_atlas"], expected.obsm["X_atlas"])
    projected = cyl.tl.project_genes(mapped, atlas)
    np.testing.assert_allclose(projected.X[kept], cyl.tl.project_genes(expected, without).X, atol=1e-4)
    assert not projected.obs["atlas_supported"][~kept].any()
    assert (cyl.get.likely_sites(mapped)[:, kept] != cyl.get.likely_sites(expected)).mean() < 1e-3
    figures = (
        cyl.pl.virtual_embryo(projected[rows], "gap1", measured=atlas[rows]) for rows in (np.s_[:], kept)
    )
    titles = [
        [ax.get_title(side) for ax in each.axes for side in ("left", "center", "right")] for each in figures
    ]
    assert titles[0] == titles[1]
    assert "r = 0." in "".join(titles[0])
    ranked = [cyl.tl.rank_markers(adata, each, n_markers=4) for each in (atlas, without)]
    pd.testing.assert_frame_equal(*ranked, atol=1e-4)


def test_a_site_without_any_of_a_few_markers_is_a_place(clean):
    adata, atlas = clean
    atlas = atlas[:, :5].copy()
    atlas.X = (np.quantile(atlas.X, 0.8, axis=0) < atlas.X).astype(np.float32)
    assert not atlas.X.any(axis=1).all()
    np.testing.assert_allclose(plan_of(adata, atlas).sum(axis=0), adata.n_obs / atlas.n_obs, rtol=5e-3)


@pytest.mark.parametrize(
    "call",
    [
        cyl.tl.project_genes,
        cyl.tl.rank_spatial_genes,
        cyl.tl.assign_cells,
        cyl.tl.positional_information,
        lambda adata, atlas: cyl.tl.place_cells(adata, adata, atlas),
        lambda adata, atlas: cyl.tl.transfer_labels(adata, atlas, "type", to="sites"),
    ],
)
def test_a_later_call_names_the_wrong_atlas(clean, call):
    mapped = cyl.tl.map_to_atlas(*clean, **QUICK)
    with pytest.raises(ValueError, match="not the atlas that the cells were mapped onto"):
        call(mapped, clean[1][::-1].copy())

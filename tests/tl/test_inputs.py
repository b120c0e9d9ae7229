"""Whatever else an object holds, and however it names things, a mapping reads the same biology."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cytolabe as cyl
from cytolabe._data.features import is_biology

pytestmark = pytest.mark.filterwarnings(
    "ignore:From 0.4 .update",
    "ignore:The inplace keyword",
    "ignore:Variable names are not unique",
    "ignore:Cannot join columns",
    "ignore:var_names are not unique",
    "ignore:Duplicated var_names",
)


@pytest.fixture(scope="module")
def _pair():
    """Cells, and an atlas of counts."""
    adata, atlas = cyl.datasets.simulated_embryo(200, n_sites=160, n_markers=30, n_genes=60)
    adata.X = sparse.csr_array(adata.X).toarray().astype(np.float32)
    rng = np.random.default_rng(0)
    means = atlas.X.clip(0) * rng.lognormal(1.5, 1, atlas.n_vars) * rng.lognormal(0, 0.5, (atlas.n_obs, 1))
    atlas.X = rng.poisson(means).astype(np.float32)
    return adata, atlas


@pytest.fixture
def pair(_pair):
    return _pair[0].copy(), _pair[1].copy()


def plan_of(adata, atlas, **options):
    return cyl.get.plan(cyl.tl.map_to_atlas(adata, atlas, temperature=0.2, copy=True, **options))


@pytest.fixture(scope="module")
def expected(_pair):
    return plan_of(*_pair)


def with_columns(adata, columns):
    table = adata.to_df().assign(**columns)
    return ad.AnnData(table.astype(np.float32), obs=adata.obs, obsm=dict(adata.obsm))


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("total", ["per million", "by volume"])
def test_unlogged_values_give_the_plan_of_their_counts(pair, expected, caplog, side, total):
    x = pair[side].X
    sizes = x.sum(axis=1) / 1e6 if total == "per million" else np.linspace(311.1, 1900.3, len(x))
    pair[side].X = (x / sizes[:, None]).astype(np.float32)
    np.testing.assert_allclose(plan_of(*pair), expected, atol=1e-4)
    assert f"{['adata', 'atlas'][side]} holds unlogged values" in caplog.text


def test_grades_are_not_scaled_by_their_total(pair):
    adata, atlas = pair
    atlas.X = np.minimum(np.floor(4 * atlas.X / np.quantile(atlas.X + 1, 0.9, axis=0)), 3).astype(np.float32)
    mapped = cyl.tl.map_to_atlas(adata, atlas, temperature=0.2, copy=True)
    assert mapped.uns["atlas"]["scale"] == {"cells": "counts", "atlas": "graded"}
    atlas.X += 0.5
    np.testing.assert_allclose(plan_of(adata, atlas), cyl.get.plan(mapped), atol=1e-4)


@pytest.mark.parametrize("place", ["raw", "counts", "raw_counts"])
def test_counts_are_found_behind_scaled_values(pair, place):
    adata, atlas = pair
    counts = atlas.X.copy()
    if place == "raw":
        atlas.raw = atlas.copy()
    else:
        atlas.layers[place] = counts
    atlas.X = np.log1p(counts) - np.log1p(counts).mean(axis=0)
    received = plan_of(adata, atlas, density="counts").sum(axis=0)
    np.testing.assert_allclose(received, adata.n_obs * counts.sum(axis=1) / counts.sum(), rtol=1e-2)


NOT_GENES = "NegControlProbe.00042 NegControlCodeword-0500 BLANK.0006 Blank.12 NegPrb7 Negative3 ERCC-00002 "
NOT_GENES += "UnassignedCodeword.0001 SystemControl12 Hashtag1 HTO_A CMO301 SampleTag01_hs nCount_RNA "
NOT_GENES += "cell_area percent.mt total_counts ClusterID center_x DAPI __no_feature"
GENES = "Negr1 Blnk ERCC1 Areg Sizn1 Htt HTR2A Tagln Cmas y z bin Volt Cenpa Pcdh8 Pctp Max Nup98 N fov1a"


def test_names_tell_what_is_not_biology():
    var = pd.DataFrame(index=[*NOT_GENES.split(), *GENES.split()])
    assert list(var.index[~is_biology(var)]) == NOT_GENES.split()


@pytest.mark.parametrize("side", [0, 1])
def test_annotations_and_tags_do_not_enter_depth(pair, expected, side):
    pair = list(pair)
    rng = np.random.default_rng(0)
    n = pair[side].n_obs
    columns = {"Area": rng.poisson(90, n), "px": rng.integers(5e4, 9e4, n), "round": rng.random(n)}
    pair[side] = with_columns(
        pair[side], {**columns, "Hashtag1": rng.poisson(50, n), "Blank.3": rng.poisson(9, n)}
    )
    np.testing.assert_allclose(plan_of(*pair), expected, atol=1e-5)


@pytest.mark.parametrize("as_type", [int, bool, str, "category"])
def test_spots_off_the_tissue_are_no_evidence(pair, expected, as_type):
    adata, atlas = pair
    glass = atlas[:60].copy()
    glass.X = np.random.default_rng(0).poisson(0.3, glass.shape).astype(np.float32)
    slide = ad.concat([atlas, glass], index_unique="-")
    slide.obs["in_tissue"] = (
        pd.Series(np.arange(slide.n_obs) < atlas.n_obs, slide.obs_names).astype(int).astype(as_type)
    )
    plan = plan_of(adata, slide)
    np.testing.assert_allclose(plan[:, : atlas.n_obs], expected, atol=1e-5)
    assert not plan[:, atlas.n_obs :].any()


@pytest.mark.parametrize(("side", "option"), [(0, "batch_key"), (1, "library_key"), (0, None), (1, None)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_an_outer_join_gives_the_plan_of_an_inner_one(pair, side, option, form):
    whole = pair[side]
    common = whole.var_names[(whole.X > 0).mean(axis=0) > 0.4].intersection(pair[1].var_names)
    whole.X = form(whole.X)
    parts = {"a": whole[::2], "b": whole[1::2, ~whole.var_names.isin(common[:5])]}
    plans = []
    for join in ("inner", "outer"):
        both = list(pair)
        both[side] = ad.concat(parts, label="sample", join=join)
        plans.append(plan_of(*both, **({option: "sample"} if option else {})))
    np.testing.assert_allclose(*plans, atol=1e-5)


def ensembl(names, every):
    return [f"ENSMUSG{every.get_loc(name):011}" for name in names]


def versioned(adata, atlas):
    atlas.var_names = ensembl(atlas.var_names, adata.var_names)
    adata.var_names = [
        f"{name}.{i % 7 + 1}" for i, name in enumerate(ensembl(adata.var_names, adata.var_names))
    ]


def prefixed(adata, atlas):
    adata.var_names = "rna:" + adata.var_names


def once_bytes(adata, atlas):
    atlas.var_names = [str(name.encode()) for name in atlas.var_names]


def bytes_in_a_column(adata, atlas):
    atlas.var = pd.DataFrame({"Gene": [name.encode() for name in atlas.var_names]}, "id" + atlas.var_names)


def numbered(adata, atlas):
    for each in (adata, atlas):
        each.var = pd.DataFrame({"symbol": list(each.var_names)}, index=map(str, range(each.n_vars)))


@pytest.mark.parametrize("rename", [versioned, prefixed, once_bytes, bytes_in_a_column, numbered])
def test_names_match_however_they_are_spelled(pair, expected, rename):
    adata, atlas = pair
    adata = adata[:, ::-1].copy()
    rename(adata, atlas)
    mapped = cyl.tl.map_to_atlas(adata, atlas, temperature=0.2, copy=True)
    np.testing.assert_allclose(cyl.get.plan(mapped), expected, atol=1e-5)
    new = adata[:, ::-1].copy()
    if rename is numbered:
        new.var_names = list(map(str, range(new.n_vars)))
    np.testing.assert_allclose(
        cyl.get.plan(cyl.tl.place_cells(new, mapped, atlas, copy=True)), expected, atol=1e-5
    )


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("holder", ["repeated names", "unique names", "MuData"])
def test_an_antibody_takes_no_genes_place(pair, expected, order, holder):
    adata, atlas = pair
    counts = np.random.default_rng(0).poisson(80, (adata.n_obs, 8)).astype(np.float32)
    protein = ad.AnnData(counts, obs=adata.obs[[]], var=atlas.var.iloc[:8, :0])
    if holder == "MuData":
        receptors = ad.AnnData(obs=adata.obs[[]])
        both = md.MuData(dict([("rna", adata), ("prot", protein), ("airr", receptors)][::order]))
    else:
        kinds = dict([("Gene Expression", adata), ("Antibody Capture", protein)][::order])
        both = ad.concat(kinds, axis=1, label="feature_types")
        if holder == "unique names":
            both.var_names_make_unique()
    mapped = cyl.tl.map_to_atlas(both, atlas, temperature=0.2, copy=True)
    np.testing.assert_allclose(cyl.get.plan(mapped), expected, atol=1e-5)
    np.testing.assert_allclose(
        cyl.get.plan(cyl.tl.place_cells(both, mapped, atlas, copy=True)), expected, atol=1e-5
    )


def test_a_key_is_found_in_a_modality(pair):
    adata, atlas = pair
    adata.obs["lane"] = np.arange(adata.n_obs) % 2
    wanted = plan_of(adata, atlas, batch_key="lane")
    other = ad.AnnData(
        np.ones((adata.n_obs, 1), np.float32), obs=adata.obs[[]], var=pd.DataFrame(index=["x"])
    )
    mdata = md.MuData({"rna": adata, "other": other})
    mdata.obs = mdata.obs[[]]
    np.testing.assert_allclose(plan_of(mdata, atlas, batch_key="lane"), wanted, atol=1e-6)
    mdata["other"].obs["lane"] = 0
    with pytest.raises(ValueError, match=r"disagree about obs\['lane'\].*'rna:lane'"):
        plan_of(mdata, atlas, batch_key="lane")
    np.testing.assert_allclose(plan_of(mdata, atlas, batch_key="rna:lane"), wanted, atol=1e-6)


@pytest.mark.parametrize(
    "names",
    [
        ("x", "y"),
        ("center_x", "center_y"),
        ("CenterX_global_px", "CenterY_global_px"),
        ("pxl_col_in_fullres", "pxl_row_in_fullres"),
    ],
)
def test_coordinates_are_picked_from_a_table(pair, names):
    adata, atlas = pair
    xy = atlas.obsm["spatial"][:, :2]
    others = {"area": 7.0, "id": atlas.obs_names, "x_local": 1, "y_local": 2}
    atlas.obsm["spatial"] = pd.DataFrame({**others, names[1]: xy[:, 1], names[0]: xy[:, 0]}, atlas.obs_names)
    mapped = cyl.tl.map_to_atlas(adata, atlas, temperature=0.2, copy=True)
    np.testing.assert_array_equal(mapped.uns["atlas"]["site_coordinates"], xy)

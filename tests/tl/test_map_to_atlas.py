import re
import subprocess
import sys

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import zscore

import cytolabe as cyl


def plan_of(adata, atlas, **options):
    return cyl.tl.map_to_atlas(adata, atlas, copy=True, **options).obsm["atlas_plan"]


def logged(adata):
    counts = adata.X.toarray()
    totals = counts.sum(axis=1, keepdims=True)
    return ad.AnnData(np.log1p(counts / totals * np.median(totals)), obs=adata.obs, var=adata.var)


def with_gene(adata, name, value):
    extra = ad.AnnData(
        np.full((adata.n_obs, 1), value, np.float32), obs=adata.obs[[]], var=pd.DataFrame(index=[name])
    )
    return ad.concat([adata, extra], axis=1, merge="first")


def assert_same_plan(first, second, tolerance=2e-3):
    assert np.abs(first - second).sum(axis=1).max() < tolerance


def test_default_call_finds_true_positions_and_fills_every_slot(mapped):
    adata, atlas = mapped
    record = adata.uns["atlas"]
    assert np.median(np.linalg.norm(adata.obsm["X_atlas"] - adata.obsm["true_position"], axis=1)) < 15
    np.testing.assert_array_equal(adata.obsm["X_atlas"], atlas[list(adata.obs["atlas_site"])].obsm["spatial"])
    np.testing.assert_allclose(adata.obsm["atlas_plan"].sum(axis=1), 1, rtol=1e-5)
    assert (adata.obs[["atlas_spread", "atlas_entropy", "atlas_match"]] > 0).all(axis=None)
    assert record["converged"]
    assert record["better_than_shuffled"]
    assert abs(record["shuffled_r"]) < 0.1 < 0.7 < record["held_out_r"] < record["in_sample_r"]
    assert record["markers"]["held_out_r"].mean() == pytest.approx(record["held_out_r"])
    curve = record["temperature_curve"]
    assert curve["temperature"].min() < record["temperature"] < curve["temperature"].max()
    assert curve["entropy"].is_monotonic_decreasing


def test_factors_are_the_plan(mapped):
    adata = mapped[0]
    record = mapped[0].uns["atlas"]
    rows = softmax(adata.obsm["atlas_factors"] @ record["site_factors"].T + record["site_potential"], axis=1)
    np.testing.assert_allclose(adata.obsm["atlas_plan"], rows, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 3, 30)])
def test_given_temperature_is_plain_transport_between_unit_rows(embryo, weights):
    import ot

    adata, atlas = embryo
    sides = [zscore(x.astype(float)) for x in (logged(adata)[:, atlas.var_names].X, atlas.X)]
    sides = [side * np.sqrt(1 if weights is None else weights) for side in sides]
    expected = 400 * ot.sinkhorn([], [], 2 * cdist(*sides, "cosine"), 0.2)
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.2, weights="auto" if weights is None else weights)
    assert_same_plan(adata.obsm["atlas_plan"], expected)
    assert np.isnan(adata.uns["atlas"]["held_out_r"])


def test_squared_distance_on_points():
    points = ad.AnnData(np.array([[0.0], [1.0]]), obsm={"spatial": np.array([[0.0], [1.0]])})
    np.testing.assert_allclose(
        plan_of(points, points, cost="sqeuclidean", temperature=1).diagonal(), 0.7310586, atol=1e-6
    )


def test_held_out_markers_are_really_held_out(embryo):
    adata = logged(embryo[0])
    atlas = embryo[1]
    rng = np.random.default_rng(0)
    adata.X[:, 0] = rng.normal(size=400)
    atlas.X[:, 0] = rng.normal(size=500)
    cyl.tl.map_to_atlas(adata, atlas, weights=None, denoise=False)
    noise = adata.uns["atlas"]["markers"].iloc[0]
    assert abs(noise["held_out_r"]) < 0.15 < 0.4 < noise["in_sample_r"]


@pytest.mark.parametrize("broken", ["cells", "names"])
def test_says_when_no_better_than_shuffled(embryo, broken, caplog):
    adata = logged(embryo[0])
    atlas = embryo[1]
    rng = np.random.default_rng(0)
    if broken == "cells":
        adata.X = rng.permuted(adata.X, axis=0)
    else:
        atlas.var_names = rng.permutation(atlas.var_names)
    cyl.tl.map_to_atlas(adata, atlas)
    assert "no better than shuffled cells" in caplog.text
    assert not adata.uns["atlas"]["better_than_shuffled"]


def test_search_relaxes_when_part_of_the_tissue_is_missing(embryo):
    adata, atlas = embryo
    front = adata[adata.obsm["true_position"][:, 0] < 40].copy()
    cyl.tl.map_to_atlas(front, atlas)
    errors = np.linalg.norm(front.obsm["X_atlas"] - front.obsm["true_position"], axis=1)
    assert front.uns["atlas"]["relax"] == 1
    assert np.percentile(errors, 90) < 40


@pytest.mark.parametrize("temperature", [0.1, "auto"])
def test_density_is_met_and_zero_is_exact(embryo, temperature):
    adata, atlas = embryo
    atlas.obs["cells"] = np.arange(500) % 3
    mass = plan_of(adata, atlas, density="cells", temperature=temperature).mean(axis=0, dtype=float)
    assert not mass[::3].any()
    assert np.abs(mass - atlas.obs["cells"] / atlas.obs["cells"].sum()).sum() < 1.1e-4


@pytest.mark.parametrize("cost", ["correlation", "quantile"])
@pytest.mark.parametrize("temperature", [0.1, "auto"])
@pytest.mark.parametrize("change", ["units", "constant gene", "gene order", "normalised", "dense", "csc"])
def test_what_should_not_matter(embryo, cost, temperature, change):
    adata, atlas = embryo
    expected = plan_of(adata, atlas, cost=cost, temperature=temperature)
    if change == "units":
        atlas.X = atlas.X * 1000
    elif change == "constant gene":
        adata = with_gene(adata, "same", 7)
        atlas = with_gene(atlas, "same", 7)
    elif change == "gene order":
        adata = adata[:, np.random.default_rng(0).permutation(160)]
        atlas = atlas[:, ::-1]
    elif change == "normalised":
        adata = logged(adata)
    else:
        adata.X = adata.X.toarray().astype(np.int16) if change == "dense" else sparse.csc_array(adata.X)
    # Rounding can split or join ties, which moves the quantile cost a little.
    tolerance = 0.05 if (cost, change) == ("quantile", "normalised") else 2e-3
    assert_same_plan(plan_of(adata, atlas, cost=cost, temperature=temperature), expected, tolerance)


def test_units_of_a_count_atlas_do_not_matter(embryo):
    adata, atlas = embryo
    atlas.X = np.random.default_rng(0).poisson(5 * atlas.X).astype(np.float32)
    expected = plan_of(adata, atlas, temperature=0.1)
    atlas.X = atlas.X * 1000
    assert_same_plan(plan_of(adata, atlas, temperature=0.1), expected)


def test_binary_atlas_is_not_normalised(embryo):
    adata, atlas = embryo
    atlas.X = atlas.X > 0.4
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.1)
    assert adata.uns["atlas"]["normalized"] == {"cells": True, "atlas": False}


def test_blocked_equals_dense(mapped, little_memory):
    assert_same_plan(plan_of(*mapped), mapped[0].obsm["atlas_plan"])


@pytest.mark.parametrize("cost", ["correlation", "quantile"])
def test_duplicated_cells_get_identical_rows(embryo, cost):
    adata, atlas = embryo
    plan = plan_of(ad.concat([adata, adata[:7]], index_unique="-"), atlas, cost=cost, temperature=0.1)
    np.testing.assert_allclose(plan[-7:], plan[:7], rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("temperature", [0.1, "auto"])
def test_one_marker_gives_many_distinct_rows(embryo, temperature):
    assert len(np.unique(plan_of(*embryo, markers="gap1", temperature=temperature).round(5), axis=0)) > 20


@pytest.mark.parametrize("temperature", [0.1, "auto"])
def test_empty_cells_are_flagged_and_move_no_other(embryo, temperature):
    adata, atlas = embryo
    empty = ad.AnnData(sparse.csr_matrix((40, 160), dtype=np.float32), var=adata.var[[]])
    both = ad.concat([empty, adata])
    cyl.tl.map_to_atlas(both, atlas, temperature=temperature)
    assert both.obs["atlas_empty"].tolist() == [True] * 40 + [False] * 400
    assert np.isnan(both.obsm["X_atlas"][:40]).all()
    assert both.obs["atlas_site"].iloc[:40].isna().all()
    np.testing.assert_allclose(cyl.get.plan(both)[:40], 1 / 500, rtol=1e-4)
    assert_same_plan(both.obsm["atlas_plan"][40:], plan_of(adata, atlas, temperature=temperature))
    assert_same_plan(cyl.get.plan(both), both.obsm["atlas_plan"], 1e-4)


@pytest.mark.parametrize("genes", [slice(None), 3])
def test_an_extreme_outlier_barely_moves_the_rest(embryo, genes):
    adata = logged(embryo[0])
    atlas = embryo[1]
    expected = plan_of(adata[1:], atlas, temperature=0.1)
    adata.X[0, genes] = 1e6
    assert np.abs(plan_of(adata, atlas, temperature=0.1)[1:] - expected).sum(axis=1).mean() < 0.03


def test_layers_and_gene_symbols_on_both_sides(embryo):
    expected = plan_of(*embryo, temperature=0.1)
    for side, prefix in zip(embryo, "ab", strict=True):
        side.layers["kept"] = side.X
        side.var["symbol"] = side.var_names
        side.X = None
        side.var_names = [f"{prefix}{i}" for i in range(side.n_vars)]
    options = {
        "layer": "kept",
        "atlas_layer": "kept",
        "gene_symbols": "symbol",
        "atlas_gene_symbols": "symbol",
    }
    assert_same_plan(plan_of(*embryo, temperature=0.1, **options), expected)


def test_zero_weight_drops_a_marker(embryo):
    others = embryo[1].var_names.drop("dv1")
    expected = plan_of(*embryo, temperature=0.1, markers=others)
    assert_same_plan(plan_of(*embryo, temperature=0.1, weights={"dv1": 0}), expected)


def test_iteration_cap_warns_with_the_residual(embryo, caplog):
    cyl.tl.map_to_atlas(*embryo, temperature=0.01, max_iter=3)
    assert re.search(r"did not converge.*off by 0\.\d+", caplog.text)
    adata = embryo[0]
    record = embryo[0].uns["atlas"]
    assert not record["converged"]
    assert record["n_passes"] == 3
    error = np.abs(adata.obsm["atlas_plan"].mean(axis=0) - 1 / 500).sum()
    assert record["marginal_error"] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": "cosine"}, "not one of"),
        ({"temperature": 0}, "positive number"),
        ({"temperature": "cold"}, "positive number"),
        ({"relax": 2}, "from 0 to 1"),
        ({"density": np.ones(3)}, "each of the 500 sites"),
        ({"density": -np.ones(500)}, "not negative"),
        ({"density": "area"}, "not in atlas.obs"),
        ({"markers": ["gap1", "eve"]}, "no gene named 'eve'"),
        ({"weights": [1, 2]}, "2 numbers for 30 markers"),
        ({"weights": {"gap1": -1}}, "not negative"),
        ({"layer": "counts"}, "no layer 'counts'"),
        ({"spatial_key": "xy"}, "no coordinates"),
        ({"gene_symbols": "symbol"}, "no column 'symbol'"),
        ({"key_added": "a/b"}, "cannot be saved"),
    ],
)
def test_bad_options_are_named_and_change_nothing(embryo, options, message):
    adata, atlas = embryo
    before = repr(adata)
    with pytest.raises((ValueError, KeyError), match=message):
        cyl.tl.map_to_atlas(adata, atlas, **options)
    assert repr(adata) == before


def test_bad_atlases_are_named(embryo):
    adata, atlas = embryo
    atlas.X[3, 2] = np.nan
    with pytest.raises(ValueError, match="atlas has NaN or infinite values in the markers 'dv1'"):
        cyl.tl.map_to_atlas(adata, atlas)
    atlas.var_names = [f"ENS{i}" for i in range(30)]
    with pytest.raises(ValueError, match=r"share no gene.*'gap1'.*'ENS0'"):
        cyl.tl.map_to_atlas(adata, atlas)
    atlas.obsm["spatial"][4] = np.nan
    with pytest.raises(ValueError, match="coordinates at 'site4'"):
        cyl.tl.map_to_atlas(adata, atlas)


def test_inputs_are_untouched_and_a_new_map_replaces_the_old(mapped, embryo):
    adata, atlas = mapped
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.3, store_plan=False)
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.05, key_added="cold")
    assert "atlas_plan" not in adata.obsm
    assert adata.obs["cold_entropy"].mean() < adata.obs["atlas_entropy"].mean()
    assert (adata.X != embryo[0].X).nnz == 0
    assert repr(atlas) == repr(embryo[1])
    np.testing.assert_array_equal(atlas.X, embryo[1].X)


@pytest.mark.filterwarnings("ignore:.*(zarr|Zarr|Consolidated)")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.parametrize("temperature", [0.1, "auto"])
def test_results_survive_saving_and_subsetting(embryo, tmp_path, kind, temperature):
    adata, atlas = embryo
    cyl.tl.map_to_atlas(adata, atlas, temperature=temperature)
    projected = cyl.tl.project_genes(adata, atlas)
    for name, each in {"cells": adata, "sites": projected}.items():
        getattr(each, f"write_{kind}")(tmp_path / f"{name}.{kind}")
    loaded = getattr(ad, f"read_{kind}")(tmp_path / f"cells.{kind}")
    assert_same_plan(cyl.get.plan(loaded[::-3]), adata.obsm["atlas_plan"][::-3], 1e-5)
    np.testing.assert_array_equal(cyl.tl.project_genes(loaded, atlas).X, projected.X)
    assert len(cyl.pl.marker_fit(loaded).get_xticklabels()) == 30


def test_repeats_across_processes(mapped):
    script = (
        "import cytolabe as cyl\n"
        "embryo = cyl.datasets.simulated_embryo(400, n_sites=500, n_markers=30, n_genes=160)\n"
        "print(cyl.tl.map_to_atlas(*embryo, copy=True).uns['atlas']['fit_id'])"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.strip() == mapped[0].uns["atlas"]["fit_id"]


def test_fly_default_call(fly):
    adata = cyl.tl.map_to_atlas(*fly, copy=True)
    assert adata.uns["atlas"]["held_out_r"] > 0.61
    assert abs(adata.uns["atlas"]["shuffled_r"]) < 0.06


@pytest.mark.parametrize(("temperature", "bits", "r"), [(0.1, 7.6, 0.70), (0.058, 6, 0.69)])
def test_fly_published_in_sample_fit(fly, temperature, bits, r):
    adata = cyl.tl.map_to_atlas(*fly, cost="quantile", temperature=temperature, copy=True)
    atlas = fly[1]
    predicted = cyl.tl.project_genes(adata, atlas, genes=atlas.var_names).X
    measured_r = (zscore(predicted) * zscore(atlas.X)).mean()
    assert measured_r == pytest.approx(r, abs=0.01)
    assert adata.uns["atlas"]["in_sample_r"] == pytest.approx(measured_r, abs=1e-4)
    assert adata.obs["atlas_entropy"].mean() == pytest.approx(bits, abs=0.2)

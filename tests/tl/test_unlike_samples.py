"""Maps between samples that differ in make-up, and the verdict on them."""

import gc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

import cytolabe as cyl
from cytolabe._spatial.cells.positions import Positions
from cytolabe._spatial.mapping.patches import patches
from cytolabe._spatial.mapping.shared_part import Rescaling, SharedPart
from cytolabe._spatial.mapping.verdict import Verdict, without_depth
from cytolabe._spatial.tissue import Tissue
from cytolabe._store import positions
from cytolabe._transport.scalers import QuantileMap, Standardizer

N_LAYERS = 6
N_GENES = 80
PROFILES = np.exp(np.random.default_rng(0).normal(0, 0.8, (N_LAYERS, N_GENES)))
EFFICIENCIES = np.exp(np.random.default_rng(1).normal(0, 0.6, N_GENES))


def section(n_cells, seed, profiles=PROFILES, depth=150):
    """Stripes of one type each, in cells of uneven depth."""
    rng = np.random.default_rng(seed)
    coordinates = rng.uniform(0, N_LAYERS, (n_cells, 2))
    layer = coordinates[:, 0].astype(int)
    shares = profiles[layer] / profiles[layer].sum(axis=1, keepdims=True)
    counts = rng.poisson(depth * rng.lognormal(0, 0.5, (n_cells, 1)) * shares).astype(np.float32)
    obs = pd.DataFrame({"layer": layer}, index=[f"c{i}" for i in range(n_cells)])
    return ad.AnnData(counts, obs=obs, obsm={"spatial": coordinates})


@pytest.fixture(scope="module")
def atlas():
    return section(600, 2)


@pytest.fixture(scope="module")
def cells():
    """Of the same tissue, by another technology."""
    return section(900, 3, PROFILES * EFFICIENCIES)


def share_in(adata, atlas, layers):
    return adata.obsm["atlas_plan"][:, atlas.obs["layer"].isin(layers)].sum(axis=1).mean()


@pytest.mark.parametrize(
    ("layers", "cost"), [([1], "correlation"), ([4], "quantile"), ([0, 1], "correlation")]
)
def test_a_part_of_the_tissue_goes_home(cells, atlas, layers, cost):
    part = cells[cells.obs["layer"].isin(layers)].copy()
    cyl.tl.map_to_atlas(part, atlas, cost=cost)
    assert part.uns["atlas"]["partial"]
    assert share_in(part, atlas, layers) > 0.85
    np.testing.assert_array_equal(part.uns["atlas"]["site_density"], 1)
    true_site = KDTree(atlas.obsm["spatial"]).query(part.obsm["spatial"])[1]
    sets = cyl.get.likely_sites(part)
    assert 0.82 < sets[np.arange(part.n_obs), true_site].mean() < 0.97
    assert sets.mean() < 0.25


def test_a_partial_map_can_be_refused_repeated_and_reused(cells, atlas):
    part = cells[cells.obs["layer"] == 1].copy()
    assert share_in(cyl.tl.map_to_atlas(part, atlas, partial=False, copy=True), atlas, [1]) < 0.3
    cyl.tl.map_to_atlas(part, atlas)
    record = part.uns["atlas"]
    settings = {name: record[name] for name in ("temperature", "partial", "relax", "denoise")}
    repeated = cyl.tl.map_to_atlas(part, atlas, weights=record["markers"]["weight"], copy=True, **settings)
    placed = cyl.tl.place_cells(part[:9], part, atlas, copy=True)
    np.testing.assert_allclose(repeated.obsm["atlas_plan"], part.obsm["atlas_plan"], atol=1e-4)
    np.testing.assert_allclose(placed.obsm["atlas_plan"], part.obsm["atlas_plan"][:9], atol=1e-4)


def test_partial_needs_levels(embryo):
    adata, atlas = embryo
    atlas.X = stats.zscore(atlas.X)
    with pytest.raises(ValueError, match="without negative values"):
        cyl.tl.map_to_atlas(adata, atlas, partial=True)


def test_the_shared_part_undoes_a_change_of_make_up(atlas):
    """Both sides are in one unit, so the right scale for the cells is the atlas's own."""
    others = section(1500, 4)
    sites, part = (np.log1p(each.X) for each in (atlas, others[others.obs["layer"] < 2]))
    shared = SharedPart.fit(part, sites, np.ones(len(sites)), np.ones(N_GENES), np.random.default_rng(0))
    move = shared.move(stats.zscore(part), stats.zscore(sites))
    true_shift = (part.mean(axis=0) - sites.mean(axis=0)) / sites.std(axis=0)
    assert np.abs(move.shift - true_shift).mean() < 0.2 * np.abs(true_shift).mean()
    assert shared.gain() > 3
    assert roc_auc_score(atlas.obs["layer"] < 2, shared.make_up(sites)) > 0.98


@given(st.integers(0, 1000), st.booleans())
def test_a_move_folds_into_either_scaler(seed, by_quantile):
    rng = np.random.default_rng(seed)
    values, reference = rng.gamma(2, size=(2, 50, 4)).astype(np.float32)
    scaler = QuantileMap.fit(values, reference) if by_quantile else Standardizer.fit(values)
    move = Rescaling(rng.uniform(0.3, 3, 4), rng.normal(size=4))
    np.testing.assert_allclose(
        move.after(scaler)(values), scaler(values) * move.stretch + move.shift, atol=1e-4
    )


def test_a_whole_sample_is_placed_sharply_and_attains_its_atlas(cells, atlas, caplog):
    mapped = cyl.tl.map_to_atlas(cells, atlas, copy=True)
    record = mapped.uns["atlas"]
    own_layer = cells.obs["layer"].to_numpy()[:, None] == atlas.obs["layer"].to_numpy()
    assert (mapped.obsm["atlas_plan"] * own_layer).sum(axis=1).mean() > 0.9
    assert 0.9 < record["held_out_r"] / record["attainable_r"] < 1.1
    assert "The map holds" in caplog.text
    assert "WARNING" not in caplog.text


def test_the_match_finds_a_type_that_the_atlas_lacks(cells, atlas):
    mapped = cyl.tl.map_to_atlas(cells, atlas[atlas.obs["layer"] != 2], temperature=0.2, copy=True)
    assert roc_auc_score(cells.obs["layer"] == 2, -mapped.obs["atlas_match"]) > 0.95


def test_cells_that_share_a_little_with_the_atlas_are_warned_of(atlas, caplog):
    other_organ = PROFILES.copy()
    other_organ[:, 25:] = np.exp(np.random.default_rng(5).normal(0, 0.8, (N_LAYERS, N_GENES - 25)))
    record = cyl.tl.map_to_atlas(section(600, 6, other_organ), atlas, copy=True).uns["atlas"]
    assert record["held_out_r"] < 0.5 * record["attainable_r"]
    assert [each.levelname for each in caplog.records if "atlas's own sites" in each.message] == ["WARNING"]


def test_cells_that_differ_only_in_depth_do_not_pass():
    """Both sides have one type, so they share only the effects of depth and of scaling to one total."""
    one_type = np.tile(PROFILES[0, :30], (N_LAYERS, 1))
    atlas = section(600, 7, one_type, depth=40)
    atlas.obsm["spatial"][:, 0] = np.log1p(atlas.X.sum(axis=1))
    record = cyl.tl.map_to_atlas(section(600, 8, one_type, depth=40), atlas, copy=True).uns["atlas"]
    assert not record["better_than_shuffled"]
    assert record["held_out_r"] == pytest.approx(record["shuffled_r"], abs=0.04)


@given(st.integers(0, 1000))
def test_depth_is_regressed_out_by_least_squares(seed):
    rng = np.random.default_rng(seed)
    depth = rng.lognormal(5, 1, 60)
    values = (rng.normal(size=(60, 3)) + np.log(depth)[:, None]).astype(np.float32)
    fitted = np.polynomial.polynomial.polyval(
        np.log(depth), np.polynomial.polynomial.polyfit(np.log(depth), values, 2)
    )
    np.testing.assert_allclose(without_depth(values, depth), values - fitted.T, atol=1e-4)


@given(st.integers(2, 12), st.integers(0, 1000))
def test_the_verdict_is_a_paired_t_test(n_markers, seed):
    real, shuffled = np.random.default_rng(seed).normal([[0.15], [0]], 0.05, (2, n_markers))
    verdict = Verdict(real, shuffled, real, np.ones(n_markers, bool))
    assert verdict.beats_shuffled == (stats.ttest_rel(real, shuffled, alternative="greater").pvalue < 0.00135)


def test_patches_keep_neighbours_and_reach_every_slide():
    coordinates = np.random.default_rng(0).uniform(size=(20_000, 2))
    tissue = Tissue.even(coordinates, np.arange(20_000) % 2)
    sites, part = patches(tissue, 2048)
    assert len(sites) == 2048
    assert part.slides.mean() == pytest.approx(0.5, abs=0.1)
    assert part.spacing < 1.2 * tissue.spacing


def test_params_say_auto_only_of_what_was_searched(embryo, mapped):
    names = ("partial", "relax", "smooth", "denoise", "weights")
    params = cyl.tl.map_to_atlas(*embryo, temperature=0.1, copy=True).uns["atlas"]["params"]
    assert [params[name] for name in names] == [False, 0, 0, False, "equal"]
    assert {mapped[0].uns["atlas"]["params"][name] for name in ("temperature", "smooth", "weights")} == {
        "auto"
    }


def test_positions_are_calibrated_once_for_as_long_as_the_fit_lives(embryo, monkeypatch):
    calls = []
    calibrate = Positions.calibrate
    monkeypatch.setattr(Positions, "calibrate", lambda *args: calls.append(1) or calibrate(*args))
    monkeypatch.setattr(positions, "_CALIBRATED", {})
    adata = cyl.tl.map_to_atlas(*embryo, temperature=0.123, copy=True)
    assert not calls
    sets = cyl.get.likely_sites(adata)
    assert (cyl.get.likely_sites(adata[:5].copy()) != sets[:5]).nnz == 0
    assert len(calls) == 1
    del adata
    gc.collect()
    assert not positions._CALIBRATED


def test_fused_states_are_used_only_as_far_as_they_help():
    mdata, atlas = cyl.datasets.simulated_embryo(500, n_sites=500, depth=300, n_markers=30, n_proteins=15)
    cyl.tl.fuse_modalities(mdata)
    cyl.tl.map_to_atlas(mdata, atlas, key_added="plain")
    cyl.tl.map_to_atlas(mdata, atlas, fused_key="fused")
    assert mdata.uns["atlas"]["fused_share"] > 0
    assert mdata.uns["atlas"]["held_out_r"] > mdata.uns["plain"]["held_out_r"]
    mdata.obsm["X_fused"] = np.random.default_rng(0).permutation(mdata.obsm["X_fused"])
    cyl.tl.map_to_atlas(mdata, atlas, fused_key="fused")
    assert mdata.uns["atlas"]["fused_share"] == 0
    np.testing.assert_allclose(mdata.obsm["atlas_plan"], mdata.obsm["plain_plan"], atol=1e-5)

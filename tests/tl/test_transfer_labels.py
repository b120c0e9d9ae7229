import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import cytolabe as cyl


def test_labels_reach_cells_with_the_plans_probabilities(mapped, tmp_path):
    adata, atlas = mapped
    truth = atlas.obs["germ_layer"][adata.obs["true_site"]].to_numpy()
    atlas.obs["layer"] = atlas.obs["germ_layer"].cat.rename_categories({"mesoderm": "L2/3 IT"})
    atlas.obs.loc[atlas.obs_names[::5], "layer"] = np.nan
    for key in ("germ_layer", "layer"):
        cyl.tl.transfer_labels(adata, atlas, key)
    assert (adata.obs["atlas_label_germ_layer"] == truth).mean() > 0.9
    expected = adata.obsm["atlas_plan"] @ pd.get_dummies(atlas.obs["layer"]).to_numpy(float)
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(adata.obsm["atlas_probabilities_layer"], expected, atol=1e-5)
    np.testing.assert_allclose(adata.obs["atlas_confidence_layer"], expected.max(axis=1), atol=1e-5)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    assert "L2/3 IT" in ad.read_h5ad(tmp_path / "cells.h5ad").obs["atlas_label_layer"].cat.categories


@pytest.mark.parametrize("temperature", ["auto", 0.2])
def test_a_tenth_of_the_cells_is_recovered_at_the_sites(embryo, temperature):
    adata, atlas = embryo
    edge = np.quantile(atlas.obsm["spatial"][:, 0], 0.1)
    adata.obs["type"] = np.where(adata.obsm["true_position"][:, 0] <= edge, "rare", "common")
    cyl.tl.map_to_atlas(adata, atlas, temperature=temperature)
    cyl.tl.transfer_labels(adata, atlas, "type", to="sites")
    is_rare, called = atlas.obsm["spatial"][:, 0] <= edge, atlas.obs["atlas_label_type"] == "rare"
    assert called[is_rare].mean() > 0.7
    assert called[~is_rare].mean() < 0.03
    np.testing.assert_allclose(atlas.obsm["atlas_probabilities_type"].sum(axis=1), 1)


def test_numbers_and_arrays_with_gaps(mapped):
    adata, atlas = mapped
    plan, array = adata.obsm["atlas_plan"].astype(float), np.random.default_rng(0).normal(1e4, 1, (400, 3))
    array[::2, 1] = np.nan
    adata.obsm["state"], atlas.obs["depth"] = array, np.arange(500)
    cyl.tl.transfer_labels(adata, atlas, "state", to="sites")
    cyl.tl.transfer_labels(adata, atlas, "depth")
    expected = plan.T @ np.nan_to_num(array) / (plan.T @ np.isfinite(array))
    np.testing.assert_allclose(atlas.obsm["atlas_label_state"], expected, atol=1e-4)
    np.testing.assert_allclose(adata.obs["atlas_label_depth"], plan @ np.arange(500), atol=1e-3)


def test_errors(mapped):
    adata, atlas = mapped
    with pytest.raises(KeyError, match="change `to`"):
        cyl.tl.transfer_labels(adata, atlas, "true_site")
    atlas.obs["none"] = pd.Categorical([None] * 500)
    with pytest.raises(ValueError, match="all are missing"):
        cyl.tl.transfer_labels(adata, atlas, "none")


def test_a_new_map_takes_the_old_ones_labels_away(mapped):
    adata, atlas = mapped
    adata.obs["half"] = np.arange(adata.n_obs) % 2 == 0
    adata.obs["level"] = np.linspace(0, 1, adata.n_obs)
    adata.obs["atlas_label_mine"] = "kept"
    cyl.tl.transfer_labels(adata, atlas, "germ_layer")
    cyl.tl.transfer_labels(adata, atlas, "half", to="sites")
    cyl.tl.transfer_labels(adata, atlas, "level", to="sites")
    assert {"atlas_label_half", "atlas_label_level"} <= set(atlas.obs)
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.3)
    cyl.tl.transfer_labels(adata, atlas, "level", to="sites")
    assert not [slot for slot in (*adata.obs, *adata.obsm, *adata.uns) if "germ_layer" in slot]
    assert not [slot for slot in (*atlas.obs, *atlas.obsm, *atlas.uns) if "half" in slot]
    assert "atlas_label_mine" in adata.obs


def test_closed_sites_receive_nothing(embryo):
    adata, atlas = embryo
    is_open = np.arange(atlas.n_obs) >= 50
    adata.obs["layer"] = atlas.obs["germ_layer"][adata.obs["true_site"]].array
    cyl.tl.map_to_atlas(adata, atlas, density=is_open, temperature=0.2)
    for key in ("layer", "true_position"):
        cyl.tl.transfer_labels(adata, atlas, key, to="sites")
    for slot in ("atlas_label_layer", "atlas_confidence_layer"):
        np.testing.assert_array_equal(atlas.obs[slot].notna(), is_open)
    np.testing.assert_array_equal(np.isfinite(atlas.obsm["atlas_label_true_position"]).all(axis=1), is_open)


@pytest.mark.parametrize(
    ("key", "ids"),
    [
        ("cluster", [0, 1, 2]),
        ("x", [315, 672, 1089]),
        ("x", [1.0, 2.0, np.nan]),
        ("cluster_number", [3, 4, 5]),
    ],
)
def test_whole_number_ids_are_labels(mapped, key, ids):
    adata, atlas = mapped
    atlas.obs[key] = np.array(ids)[atlas.obs["germ_layer"].cat.codes]
    atlas.obs["named"] = pd.Categorical(atlas.obs[key])
    for each in (key, "named"):
        cyl.tl.transfer_labels(adata, atlas, each)
    assert adata.obs[f"atlas_label_{key}"].tolist() == adata.obs["atlas_label_named"].tolist()


@pytest.mark.parametrize(
    ("key", "mean"),
    [("total_counts", 900), ("n_cells", 3), ("cluster_size", 3), ("nFeature_RNA", 9), ("x", 200)],
)
def test_whole_number_quantities_are_averaged(mapped, key, mean):
    adata, atlas = mapped
    atlas.obs[key] = np.random.default_rng(0).poisson(mean, atlas.n_obs)
    cyl.tl.transfer_labels(adata, atlas, key)
    np.testing.assert_allclose(
        adata.obs[f"atlas_label_{key}"], cyl.get.plan(adata) @ atlas.obs[key], rtol=1e-4
    )


def test_a_key_is_found_in_a_modality(embryo):
    adata, atlas = embryo
    mdata = md.MuData({"rna": adata})
    mdata["rna"].obs["layer"] = atlas.obs["germ_layer"][adata.obs["true_site"]].array
    cyl.tl.map_to_atlas(mdata, atlas, temperature=0.1)
    cyl.tl.transfer_labels(mdata, atlas, "layer", to="sites")
    assert (atlas.obs["atlas_label_layer"] == atlas.obs["germ_layer"]).mean() > 0.85

"""Slides, batches, cells that belong nowhere, and several assays."""

import anndata as ad
import mudata as md
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import cytolabe as cyl

# MuData warns of its own next release, and uses pandas in a deprecated way.


def error(data):
    return np.nanmean(np.linalg.norm(data.obsm["X_atlas"] - data.obsm["true_position"], axis=1))


def test_slides_that_overlap_equal_slides_that_do_not(embryo):
    adata, atlas = embryo
    is_back = atlas.obsm["spatial"][:, 0] > 0
    atlas.obs["slide"] = np.where(is_back, "back", "front")
    results = []
    for shift in (-200, 5000):
        moved = atlas.copy()
        moved.obsm["spatial"][is_back, 0] += shift
        mapped = cyl.tl.map_to_atlas(adata, moved, library_key="slide", copy=True)
        projected = cyl.tl.project_genes(mapped, moved, smooth=0.9)
        dots = cyl.pl.virtual_embryo(projected, "gap1").collections[0].get_offsets()
        sets = cyl.get.likely_sites(mapped).toarray()
        ring = cyl.pl.cell_location(mapped, moved, int(np.argmax(adata.obsm["true_position"][:, 0]))).lines[0]
        results.append(
            (mapped.obs["atlas_spread"], projected.X, np.sort(dots, axis=0), sets, ring.get_xydata())
        )
    for overlapping, apart in zip(*results, strict=True):
        np.testing.assert_allclose(overlapping, apart, rtol=1e-3, atol=1e-3)
    assert ((mapped.obs["atlas_library"] == "back") == (adata.obsm["true_position"][:, 0] > 0)).mean() > 0.9


def test_a_batch_effect_is_removed(embryo):
    adata, atlas = embryo
    adata.X, adata.obs["batch"] = np.log1p(adata.X.toarray()), np.arange(400) % 2
    expected = cyl.tl.map_to_atlas(adata, atlas, temperature=0.1, batch_key="batch", copy=True)
    adata.X[::2] = 2 * adata.X[::2] + np.random.default_rng(0).normal(0, 3, 160)
    pooled, apart = (
        cyl.tl.map_to_atlas(adata, atlas, temperature=0.1, batch_key=key, copy=True)
        for key in (None, "batch")
    )
    np.testing.assert_allclose(apart.obsm["atlas_plan"], expected.obsm["atlas_plan"], atol=1e-3)
    assert error(apart) < 0.6 * error(pooled)
    with pytest.raises(ValueError, match="fewer than 10 cells"):
        cyl.tl.map_to_atlas(adata, atlas, batch_key="true_site")


def test_cells_that_belong_nowhere_are_found_and_count_for_less(embryo):
    adata, atlas = embryo
    counts, is_alien = adata.X.toarray(), np.arange(400) < 40
    counts[is_alien] = np.random.default_rng(0).poisson(
        np.random.default_rng(1).gamma(0.5, 25, 160), (40, 160)
    )
    adata.X = counts
    adata.layers["alien"] = np.tile(is_alien[:, None], 160).astype(float)
    shares = []
    for relax_cells in (0, 0.3):
        cyl.tl.map_to_atlas(adata, atlas, temperature=0.1, relax_cells=relax_cells)
        assert roc_auc_score(is_alien, -adata.obs["atlas_match"]) > 0.98
        shares.append(cyl.tl.project_genes(adata, atlas, genes="gap1", layer="alien").X.mean())
    assert shares[0] == pytest.approx(0.1, abs=1e-3)
    assert shares[1] == pytest.approx(adata.obs["atlas_mass"][is_alien].sum() / 400, abs=1e-3)
    assert shares[1] < 0.02


def test_a_type_removed_from_osmfish_is_found(real_data):
    section = ad.read_h5ad(real_data / "osmfish" / "atlas.h5ad")
    adata, atlas = section[::2].copy(), section[1::2]
    cyl.tl.map_to_atlas(adata, atlas[atlas.obs["cluster"] != "Pyramidal L6"], temperature=0.2)
    assert roc_auc_score(adata.obs["cluster"] == "Pyramidal L6", -adata.obs["atlas_match"]) > 0.9


def test_structure_helps_a_few_markers(embryo):
    options = {"markers": ["gap1", "gap2", "dv1"], "temperature": 0.05, "copy": True}
    plain, structured = (cyl.tl.map_to_atlas(*embryo, structure=share, **options) for share in (0, 0.5))
    assert error(structured) < 0.8 * error(plain)
    cyl.tl.rank_spatial_genes(structured, embryo[1])
    assert (structured.var["atlas_pval"][structured.var["pattern"] == "flat"] < 0.05).mean() < 0.15
    with pytest.raises(ValueError, match="one by one"):
        cyl.tl.place_cells(embryo[0], structured, embryo[1])


def test_a_reconstruction_refuses_what_would_be_circular(embryo):
    adata, sites = embryo[0], embryo[1][:, []].copy()
    cyl.tl.reconstruct_tissue(adata, sites, n_starts=2)
    with pytest.raises(ValueError, match="depends on all its cells"):
        cyl.tl.rank_spatial_genes(adata, sites)
    with pytest.raises(ValueError, match="one by one"):
        cyl.tl.place_cells(adata, adata, sites)
    with pytest.raises(ValueError, match="no marker to draw"):
        cyl.pl.marker_fit(adata)
    assert cyl.get.likely_sites(adata).sum(axis=1).min() >= 1
    assert cyl.tl.positional_information(adata, sites).per_marker.empty


@pytest.fixture
def paired():
    return cyl.datasets.simulated_embryo(
        500, n_sites=600, n_markers=18, n_genes=120, depth=150, n_proteins=12
    )


def test_two_assays_locate_cells_better_than_either(paired, tmp_path):
    mdata, atlas = paired
    errors = {}
    cyl.tl.fuse_modalities(mdata)
    for name, options in {
        "rna": {"markers": {"rna": atlas.var_names[:18]}},
        "protein": {"markers": atlas.var_names[18:]},
        "both": {},
        "fused": {"fused_key": "fused"},
    }.items():
        cyl.tl.map_to_atlas(mdata, atlas, **options)
        errors[name] = error(mdata)
    assert max(errors["both"], errors["fused"]) < 0.8 * min(errors["rna"], errors["protein"])
    mdata.write(tmp_path / "cells.h5mu")
    mdata = md.read_h5mu(tmp_path / "cells.h5mu")
    proteins = cyl.tl.project_genes(mdata, atlas, modality="protein")
    assert np.corrcoef(proteins[:, "protein1"].X.ravel(), atlas[:, "protein1"].X.ravel())[0, 1] > 0.8
    cyl.tl.transfer_labels(mdata, atlas, "X_fused", to="sites")
    assert atlas.obsm["atlas_label_X_fused"].shape == (600, mdata.obsm["X_fused"].shape[1])
    cyl.tl.rank_spatial_genes(mdata, atlas, modality="protein")
    assert mdata["protein"].var["atlas_qval"].median() < 0.01


def test_cells_are_matched_by_name_and_may_lack_an_assay(paired):
    mdata, atlas = paired
    expected = cyl.tl.map_to_atlas(mdata, atlas, temperature=0.1, copy=True).obsm["atlas_plan"]
    turned = md.MuData({"rna": mdata["rna"].copy(), "protein": mdata["protein"][::-1].copy()})
    sites = md.MuData({"protein": atlas[:, 18:].copy(), "rna": atlas[:, :18].copy()})
    sites.obsm["spatial"] = atlas.obsm["spatial"]
    cyl.tl.map_to_atlas(turned, sites, temperature=0.1)
    np.testing.assert_allclose(cyl.get.plan(turned, cells=mdata.obs_names), expected, atol=1e-3)

    partial = md.MuData({"rna": mdata["rna"][:400].copy(), "protein": mdata["protein"][100:].copy()})
    partial.obsm["true_position"] = mdata.obsm["true_position"]
    cyl.tl.map_to_atlas(partial, atlas)
    assert not partial.obs["atlas_empty"].any()
    assert error(partial) < 35
    placed = cyl.tl.place_cells(partial, partial, atlas, copy=True)
    np.testing.assert_allclose(placed.obsm["atlas_plan"], partial.obsm["atlas_plan"], atol=1e-4)

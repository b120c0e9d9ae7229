"""Visium and Xenium files, as squidpy and scanpy read them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_allclose, assert_array_equal

import cytolabe as cyl


@pytest.fixture
def visium(sq, real_data):
    """Cells with the counts of the spots, mapped back onto them; and the spots."""
    spots = sq.read.visium(real_data / "visium")
    cells = ad.AnnData(spots.X.copy(), obs=spots.obs[[]], var=spots.var[[]])
    cyl.tl.map_to_atlas(cells, spots, temperature=0.01)
    return cells, spots


def test_visium_spots_return_to_their_places(visium):
    cells, spots = visium
    counts = spots.to_df()
    is_distinct = ~counts.div(counts.sum(axis=1), axis=0).round(5).duplicated(keep=False)
    assert is_distinct.sum() > 80
    assert_array_equal(cells.obsm["X_atlas"][is_distinct], spots.obsm["spatial"][is_distinct])


@pytest.mark.parametrize("what", ["placed cells", "projected genes"])
def test_scatter_on_the_visium_image(what, sq, visium):
    cells, spots = visium
    gene = spots.to_df().sum().idxmax()
    (library,) = spots.uns["spatial"].values()
    data = cyl.tl.project_genes(cells, spots)
    if what == "placed cells":
        data = cells
        data.obsm["spatial"] = cells.obsm["X_atlas"]
        data.uns["spatial"] = spots.uns["spatial"]
    ax = sq.pl.spatial_scatter(data, color=gene, return_ax=True)
    assert ax.images[0].get_array().shape[:2] == library["images"]["hires"].shape[:2]
    circles = ax.collections[0]
    scale = library["scalefactors"]["tissue_hires_scalef"]
    centres = np.array([path.get_extents().get_points().mean(axis=0) for path in circles.get_paths()])
    drawn = np.column_stack([np.rint(centres / scale), circles.get_array()])
    expected = np.column_stack([data.obsm["spatial"], data.to_df()[gene]])
    assert_allclose(sorted(map(tuple, drawn)), sorted(map(tuple, expected)))


def test_a_visium_section_is_drawn_as_its_image_is(visium):
    projected = cyl.tl.project_genes(*visium)
    dots = cyl.pl.virtual_embryo(projected, projected.var_names[0], image=False).collections[0]
    assert_allclose(dots.get_offsets(), projected.obsm["spatial"] * [1, -1])


@pytest.fixture(scope="module")
def xenium(real_data):
    """Some of the section, and every empty cell; dealt into an atlas and cells."""
    section = sc.read_10x_h5(real_data / "xenium" / "cell_feature_matrix.h5", gex_only=False)
    table = pd.read_csv(real_data / "xenium" / "cells.csv.gz", dtype={"cell_id": str}, index_col="cell_id")
    section.obsm["spatial"] = table.loc[section.obs_names, ["x_centroid", "y_centroid"]].to_numpy()
    section.obs["empty"] = table.loc[section.obs_names, "transcript_counts"].to_numpy() == 0
    section = section[section.obs["empty"] | (np.arange(section.n_obs) % 25 == 0)]
    return section[::2].copy(), section[1::2].copy()


def test_xeniums_control_probes_and_empty_cells_are_no_evidence(xenium):
    cells, atlas = xenium
    genes = cells.var["feature_types"] == "Gene Expression"
    is_empty = cells.obs["empty"].to_numpy()
    assert is_empty.any() and cells[:, ~genes].X.nnz  # noqa: PT018
    raw = cyl.tl.map_to_atlas(cells, atlas, temperature=0.1, copy=True)
    clean = cyl.tl.map_to_atlas(cells[~is_empty, genes], atlas[:, genes], temperature=0.1, copy=True)
    assert list(raw.uns["atlas"]["markers"].index) == list(cells.var_names[genes])
    assert_array_equal(raw.obs["atlas_empty"], is_empty)
    assert np.isnan(raw.obsm["X_atlas"][is_empty]).all()
    assert_allclose(cyl.get.plan(raw)[~is_empty], cyl.get.plan(clean), atol=1e-4)
    patterns = (cyl.tl.project_genes(each, atlas, genes=["Gad1", "Gfap"]).X for each in (raw, clean))
    assert_allclose(*patterns, atol=1e-3)


def test_xeniums_control_probes_and_empty_cells_do_not_change_a_fusion(xenium):
    cells = xenium[0]
    genes = cells.var["feature_types"] == "Gene Expression"
    is_empty = cells.obs["empty"].to_numpy()
    raw, clean = (cyl.tl.fuse_modalities(each, copy=True) for each in (cells, cells[:, genes]))
    assert_allclose(raw.obsm["X_fused"], clean.obsm["X_fused"], atol=1e-4)
    assert not raw.obs["fused_weight_rna"][is_empty].any()


def test_placed_xenium_cells_make_a_spatial_graph(sq, xenium):
    cells = cyl.tl.map_to_atlas(*xenium, temperature=0.1, copy=True)
    placed = cells[~cells.obs["atlas_empty"]].copy()
    sq.gr.spatial_neighbors_knn(placed, spatial_key="X_atlas")
    assert placed.obsp["spatial_connectivities"].sum() == 6 * placed.n_obs


def test_a_repeated_gene_symbol_is_left_out_or_matched_by_its_id(xenium):
    cells, atlas = (each.copy() for each in xenium)
    expected = cyl.tl.map_to_atlas(cells, atlas, temperature=0.1, copy=True)
    without_ids = cells.copy()
    cells.var_names = without_ids.var_names = cells.var_names.where(cells.var_names != "Gfap", "Gad1")
    del without_ids.var["gene_ids"]
    cyl.tl.map_to_atlas(without_ids, atlas, temperature=0.1)
    assert set(without_ids.uns["atlas"]["unmatched_markers"]) == {"Gad1", "Gfap"}
    for options in ({}, {"gene_symbols": "gene_ids", "atlas_gene_symbols": "gene_ids"}):
        cyl.tl.map_to_atlas(cells, atlas, temperature=0.1, **options)
        assert_allclose(cyl.get.plan(cells), cyl.get.plan(expected), atol=1e-5)
    with pytest.raises(ValueError, match="several genes named 'Gad1'"):
        cyl.tl.project_genes(cells, atlas, genes="Gad1")

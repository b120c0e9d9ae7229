import logging

import anndata as ad
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import cytolabe as cyl
from cytolabe._numerics.moments import pearson


def patterns(points, n_genes=80):
    peaks = np.random.default_rng(0).random((n_genes, 2)) * [2, 1]
    return 0.3 + 12 * np.exp(-cdist(points, peaks, "sqeuclidean") / 0.25)


def cells_at(points):
    counts = np.random.default_rng(1).poisson(patterns(points))
    cells = ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obsm={"truth": points})
    cells.obs_names = "cell" + cells.obs_names
    cells.var_names = "gene" + cells.var_names
    return cells


def expected_positions(cells, sites):
    return cyl.get.plan(cells) @ sites.obsm["spatial"]


def recovery(cells, sites):
    positions = expected_positions(cells, sites)
    return pearson(positions, cells.obsm["truth"][:, : positions.shape[1]])


@pytest.fixture
def sheet():
    """Cells from a 2 x 1 rectangle, and a grid over it."""
    return cells_at(np.random.default_rng(2).random((300, 2)) * [2, 1]), cyl.geometry.grid(
        16, 8, spacing=1 / 8
    )


@pytest.fixture
def strip():
    """Cells from a line of length 2, and nine sites along it."""
    return cells_at(np.random.default_rng(2).random((200, 2)) * [2, 0]), cyl.geometry.line(9, spacing=1 / 4)


def test_a_sheet_is_recovered_up_to_mirror_images(sheet, caplog):
    with caplog.at_level(logging.INFO, "cytolabe"):
        cyl.tl.reconstruct_tissue(*sheet)
    assert (abs(recovery(*sheet)) > 0.9).all()
    record = sheet[0].uns["atlas"]
    assert record["converged"]
    assert record["better_than_shuffled"]
    assert record["agreement"] > 0.2
    assert record["starts"]["objective"].is_monotonic_decreasing
    assert "mirror images" in caplog.text


@pytest.mark.parametrize("genes", [[0, 1], [5, 6, 7, 8]])
def test_a_few_markers_fix_the_orientation(sheet, genes):
    cells, grid = sheet
    values = np.log1p(patterns(grid.obsm["spatial"]))
    sites = cyl.geometry.from_points(grid.obsm["spatial"], markers={f"gene{j}": values[:, j] for j in genes})
    cyl.tl.reconstruct_tissue(cells, sites)
    assert (recovery(cells, sites) > 0.9).all()
    assert (cells.uns["atlas"]["markers"]["in_sample_r"] > 0.8).all()
    cyl.pl.marker_fit(cells)
    cyl.tl.reconstruct_tissue(cells, sites, markers=[], n_starts=2)
    assert cells.uns["atlas"]["structure"] == 1


@pytest.mark.parametrize(("site", "sign"), [("8", 1), (0.0, -1)])
def test_a_gene_fixes_the_orientation(strip, site, sign):
    cells = strip[0]
    rising = cells.var_names[np.argmax(cells.X.T @ (cells.obsm["truth"][:, 0] - 1))]
    cyl.tl.reconstruct_tissue(*strip, orient={rising: site})
    assert sign * recovery(*strip) > 0.95


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1)])
def test_a_few_cells_fix_the_orientation(sheet, signs):
    cells = sheet[0]
    middle = np.array([1, 0.5])
    known = {cells.obs_names[i]: middle + (cells.obsm["truth"][i] - middle) * signs for i in range(4)}
    cyl.tl.reconstruct_tissue(*sheet, orient=known)
    assert (signs * recovery(*sheet) > 0.9).all()


def test_shuffled_genes_are_called_out(sheet, caplog):
    cells = ad.AnnData(np.random.default_rng(0).permuted(sheet[0].X.toarray(), axis=0))
    cyl.tl.reconstruct_tissue(cells, sheet[1], n_starts=4)
    assert [each.levelname for each in caplog.records if "no spatial order" in each.message] == ["WARNING"]
    assert not cells.uns["atlas"]["better_than_shuffled"]


@pytest.mark.parametrize("flaw", ["stray point", "two pieces", "repeated sites"])
def test_a_flawed_geometry_still_works(sheet, flaw):
    cells = sheet[0]
    points = sheet[1].obsm["spatial"]
    flawed = {
        "stray point": np.vstack([points, [1e4, 1e4]]),
        "two pieces": points + (points[:, :1] >= 1) * [0.6, 0],
        "repeated sites": points.repeat(12, axis=0),
    }[flaw]
    cyl.tl.reconstruct_tissue(cells, cyl.geometry.from_points(flawed), n_starts=8)
    for axis in range(2):
        assert abs(spearmanr(cells.obsm["X_atlas"][:, axis], cells.obsm["truth"][:, axis]).statistic) > 0.85


def test_cells_in_separate_clusters_are_ordered():
    cells = cells_at(np.repeat(np.linspace(0, 2, 5), 40)[:, None] * [1, 0])
    sites = cyl.geometry.line(5)
    cyl.tl.reconstruct_tissue(cells, sites)
    assert abs(recovery(cells, sites)) > 0.95


def test_a_small_foreign_cluster_does_not_become_the_axis(strip):
    cells, sites = strip
    counts = cells.X.toarray()
    counts[:14] = np.random.default_rng(0).poisson(np.arange(80) % 4 // 3 * 40.0, (14, 80))
    cells.X = counts
    cyl.tl.reconstruct_tissue(cells, sites)
    assert abs(recovery(cells[14:], sites)) > 0.9


def test_sites_receive_their_density_and_empty_cells_move_no_other(strip):
    cells, sites = strip
    density = np.array([0, 1, 1, 2, 2, 2, 1, 1, 0])
    padded = ad.concat([cells, ad.AnnData(sparse.csr_matrix((3, 80), dtype=np.float32), var=cells.var)])
    for each in (cells, padded):
        cyl.tl.reconstruct_tissue(each, sites, density=density)
    np.testing.assert_allclose(cyl.get.plan(cells).mean(axis=0), density / 10, atol=1e-4)
    np.testing.assert_allclose(cyl.get.plan(padded)[:200], cyl.get.plan(cells), atol=1e-3)
    assert padded.obs["atlas_empty"].sum() == 3


def test_runs_repeat_whatever_the_storage_and_units(strip):
    cells, sites = strip
    first = cyl.tl.reconstruct_tissue(cells, sites, copy=True)
    assert "atlas" not in cells.uns
    cells.layers["counts"] = cells.X.toarray().astype(int)
    cells.X = None
    cyl.tl.reconstruct_tissue(cells, cyl.geometry.line(9, spacing=1024), layer="counts", key_added="again")
    np.testing.assert_allclose(cells.obsm["again_plan"], first.obsm["atlas_plan"], atol=1e-3)


def test_an_embedding_replaces_the_genes(strip):
    cells, sites = strip
    cells.obsm["folded"] = abs(cells.obsm["truth"] - 1)
    cyl.tl.reconstruct_tissue(cells, sites, use_rep="folded")
    assert abs(spearmanr(expected_positions(cells, sites), cells.obsm["folded"][:, 0]).statistic) > 0.95


def test_the_smallest_tissue():
    cells = cells_at(np.repeat([[0.0, 0], [2, 0]], 5, axis=0))
    cyl.tl.reconstruct_tissue(cells, cyl.geometry.line(2), orient={"cell0": "0"})
    assert cells.obs["atlas_site"].tolist() == ["0"] * 5 + ["1"] * 5


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_a_saved_result_is_read_and_drawn(strip, tmp_path, kind):
    cells, sites = strip
    cyl.tl.reconstruct_tissue(cells, sites, store_plan=False)
    getattr(cells, f"write_{kind}")(tmp_path / f"cells.{kind}")
    loaded = getattr(ad, f"read_{kind}")(tmp_path / f"cells.{kind}")
    plan = cyl.get.plan(loaded)
    projected = cyl.tl.project_genes(loaded, sites)
    totals = np.asarray(cells.X.sum(axis=1))
    logged = np.log1p(cells.X.toarray() / totals * np.median(totals))
    np.testing.assert_allclose(projected.X, plan.T @ logged / plan.sum(axis=0)[:, None], rtol=1e-3)
    cyl.pl.virtual_embryo(projected, "gene0")
    cyl.pl.cell_location(loaded, sites, "cell0")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"structure": 2}, ValueError, "structure"),
        ({"temperature": 0}, ValueError, "temperature"),
        ({"n_starts": 0}, ValueError, "n_starts"),
        ({"use_rep": "X_pca"}, KeyError, "not in adata.obsm"),
        ({"markers": ["gene0"]}, ValueError, "sites holds no expression"),
        ({"orient": "gene0"}, TypeError, "must map"),
        ({"orient": {"Ada": "0"}}, KeyError, "neither a cell nor a gene"),
        ({"orient": {"gene0": "tip"}}, KeyError, "sites are named like"),
        ({"orient": {"gene0": (0, 1)}}, ValueError, "1 coordinates"),
        ({"density": np.eye(9)[0]}, ValueError, "two positions"),
    ],
)
def test_bad_options_are_named_and_change_nothing(strip, options, error, message):
    with pytest.raises(error, match=message):
        cyl.tl.reconstruct_tissue(*strip, **options)
    assert not strip[0].uns
    assert strip[0].obs.empty


def test_bad_data_are_named(strip):
    cells, sites = strip
    with pytest.raises(TypeError, match="from_points"):
        cyl.tl.reconstruct_tissue(cells, sites.obsm["spatial"])
    with pytest.raises(ValueError, match="from 5 cells"):
        cyl.tl.reconstruct_tissue(cells[:5].copy(), sites)
    with pytest.raises(ValueError, match="No gene varies"):
        cyl.tl.reconstruct_tissue(ad.AnnData(np.ones((20, 10))), sites)
    cells.X.data[0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        cyl.tl.reconstruct_tissue(cells, sites)


def test_the_villus_is_ordered_without_markers(real_data):
    cells = ad.read_h5ad(real_data / "intestine" / "cells.h5ad")
    sites = cyl.geometry.line(7)
    cyl.tl.reconstruct_tissue(cells, sites, orient={"Ada": "6"})
    assert spearmanr(expected_positions(cells, sites), cells.obs["zone"].astype(int)).statistic >= 0.96


def test_noise_free_markers_name_the_site(fly):
    atlas = fly[1][::5].copy()
    cells = ad.AnnData(atlas.X[::-1].copy(), var=atlas.var)
    cyl.tl.reconstruct_tissue(cells, atlas, markers=["ftz", "sna", "hb", "Kr"])
    assert pearson(cyl.tl.project_genes(cells, atlas).X, atlas.X).mean() > 0.98

"""Data on disk or on a cluster give what data in memory give, and what cannot fit is refused."""

import tracemalloc
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse

import cytolabe as cyl
from cytolabe._data import inputs
from cytolabe._matrix import blocks
from cytolabe._transport.backends import dask as cluster_module
from cytolabe._transport.backends import sampled, tiles

pytestmark = pytest.mark.filterwarnings(
    "ignore:Writing zarr v2 data", "ignore:Consolidated metadata is", "ignore:zarr v3 autosharding"
)


def on_dask(adata, rows=50):
    lazy = adata.copy()
    lazy.X = da.from_array(sparse.csr_matrix(adata.X).toarray(), (rows, -1)).map_blocks(sparse.csr_matrix)
    return lazy


def assert_same_map(adata, expected, atol=2e-4):
    assert adata.uns["atlas"]["temperature"] == expected.uns["atlas"]["temperature"]
    np.testing.assert_allclose(cyl.get.plan(adata), cyl.get.plan(expected), atol=atol)
    for column in ("atlas_entropy", "atlas_match"):
        np.testing.assert_allclose(adata.obs[column], expected.obs[column], atol=50 * atol)
    assert (adata.obs["atlas_site"].astype(str) == expected.obs["atlas_site"].astype(str)).mean() > 0.98


def assert_same_genes(projected, expected):
    np.testing.assert_allclose(np.asarray(projected.X), expected.X, atol=2e-3)
    pd.testing.assert_frame_equal(projected.var, expected.var, atol=2e-3, check_categorical=False)
    np.testing.assert_allclose(projected.obs["atlas_mass"], expected.obs["atlas_mass"], atol=2e-3)


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        *((kind, "backed") for kind in (np.asarray, sparse.csr_matrix, sparse.csc_matrix)),
        *((kind, "zarr") for kind in (np.asarray, sparse.csr_matrix, sparse.csc_matrix)),
        (sparse.csr_matrix, "h5ad"),
    ],
)
def test_files_stream(mapped, embryo, tmp_path, monkeypatch, kind, how):
    adata, atlas = embryo
    path = tmp_path / f"cells.{'zarr' if how == 'zarr' else 'h5ad'}"
    expected = cyl.tl.project_genes(*mapped)
    adata.X = kind(sparse.csr_matrix(adata.X).toarray())
    adata.write_zarr(path) if how == "zarr" else adata.write_h5ad(path)
    atlas.write_zarr(tmp_path / "atlas.zarr")
    monkeypatch.setattr(cyl.settings, "memory", 1_200_000)
    adata = ad.read_h5ad(path, backed="r") if how == "backed" else ad.experimental.read_lazy(path)
    atlas = ad.experimental.read_lazy(tmp_path / "atlas.zarr")
    cyl.tl.map_to_atlas(adata, atlas)
    assert_same_map(adata, mapped[0])
    assert_same_genes(cyl.tl.project_genes(adata, atlas), expected)
    assert adata.isbacked or isinstance(adata.X, da.Array)


def test_a_view_of_a_backed_file_is_refused_before_the_work(embryo, tmp_path):
    embryo[0].write_h5ad(tmp_path / "cells.h5ad")
    view = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")[:100]
    with pytest.raises(ValueError, match="copy=True"):
        cyl.tl.map_to_atlas(view, embryo[1])
    assert_same_map(
        *(cyl.tl.map_to_atlas(x, embryo[1], temperature=0.2, copy=True) for x in (view, embryo[0][:100]))
    )


def test_a_saved_map_works_when_read_lazily(mapped, tmp_path):
    adata, atlas = mapped
    atlas.obs["half"] = np.where(
        atlas.obsm["spatial"][:, 0] > np.median(atlas.obsm["spatial"][:, 0]), "a", "b"
    )
    adata.write_zarr(tmp_path / "cells.zarr")
    lazy = ad.experimental.read_lazy(tmp_path / "cells.zarr")
    assert (cyl.get.likely_sites(lazy) != cyl.get.likely_sites(adata)).nnz == 0
    for each in (adata, lazy):
        cyl.tl.transfer_labels(each, atlas, "half")
        cyl.tl.rank_spatial_genes(each, atlas)
        cyl.tl.assign_cells(each, atlas)
    pd.testing.assert_frame_equal(
        lazy.obs.astype(str), adata.obs.astype(str), check_like=True, check_index_type=False
    )
    np.testing.assert_allclose(lazy.var["atlas_score"], adata.var["atlas_score"], rtol=1e-3)
    assert cyl.tl.positional_information(lazy, atlas).bits == cyl.tl.positional_information(adata, atlas).bits
    assert_same_map(cyl.tl.place_cells(lazy, lazy, atlas, copy=True), adata)


@pytest.fixture
def several_blocks(monkeypatch):
    monkeypatch.setattr(cyl.settings, "memory", 1_200_000)


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 0.1, "relax_cells": 0.3, "batch_key": "batch", "cost": "quantile"}]
)
def test_a_cluster_equals_memory(embryo, cluster, monkeypatch, options):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 150_000)
    adata, atlas = embryo
    adata.obs["batch"] = np.arange(adata.n_obs) % 2
    adata.X = sparse.csr_matrix(sparse.csr_matrix(adata.X).multiply(np.arange(adata.n_obs)[:, None] % 90 > 0))
    options = options | {"density": np.arange(atlas.n_obs) % 9}
    lazy = cyl.tl.map_to_atlas(on_dask(adata), atlas, copy=True, **options)
    cyl.tl.map_to_atlas(adata, atlas, **options)
    assert_same_map(lazy, adata)
    assert_same_genes(cyl.tl.project_genes(lazy, atlas), cyl.tl.project_genes(adata, atlas))


def test_a_sampled_map_is_the_same_on_a_cluster_and_says_so(embryo, cluster, monkeypatch, caplog):
    monkeypatch.setattr(sampled, "PARTNERS", 36)
    monkeypatch.setattr(tiles, "_ROWS_PER_CLUSTER", 16)
    adata, atlas = embryo
    options = {"temperature": 3.0, "relax": 0.7, "store_plan": False, "copy": True}
    exact = cyl.tl.map_to_atlas(adata, atlas, tolerance=1e-4, **options)
    assert "sampled" not in caplog.text
    lazy = cyl.tl.map_to_atlas(on_dask(adata, 200), atlas, **options)
    local = cyl.tl.map_to_atlas(adata, atlas, **options)
    assert "sampled" in caplog.text
    assert exact.uns["atlas"]["sampling_error"] == 0 < lazy.uns["atlas"]["sampling_error"] <= 0.03
    assert_same_map(lazy, local)
    assert_same_genes(cyl.tl.project_genes(lazy, atlas), cyl.tl.project_genes(local, atlas))
    assert 0 < np.abs(cyl.get.plan(local) - cyl.get.plan(exact)).sum(axis=1).mean() < 0.05


def test_a_pass_moves_only_site_sized_vectors(embryo, cluster, several_blocks, monkeypatch):
    adata, atlas = embryo
    sweep = cluster_module.ClusterKernel.sweep
    returned = []

    def watched(self, potential, cell_mass):
        assert all(cluster.who_has(cluster.futures_of(self._points)).values())
        returned.append(sum(part.size for part in sweep(self, potential, cell_mass)))
        return sweep(self, potential, cell_mass)

    monkeypatch.setattr(cluster_module.ClusterKernel, "sweep", watched)
    cyl.tl.map_to_atlas(on_dask(adata), atlas, temperature=0.5)
    assert set(returned) == {atlas.n_obs + 1}


@pytest.mark.parametrize("step", ["solve", "project"])
def test_a_worker_may_die_midway(embryo, kill_a_worker_midway, several_blocks, step):
    adata, atlas = embryo
    lazy = on_dask(adata)
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.05)
    if step == "solve":
        with kill_a_worker_midway(after=130):
            cyl.tl.map_to_atlas(lazy, atlas, temperature=0.05)
        assert_same_map(lazy, adata)
    else:
        with kill_a_worker_midway(after=50):
            projected = cyl.tl.project_genes(on_dask(adata), atlas)
        assert_same_genes(projected, cyl.tl.project_genes(adata, atlas))


def test_projection_streams_to_a_store(mapped, tmp_path, several_blocks):
    adata, atlas = mapped
    atlas.obs["layer"] = "L2/3"
    atlas.uns["spatial"] = {"slide": {"scalefactors": {"spot": 2.0}}}
    expected = cyl.tl.project_genes(adata, atlas, level=0.9)
    store = tmp_path / "genes.zarr"
    returned = cyl.tl.project_genes(adata, atlas, level=0.9, store=store)
    assert isinstance(returned.X, da.Array)
    for projected in (returned, ad.read_zarr(store)):
        assert_same_genes(projected, expected)
        np.testing.assert_array_equal(projected.layers["upper"], expected.layers["upper"])
        np.testing.assert_array_equal(projected.obsm["spatial"], atlas.obsm["spatial"])
        assert projected.uns == expected.uns
    similar = cyl.get.similar_genes(ad.experimental.read_lazy(store), "gap1")
    assert list(similar.index) == list(cyl.get.similar_genes(expected, "gap1").index)
    with pytest.raises(FileExistsError, match="another `store`"):
        cyl.tl.project_genes(adata, atlas, store=store)
    assert_same_genes(ad.read_zarr(store), expected)


def test_a_failed_projection_leaves_no_store(mapped, tmp_path, several_blocks):
    adata, atlas = mapped
    adata.layers["broken"] = np.ones(adata.shape) * np.r_[np.arange(adata.n_vars - 1) / 7, np.nan]
    with pytest.raises(ValueError, match="NaN"):
        cyl.tl.project_genes(adata, atlas, layer="broken", store=tmp_path / "genes.zarr")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (cyl.tl.project_genes, "160 genes at 500 sites would take .* `store="),
        (lambda adata, _: cyl.get.plan(adata), "400 cells by 500 sites would take .* `top_k`"),
        (lambda adata, _: cyl.get.plan(adata, top_k=100), "top 100 sites .* lower `top_k`"),
        (lambda adata, _: cyl.get.likely_sites(adata, cells=np.arange(4000) % 400), "would take .* `cells`"),
        (lambda *both: cyl.tl.map_to_atlas(*both, store_plan=True), "would take .* `store_plan`"),
        (lambda *both: cyl.tl.transfer_labels(*both, "name"), "500 values .* would take"),
    ],
)
def test_a_result_that_cannot_fit_is_refused(mapped, monkeypatch, call, message):
    mapped[1].obs["name"] = mapped[1].obs_names
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10_000))
    with pytest.raises(MemoryError, match=message):
        call(*mapped)


def test_a_table_that_cannot_fit_is_refused(tmp_path, monkeypatch):
    (tmp_path / "atlas.csv").write_text("x,y,eve\n" + "0,1,0.5\n" * 200)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10_000))
    with pytest.raises(MemoryError, match=r"Reading atlas.csv would take .* vendor's output"):
        cyl.io.read_atlas(tmp_path / "atlas.csv")


def test_learning_on_a_sample_changes_little(monkeypatch):
    adata, atlas = cyl.datasets.simulated_embryo(3000, n_sites=60, n_markers=30, n_genes=160)
    adata.obs["batch"] = np.arange(adata.n_obs) < 40
    options = {"temperature": 0.2, "denoise": True, "batch_key": "batch", "copy": True}
    on_all = cyl.tl.map_to_atlas(adata, atlas, **options)
    monkeypatch.setattr(inputs, "FIT_CELLS", 1000)
    monkeypatch.setattr(inputs, "_FEWEST_OF_A_KIND", 100)
    sampled = cyl.tl.map_to_atlas(adata, atlas, **options)
    plan = cyl.get.plan(sampled)
    assert 0 < np.abs(plan - cyl.get.plan(on_all)).sum(axis=1).mean() < 0.15
    np.testing.assert_allclose(plan.sum(axis=0), 50, rtol=2e-3)
    np.testing.assert_allclose(
        cyl.get.plan(cyl.tl.place_cells(adata, sampled, atlas, copy=True)), plan, atol=1e-5
    )
    rare = [each.uns["atlas"]["scalers"]["measured"]["0"]["center"] for each in (sampled, on_all)]
    np.testing.assert_allclose(*rare)


def test_the_memory_setting_bounds_the_working_set(monkeypatch, mapped):
    adata, atlas = cyl.datasets.simulated_embryo(20_000, n_sites=2000, n_markers=10, n_genes=600)
    monkeypatch.setattr(cyl.settings, "memory", 24 * 2**20)  # the kernel alone would take 150 MiB
    tracemalloc.start()
    try:
        cyl.tl.map_to_atlas(adata, atlas, temperature=0.5, store_plan=False)
        cyl.tl.project_genes(adata, atlas)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * cyl.settings.memory


def state(adata):
    return (
        adata.obs.to_csv(),
        adata.var.to_csv(),
        {key: np.asarray(x).tobytes() for key, x in adata.obsm.items()},
        repr(adata.uns),
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda *both: cyl.tl.map_to_atlas(*both, temperature=0.3, store_plan=False),
        lambda *both: cyl.tl.transfer_labels(*both, "half"),
        lambda adata, atlas: cyl.tl.place_cells(adata, adata, atlas, store_plan=False),
    ],
)
def test_an_interrupt_changes_nothing(mapped, call, interrupt):
    adata, atlas = mapped
    atlas.obs["half"] = np.arange(atlas.n_obs) % 2 == 0
    before = state(adata), state(atlas)
    call(adata.copy(), atlas)  # imports and compiles
    for within in ("_transport", "_store"):
        folder = str(Path(cyl.__file__).parent / within)
        n_lines = interrupt(partial(call, adata.copy(), atlas), at=-1, within=folder)
        # The write is the last lines in _store; its very last ones come after it is complete.
        for at in (
            (n_lines // 4, n_lines // 2) if within == "_transport" else range(n_lines - 14, n_lines - 4, 3)
        ):
            with pytest.raises(KeyboardInterrupt):
                interrupt(partial(call, adata, atlas), at=at, within=folder)
            assert (state(adata), state(atlas)) == before

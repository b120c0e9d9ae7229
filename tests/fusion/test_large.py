"""Cells on disk and on a cluster give the result of cells in memory; a call that stops changes nothing."""

import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from numpy.testing import assert_allclose
from scipy import sparse

import cytolabe as cyl
from cytolabe._fusion.learned import constants as joining
from cytolabe._fusion.learned.sensor import constants

pytestmark = pytest.mark.filterwarnings(
    "ignore:From 0.4 .update",
    "ignore:The inplace keyword",
    "ignore:Writing zarr v2",
    "ignore:Consolidated metadata",
    "ignore:This setting will be removed",
)

KNOWN = {"noise": {"a": [1.0, 2.0]}, "prior": ([0, 0], 4)}


def assert_same(result, expected):
    assert_allclose(result.obsm["X_fused"], expected.obsm["X_fused"], atol=2e-3)
    assert_allclose(result.obs["fused_conflict"], expected.obs["fused_conflict"], atol=2e-3)


def side_by_side(counts):
    types = ["Gene Expression"] * 400 + ["Antibody Capture"] * 20
    var = pd.DataFrame({"feature_types": pd.Categorical(types)}, index=[f"f{i}" for i in range(420)])
    return ad.AnnData(sparse.csr_matrix(np.hstack([counts["rna"], counts["adt"]])), var=var)


def replicated(n_cells=200):
    rng = np.random.default_rng(0)
    readings = rng.normal(size=(n_cells, 1, 2)) + rng.normal(size=(2, n_cells, 4, 2))
    readings[1, ::7, 0, 1] = np.nan
    return ad.AnnData(
        obs=pd.DataFrame(index=np.arange(n_cells).astype(str)), obsm=dict(zip("ab", readings, strict=True))
    )


@pytest.mark.parametrize("how", ["backed", "lazy h5ad", "lazy zarr"])
def test_one_anndata_on_disk(how, fitted, counts, tmp_path, little_memory):
    store = "zarr" if how == "lazy zarr" else "h5ad"
    getattr(side_by_side(counts), f"write_{store}")(path := tmp_path / f"cells.{store}")
    adata = ad.read_h5ad(path, backed="r") if how == "backed" else ad.experimental.read_lazy(path)
    cyl.tl.fuse_modalities(adata)
    assert not sparse.issparse(adata.X)
    adata.file.close()
    assert list(adata.uns["fused"]["modalities"]) == ["rna", "protein"]
    assert_same(adata, fitted)


def test_a_backed_mudata(fitted, counts, bundle, tmp_path, little_memory):
    bundle({**counts, "rna": sparse.csr_matrix(counts["rna"])}).write_h5mu(tmp_path / "cells.h5mu")
    mdata = md.read_h5mu(tmp_path / "cells.h5mu", backed=True)
    cyl.tl.fuse_modalities(mdata)
    assert_same(mdata, fitted)
    with pytest.raises(ValueError, match="backed MuData cannot be copied"):
        cyl.tl.fuse_modalities(mdata, copy=True)
    with pytest.raises(ValueError, match="view of a backed AnnData"):
        cyl.tl.fuse_modalities(mdata["rna"][:100])
    mdata.file.close()


def test_a_mudata_of_lazy_modalities_on_a_cluster(fitted, counts, bundle, tmp_path, cluster, little_memory):
    bundle({**counts, "rna": sparse.csr_matrix(counts["rna"])}).write_zarr(tmp_path / "cells.zarr")
    store, parts = zarr.open_group(tmp_path / "cells.zarr", mode="r"), {}
    for name in counts:
        parts[name] = adata = ad.experimental.read_lazy(store["mod"][name])
        adata.obs, adata.var = adata.obs.to_memory(), adata.var.to_memory()
    mdata = md.MuData(parts)
    cyl.tl.fuse_modalities(mdata)
    assert_same(mdata, fitted)


def test_a_worker_dies_midway(counts, cluster, kill_a_worker_midway, little_memory, monkeypatch):
    monkeypatch.setattr(constants, "SAMPLE_CELLS", 250)
    adata = side_by_side(counts)
    expected = cyl.tl.fuse_modalities(adata, copy=True)
    adata.X = da.from_array(adata.X, chunks=(50, -1))
    with kill_a_worker_midway(after=8):
        cyl.tl.fuse_modalities(adata)
    assert_same(adata, expected)


def test_known_sensors_on_a_cluster(tmp_path, cluster, monkeypatch):
    adata = replicated()
    adata.obsm["c"] = pd.DataFrame(adata.obsm["a"][:, 0] ** 3, adata.obs_names, ["x", "y"])
    expected = cyl.tl.fuse_modalities(adata, list("abc"), copy=True, **KNOWN)
    adata.write_zarr(tmp_path / "cells.zarr")
    lazy = ad.experimental.read_lazy(tmp_path / "cells.zarr")
    lazy.obsm["b"] = lazy.obsm["b"].rechunk((50, 3, 1))
    monkeypatch.setattr(cyl.settings, "memory", 30_000)
    cyl.tl.fuse_modalities(lazy, list("abc"), **KNOWN)
    assert_allclose(lazy.obsm["X_fused"], expected.obsm["X_fused"], atol=1e-9)
    assert_allclose(cyl.get.covariance(lazy), cyl.get.covariance(expected), atol=1e-9)


def test_tasks_return_a_small_part_of_what_they_read_in_two_passes(simulate, monkeypatch):
    from dask.callbacks import Callback
    from dask.sizeof import sizeof

    monkeypatch.setattr(constants, "SAMPLE_CELLS", 200)
    adata, chunks_read, returned = side_by_side(simulate(4000)[0]), [], []
    whole = sizeof(adata.X)
    lazy = da.from_array(adata.X, chunks=(500, -1))
    adata.X = lazy.map_blocks(lambda chunk: chunks_read.append(1) or chunk, meta=lazy._meta)
    with Callback(
        posttask=lambda key, result, *_: isinstance(result, list) and returned.append(sizeof(result))
    ):
        cyl.tl.fuse_modalities(adata)
    assert len(chunks_read) == 2 * 8
    assert 0 < sum(returned) < whole / 4


@pytest.mark.parametrize("sensors", ["known", "learned"])
def test_the_working_set_is_far_below_the_matrix(sensors, fitted, counts, bundle, monkeypatch):
    if sensors == "known":
        matrix = np.zeros((2000, 2000, 2))
        data, options = ad.AnnData(obs=replicated(2000).obs, obsm={"a": matrix}), KNOWN
    else:
        matrix = np.tile(counts["rna"].astype(float), (30, 1))
        data, options = bundle({"rna": matrix}), {"reference": fitted}
    cyl.tl.fuse_modalities(data[:9], copy=True, **options)  # compiles
    monkeypatch.setattr(cyl.settings, "memory", 2**22)
    tracemalloc.start()
    cyl.tl.fuse_modalities(data, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 4


def test_a_modality_that_few_cells_have_is_still_linked(simulate, fuse, monkeypatch):
    monkeypatch.setattr(joining, "JOINT_CELLS", 300)
    counts = simulate(3000)[0]
    truth = np.log1p(counts["adt"][300:] / 3)
    counts["adt"][300:] = np.nan
    predicted = cyl.tl.predict_modality(fuse(counts), "adt").X[300:]
    truth -= truth.mean(axis=1, keepdims=True)
    assert (predicted - truth).var(axis=0).sum() < 0.5 * truth.var(axis=0).sum()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: cyl.tl.fuse_modalities(data, key_added="again"), "fusion of 600 cells .* in parts"),
        (lambda data: cyl.tl.fuse_modalities(replicated(), **KNOWN), "fusion of 200 cells .* in parts"),
        (lambda data: cyl.tl.predict_modality(data, "rna"), "400 features in 600 cells .* fewer `features`"),
        (cyl.get.covariance, "covariances of 600 cells .* GiB.* fewer `cells` or `dims`"),
    ],
)
def test_a_result_that_cannot_fit_is_refused(call, message, fitted, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(MemoryError, match=message):
        call(fitted)


@pytest.mark.parametrize("sensors", ["known", "learned"])
@pytest.mark.parametrize("within", ["_fusion", "_store"])
def test_an_interrupt_leaves_the_earlier_result_whole(sensors, within, fitted, interrupt):
    if sensors == "known":
        data, options = cyl.tl.fuse_modalities(replicated(), copy=True), {"modalities": "a", **KNOWN}
    else:
        data, options = fitted.copy(), {"modalities": "adt"}
    obs, obsm, uns = data.obs.copy(), dict(data.obsm), dict(data.uns)
    trial, folder = data.copy(), str(Path(cyl.__file__).parent / within)
    cyl.tl.fuse_modalities(data, copy=True, **options)  # imports and compiles
    n_lines = interrupt(lambda: cyl.tl.fuse_modalities(trial, **options), at=-1, within=folder)

    # The write is the last few dozen lines in _store; its very last ones come after it is complete.
    for at in (
        np.linspace(1, n_lines, 6, dtype=int) if within == "_fusion" else range(n_lines - 45, n_lines - 5, 4)
    ):
        with pytest.raises(KeyboardInterrupt):
            interrupt(lambda: cyl.tl.fuse_modalities(data, **options), at=at, within=folder)
        pd.testing.assert_frame_equal(data.obs, obs)
        for now, before in ((data.obsm, obsm), (data.uns, uns)):
            assert list(now) == list(before)
            assert all(now[key] is value for key, value in before.items())


def test_hundreds_of_blocks_read_as_one_does():
    cells, _ = cyl.datasets.simulated_embryo(300, n_sites=100, n_markers=20, n_genes=60)
    cyl.tl.fuse_modalities(cells)
    by_row = ad.AnnData(da.from_array(cells.X.toarray(), chunks=(1, -1)), var=cells.var)
    cyl.tl.fuse_modalities(by_row, reference=cells)
    assert_allclose(by_row.obsm["X_fused"], cells.obsm["X_fused"], atol=1e-3)

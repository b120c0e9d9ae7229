import shutil

import anndata as ad
import h5py
import mudata
import numpy as np
import pytest

import cytolabe as cyl


def test_fly_downloads_once_and_equals_the_conversions(server, real_data, fly, tmp_path):
    server.files = {path.name: path.read_bytes() for path in (real_data / "fly").iterdir()}
    cyl.datasets.fly_embryo(tmp_path / "new", base_url=server.url)
    adata, atlas = cyl.datasets.fly_embryo(tmp_path / "new", base_url=server.url)
    assert server.asked == [
        "/data/dge_raw.txt.gz",
        "/cv/cell_ids.csv",
        "/data/bdtnp.txt.gz",
        "/data/geometry.txt.gz",
    ]
    assert {"nan", "na", "beta'COP", "D", "d"} <= set(adata.var_names)
    assert (adata.X != fly[0].X).nnz == 0
    assert list(adata.obs_names) == list(fly[0].obs_names)
    assert list(atlas.var_names) == list(fly[1].var_names)
    np.testing.assert_array_equal(atlas.X, fly[1].X)
    np.testing.assert_array_equal(atlas.obsm["spatial"], fly[1].obsm["spatial"])


@pytest.mark.parametrize(
    ("loader", "subfolder", "last_file"),
    [
        ("fly_embryo", "fly", "data/geometry.txt.gz"),
        ("teaseq_pbmc", "fusion/teaseq", "train_cty.csv"),
        ("xenium_brain", "xenium", "cells.csv.gz"),
        ("intestine", "intestine", "zones.tsv"),
    ],
)
def test_a_failed_download_says_what_to_put_where(
    server, tmp_path, monkeypatch, loader, subfolder, last_file
):
    monkeypatch.setenv("CYTOLABE_DATA", str(tmp_path))
    with pytest.raises(OSError, match="Put these files in") as error:
        getattr(cyl.datasets, loader)(base_url=server.url)
    assert f"in {tmp_path / subfolder}," in str(error.value)
    assert str(error.value).endswith(server.url + last_file)


def test_a_changed_local_file_is_refused_and_left_alone(server, real_data, tmp_path):
    shutil.copy(real_data / "fly" / "dge_raw.txt.gz", tmp_path)
    (tmp_path / "cell_ids.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"cell_ids\.csv is not the published file"):
        cyl.datasets.fly_embryo(tmp_path, base_url=server.url)
    assert (tmp_path / "cell_ids.csv").read_text() == "mine"
    assert not server.asked


def assert_same_counts(adata, converted):
    assert list(adata.obs_names) == list(converted.obs_names)
    assert list(adata.var_names) == list(converted.var_names)
    assert adata.X.dtype == np.float32
    assert (adata.X != converted.X).nnz == 0


@pytest.fixture
def offline(server, real_data, monkeypatch):
    """The option that keeps a loader from the network, with `CYTOLABE_DATA` set."""
    monkeypatch.setenv("CYTOLABE_DATA", str(real_data))
    yield {"base_url": server.url}
    assert not server.asked


def test_intestine_equals_its_conversion(offline, real_data):
    converted = ad.read_h5ad(real_data / "intestine" / "cells.h5ad")
    adata = cyl.datasets.intestine(**offline)
    assert_same_counts(adata, converted)
    assert list(adata.obs["zone"]) == list(converted.obs["zone"])
    tip_marker = adata[:, "Ada"].to_df()["Ada"].groupby(adata.obs["zone"]).mean()
    assert tip_marker.idxmax() == 6


def test_xenium_equals_its_conversion(offline, real_data):
    converted = ad.read_h5ad(real_data / "xenium" / "section.h5ad")
    adata = cyl.datasets.xenium_brain(**offline)
    assert_same_counts(adata, converted)
    np.testing.assert_allclose(adata.obsm["spatial"], converted.obsm["spatial"])


def test_teaseq_equals_its_conversion(offline, real_data):
    path = real_data / "fusion" / "teaseq.h5mu"
    with h5py.File(path) as file:
        cell_types = ad.io.read_elem(file["obs/cell_type"])
    mdata = cyl.datasets.teaseq_pbmc(**offline)
    for assay in ("rna", "adt"):
        assert_same_counts(mdata[assay], mudata.read_h5ad(path, mod=assay))
    assert list(mdata.obs["cell_type"]) == list(cell_types)

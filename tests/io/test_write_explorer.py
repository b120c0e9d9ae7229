"""The file that `write_explorer` writes, and what it refuses; test_explorer_page.py opens it."""

import base64
import json
import os
import re
import zlib
from importlib.metadata import distribution

import anndata as ad
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

import cytolabe as cyl
from cytolabe.pl._explorer import notebook, packing, page


def sites_of(values):
    return ad.AnnData(values, obsm={"spatial": np.random.default_rng(0).random((values.shape[0], 2))})


def read_back(path):
    """The page's contents, and its predicted values as sites x genes."""
    found = re.findall(r'id="part-(\w+)">([^<]*)<', path.read_text("utf-8"))
    parts = {name: zlib.decompress(base64.b64decode(text)) for name, text in found if name != "library"}
    contents = json.loads(parts["contents"])
    packed = contents["predicted"]
    n_sites = len(contents["tissue"]["names"])
    rank = len(packed["units"])

    def integers(number, *shape):
        planes = np.frombuffer(parts[str(number)], np.uint8).reshape(-1 if np.prod(shape) else 1, *shape)
        codes = sum(plane.astype(np.int64) * 256**k for k, plane in enumerate(planes))
        return np.where(codes % 2, -(codes + 1) // 2, codes // 2)

    basis = integers(packed["basis"], rank, n_sites) * np.c_[packed["units"]]
    steps = []
    for block in packed["blocks"]:
        shape = block["count"], n_sites
        steps.append(integers(block["weights"], rank, shape[0]).T @ basis + integers(block["rest"], *shape))
        if "missing" in block:
            steps[-1][integers(block["missing"], *shape) == 1] = np.nan
    return contents, np.vstack(steps).T * packed["step"] + packed["low"]


def largest_error(decoded, values):
    """As a share of each gene's range from its 1st to its 99th percentile."""
    low, high = np.percentile(values, [1, 99], axis=0)
    return (abs(decoded - values).max(axis=0) / (high - low)).max()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "page.html"


@given(
    arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=40), elements=st.floats(width=32))
    | arrays(np.float32, (150, 20), elements=st.floats(-9, 9, width=32))
)
def test_any_value_comes_back_within_half_a_percent_of_its_scale(tmp_path_factory, values):
    values = np.where(np.isfinite(values), values.clip(-1e30, 1e30), values)
    path = tmp_path_factory.getbasetemp() / "any.html"
    cyl.io.write_explorer(sites_of(values), path, normalize=False)
    contents, decoded = read_back(path)
    scale = np.subtract(contents["predicted"]["high"], contents["predicted"]["low"])
    known = np.isfinite(values)
    assert (np.isnan(decoded) == ~known).all()
    assert (abs(decoded - values) <= 0.00501 * scale)[known].all()


def test_shared_patterns_save_space_and_noise_keeps_its_detail(path, monkeypatch):
    monkeypatch.setattr(packing, "_READ_VALUES", 200_000)
    monkeypatch.setattr(packing, "_BLOCK_VALUES", 30_000)
    rng = np.random.default_rng(0)
    sizes = []
    for values in (rng.normal(size=(900, 6)) @ rng.normal(size=(6, 700)), rng.lognormal(size=(900, 700))):
        cyl.io.write_explorer(sites_of(values), path, normalize=False)
        assert largest_error(read_back(path)[1], values) < 0.00501
        sizes.append(path.stat().st_size)
    assert sizes[1] - sizes[0] > 0.6 * values.size


@pytest.fixture(scope="module")
def mapped_fly(fly):
    return cyl.tl.map_to_atlas(*fly, copy=True)


@pytest.mark.parametrize("smooth", ["auto", 0])
def test_every_fly_gene_fits_in_25_megabytes(fly, mapped_fly, path, smooth):
    projected = cyl.tl.project_genes(mapped_fly, fly[1], smooth=smooth)
    cyl.io.write_explorer(projected, path, measured=fly[1])
    contents, decoded = read_back(path)
    assert path.stat().st_size < 25e6
    assert contents["genes"]["names"] == list(fly[0].var_names)
    assert largest_error(decoded, projected.X) < 0.00501
    rows = dict(zip(contents["genes"]["names"], contents["genes"]["measuredRow"], strict=True))
    assert {name for name, row in rows.items() if row >= 0} == set(fly[1].var_names)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, da.from_array])
def test_counts_are_normalised_over_all_genes_before_some_are_kept(path, container):
    counts = np.random.default_rng(0).poisson(np.geomspace(1, 30, 12), (200, 12))
    totals = counts.sum(axis=1, keepdims=True)
    sites = sites_of(np.zeros(counts.shape))
    sites.layers["counts"] = container(counts)
    cyl.io.write_explorer(sites, path, layer="counts", genes=["7", "2"], show="7")
    contents, decoded = read_back(path)
    assert contents["genes"]["names"] == ["2", "7"]
    assert contents["opening"]["genes"] == [1]
    assert largest_error(decoded, np.log1p(counts / totals * np.median(totals))[:, [2, 7]]) < 0.00501


@pytest.mark.filterwarnings("ignore::UserWarning")  # anndata, on zarr formats
def test_a_projection_on_disk_gives_the_same_page(mapped, path):
    projected = cyl.tl.project_genes(*mapped)
    store = path.with_suffix(".zarr")
    projected.write_zarr(store)
    expected = cyl.io.write_explorer(projected, path).path.read_bytes()
    assert cyl.io.write_explorer(ad.experimental.read_lazy(store), path).path.read_bytes() == expected


def test_repeated_and_missing_symbols_get_distinct_names(path):
    sites = sites_of(np.random.default_rng(0).random((9, 6)))
    sites.var["symbol"] = ["a", "a", "a (2)", None, "", "a"]
    cyl.io.write_explorer(sites, path, gene_symbols="symbol")
    assert read_back(path)[0]["genes"]["names"] == ["a", "a (3)", "a (2)", "3", "4", "a (4)"]


def test_columns_of_obs_come_from_both_objects_unless_they_are_named(path):
    def shown(**options):
        contents, _ = read_back(cyl.io.write_explorer(sites, path, measured=atlas, **options).path)
        return {each["name"]: each["kind"] for each in contents["annotations"]}, contents["opening"][
            "annotation"
        ]

    sites = sites_of(np.random.default_rng(0).random((120, 2)))
    atlas = sites.copy()
    sites.obs["barcode"] = sites.obs_names
    sites.obs["constant"] = 1.5
    sites.obs["lists"] = [[1], [2, 3]] * 60
    sites.obs["score"] = np.r_[np.inf, np.linspace(0, 1, 119)]
    atlas.obs["score"] = ["low", "high"] * 60
    atlas.obs["region"] = ["duct", None] * 60
    assert shown() == ({"lists": "labels", "score": "quantity", "region": "labels"}, None)
    assert shown(obs="barcode", show="barcode") == ({"barcode": "labels"}, "barcode")
    assert shown(obs=[]) == ({}, None)


def test_facts_about_a_sample_stay_out_of_the_page(embryo, path):
    atlas = embryo[1][:120].copy()
    atlas.obs["slide"] = ["a", "b"] * 60
    atlas.obs["diagnosis"] = ["healthy", "carcinoma"] * 60
    atlas.obs["region"] = ["duct"] * 60 + ["islet"] * 60
    contents, _ = read_back(cyl.io.write_explorer(atlas, path, library_key="slide").path)
    assert "islet" in str(contents)
    assert "carcinoma" not in str(contents)


def test_the_shares_of_deconvolve_are_kept_as_they_are(embryo, path):
    cells = embryo[0][:200].copy()
    cells.obs["type"] = [f"type {number % 12}" for number in range(cells.n_obs)]
    spots = sites_of(embryo[0].X[200:230])
    spots.var_names = cells.var_names
    shares = cyl.tl.deconvolve(cells, spots, "type")
    for some, opening in [(shares, "Composition"), (shares[:, :6], None)]:
        contents, decoded = read_back(cyl.io.write_explorer(some, path).path)
        np.testing.assert_allclose(decoded, some.X, atol=0.005)
        assert contents["opening"]["annotation"] == opening


def test_the_notices_name_every_package_in_the_bundle(embryo, path):
    source_map = distribution("pydeck").locate_file("pydeck/nbextension/static/index.js.map").read_bytes()
    sources = source_map.partition(b'"sourcesContent"')[0].decode()
    packages = set(re.findall(r"node_modules/((?:@[^/]+/)?[^/]+)/", sources))
    assert {"mapbox-gl", "@luma.gl/core", "apache-arrow"} <= packages
    notices = (
        cyl.io.write_explorer(embryo[1], path)
        .path.read_text("utf-8")
        .partition("<pre>")[2]
        .partition("</pre>")[0]
    )
    assert packages - set(re.findall(r"@?[\w./-]*\w", notices)) == set()
    for terms in ("Redistributions in binary form", "with or without fee", "END OF TERMS AND CONDITIONS"):
        assert terms in " ".join(notices.split())


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(embryo, path, monkeypatch, failure):
    def fail(*_):
        raise failure

    path.write_text("old")
    monkeypatch.setattr(page.Page, "finish", fail)
    with pytest.raises(type(failure)):
        cyl.io.write_explorer(embryo[1], path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_a_new_file_has_the_usual_permissions_and_a_replaced_one_keeps_its_own(embryo, path):
    (usual := path.with_name("usual")).touch()
    assert os.fspath(cyl.io.write_explorer(embryo[1], str(path))) == str(path.resolve())
    first = path.read_bytes()
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o600)
    private = path.stat().st_mode
    cyl.io.write_explorer(embryo[1], path)
    assert (path.stat().st_mode, path.read_bytes()) == (private, first)


def test_the_page_names_no_folder_and_keeps_its_librarys_licence(embryo, path):
    shown = cyl.io.write_explorer(embryo[1], path)
    assert path.parent.name not in shown._repr_html_() + repr(shown) + str(read_back(path)[0])
    text = path.read_text("utf-8")
    assert "Permission is hereby granted" in text
    assert "Copyright vis.gl contributors, a project" in text
    assert "Bundled license information" in text


def test_a_notebook_is_spared_a_huge_page(embryo, path, monkeypatch):
    monkeypatch.setattr(notebook, "_LARGEST_INLINE", 1000)
    assert "page.html is too large for a notebook" in cyl.io.write_explorer(embryo[1], path)._repr_html_()


@pytest.mark.parametrize(
    ("shape", "message"), [((40_000, 20_000), "at most 12,500 `genes`"), ((2_000_001, 1), "2,000,000 sites")]
)
def test_too_much_is_refused_before_anything_is_read(path, shape, message):
    with pytest.raises(ValueError, match=message):
        cyl.io.write_explorer(ad.AnnData(sparse.csr_matrix(shape, dtype=np.float32)), path)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (lambda atlas: {"path": "cells.h5ad"}, ValueError, "must end in .html"),
        (lambda atlas: {"path": "absent/page.html"}, FileNotFoundError, "absent does not exist"),
        (lambda atlas: {"projected": atlas.X}, TypeError, "must be an AnnData"),
        (lambda atlas: {"projected": atlas[:, :0]}, ValueError, "holds no expression"),
        (lambda atlas: {"measured": atlas[::-1]}, ValueError, "other sites"),
        (lambda atlas: {"spatial_key": "xy"}, KeyError, "no coordinates"),
        (lambda atlas: {"genes": ["absent"]}, KeyError, "no gene named 'absent'"),
        (lambda atlas: {"show": atlas.var_names[:4]}, ValueError, "one, two or three"),
        (
            lambda atlas: {"show": atlas.var_names[0], "genes": atlas.var_names[1:]},
            ValueError,
            "page's `genes`",
        ),
        (lambda atlas: {"obs": "absent"}, KeyError, "obs='absent' is not in obs"),
        (lambda atlas: {"orientation": ("x", "y")}, ValueError, "must name each"),
    ],
)
def test_bad_input_is_refused(embryo, tmp_path, monkeypatch, options, error, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        cyl.io.write_explorer(**{"projected": embryo[1], "path": "page.html", **options(embryo[1])})
    assert not list(tmp_path.iterdir())


def test_an_atlas_that_shares_no_gene_gives_a_warning_and_a_page(embryo, path, caplog):
    other = embryo[1].copy()
    other.var_names = "other_" + other.var_names
    cyl.io.write_explorer(embryo[1], path, measured=other)
    assert "none of the page's genes" in caplog.text
    assert "measured" not in read_back(path)[0]

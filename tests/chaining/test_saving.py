"""Every result, with awkward names and arguments, works as well after saving as before."""

from functools import partial

import anndata as ad
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cytolabe as cyl

# Matplotlib fails on these if it reads them as mathematics.
GENE, PROTEIN, ASSAY, CELL, SLIDE = (f"${name}^^$" for name in ("gene", "cd4", "assay", "cell", "slide"))
LABELS = ["L2/3 IT", "$type^^$", "dorsal: 1"]


@pytest.fixture(scope="module")
def inputs():
    mdata, atlas = cyl.datasets.simulated_embryo(240, n_sites=200, n_markers=20, n_genes=130, n_proteins=8)
    atlas.var_names = [{"gap1": GENE, "protein1": PROTEIN}.get(name, name) for name in atlas.var_names]
    atlas.obs["region"] = atlas.obs["germ_layer"].cat.rename_categories(LABELS)
    atlas.obs["slide"] = pd.Categorical([SLIDE] * atlas.n_obs)
    obs = pd.DataFrame(
        {
            "type": atlas.obs["region"][mdata.obs["true_site"]].array,
            "batch": pd.Categorical(LABELS[:2] * 120),
        },
        index=[CELL, *mdata.obs_names[1:]],
    )
    rna, protein = (
        ad.AnnData(each.X, obs=obs, var=pd.DataFrame({"feature_types": kind}, [first, *each.var_names[1:]]))
        for each, kind, first in ((mdata["rna"], "Gene Expression", GENE), (mdata["protein"], ASSAY, PROTEIN))
    )
    return rna, protein, atlas


def analyse(cells, atlas):
    """Run what takes an AnnData and a MuData alike."""
    cyl.tl.fuse_modalities(cells, pd.Index(["rna", ASSAY]), kind={ASSAY: "protein"}, batch_key="batch")
    markers = atlas.var_names[:20]
    cyl.tl.map_to_atlas(
        cells, atlas, markers=markers, weights=(1, 2) * 10, library_key="slide", batch_key="batch"
    )
    cyl.tl.transfer_labels(cells, atlas, "region")
    cyl.tl.transfer_labels(cells, atlas, "type", to="sites")
    cyl.tl.assign_cells(cells, atlas, capacity=(2,) * atlas.n_obs)
    cyl.tl.rank_spatial_genes(cells, atlas)
    cells.obs["bits"] = cyl.tl.positional_information(cells, atlas).per_cell


@pytest.fixture(scope="module")
def results(inputs):
    rna, protein, atlas = (each.copy() for each in inputs)
    cells = ad.concat([rna, protein], axis=1, merge="first")
    mdata = md.MuData({"rna": rna.copy(), ASSAY: protein})
    mdata.obs[["type", "batch"]] = rna.obs[["type", "batch"]]
    new = cells.copy()
    analyse(cells, atlas)
    analyse(mdata, atlas)
    mdata.update()  # as saving would
    cyl.tl.place_cells(new, cells, atlas)
    cyl.tl.fuse_modalities(new, ("rna", ASSAY), reference=cells, batch_key="batch")
    cells.uns["panel"] = cyl.tl.rank_markers(rna, atlas, n_markers=3, panel=(GENE,), candidates=rna.var_names)
    projected = cyl.tl.project_genes(cells, atlas, genes=atlas.var_names[:20], level=0.9)
    cyl.tl.group_genes(projected, n_groups=2, genes=tuple(projected.var_names))
    known = cyl.datasets.three_assays()
    noise = known.uns["noise"]
    prior = tuple(known.uns["prior"].values())
    cyl.tl.fuse_modalities(known, tuple(noise), noise={**noise, "rna": (4.0, 4.0)}, prior=prior)
    laid_out = cyl.tl.reconstruct_tissue(
        rna, atlas, markers=atlas.var_names[:4], orient={GENE: (0, 0, 0)}, n_starts=2, copy=True
    )
    return {
        "cells": cells,
        "mdata": mdata,
        "new": new,
        "atlas": atlas,
        "projected": projected,
        "known": known,
        "laid_out": laid_out,
        "spots": rna_on_sites(rna),
        "shares": cyl.tl.deconvolve(rna, rna_on_sites(rna), "type"),
        "predicted": cyl.tl.predict_modality(cells, ASSAY, features=(PROTEIN,), cells=cells.obs_names[:9]),
    }


def rna_on_sites(rna):
    return ad.AnnData(
        rna.X, obs=rna.obs[[]], var=rna.var, obsm={"spatial": np.arange(480.0).reshape(-1, 2) % 31}
    )


def through_files(suffix):
    def save_and_read(results, folder, _request):
        for name, data in results.items():
            path = folder / f"{name}.{suffix}"
            package = md if isinstance(data, md.MuData) else ad
            if suffix == "zarr":
                data.write_zarr(path)
                yield name, package.read_zarr(path)
            else:
                data.write(path)
                yield name, md.read_h5mu(path) if package is md else ad.read_h5ad(path)

    return save_and_read


def through_spatialdata(results, folder, request):
    sd = request.getfixturevalue("sd")
    tables = {name: sd.models.TableModel.parse(data) for name, data in results.items() if name != "mdata"}
    sd.SpatialData(tables=tables).write(folder / "all.zarr")
    return {**results, **sd.read_zarr(folder / "all.zarr").tables}


STORES = {"hdf5": through_files("h5"), "zarr": through_files("zarr"), "spatialdata": through_spatialdata}


@pytest.fixture(scope="module", params=STORES)
def saved(request, results, tmp_path_factory):
    copies = {name: data.copy() for name, data in results.items()}
    return dict(STORES[request.param](copies, tmp_path_factory.mktemp("saved"), request))


def assert_same(actual, expected):
    if isinstance(expected, ad.AnnData | md.MuData):
        slots = (
            "obs",
            "var",
            "obsm",
            "uns",
            *(("mod",) if isinstance(expected, md.MuData) else ("X", "layers")),
        )
        for slot in slots:
            assert_same(getattr(actual, slot), getattr(expected, slot))
    elif isinstance(expected, pd.DataFrame):
        assert list(actual.index) == list(expected.index)
        assert_same(dict(actual.items()), dict(expected.items()))
    elif hasattr(expected, "keys") and not isinstance(expected, pd.Series):
        assert set(actual) == set(expected)
        for key in expected:
            assert_same(actual[key], expected[key])
    elif sparse.issparse(expected):
        assert (actual != expected).nnz == 0
    else:
        assert np.shape(actual) == np.shape(expected)
        pd.testing.assert_series_equal(
            *(pd.Series(np.ravel(np.asarray(x, object))) for x in (actual, expected)), check_exact=True
        )


def picture(drawn):
    drawn.figure.set_dpi(40)
    drawn.figure.canvas.draw()
    pixels = np.array(drawn.figure.canvas.buffer_rgba())
    plt.close(drawn.figure)
    return pixels


# Each takes mapped or fused cells, and their atlas.
MAPPED = {
    "get.plan": lambda cells, _: cyl.get.plan(cells, cells=(CELL, "cell1")),
    "get.likely_sites": lambda cells, _: cyl.get.likely_sites(cells, cells=cells.obs_names[:9]),
    "get.probabilities": lambda cells, _: cyl.get.probabilities(cells, "region"),
    "pl.cell_location": lambda cells, atlas: cyl.pl.cell_location(cells, atlas, (CELL,)),
    "pl.marker_fit": lambda cells, _: cyl.pl.marker_fit(cells, markers=(GENE, "dv1")),
    "pl.temperature": lambda cells, _: cyl.pl.temperature(cells),
    "pl.verdict": lambda cells, _: cyl.pl.verdict(cells),
    "pl.ellipses of positions": lambda cells, _: cyl.pl.ellipses(cells, atlas_key="atlas", color="type"),
}
FUSED = {
    "get.covariance": lambda cells, _: cyl.get.covariance(cells, dims=(1, 0)),
    "get.contributions": lambda cells, _: cyl.get.contributions(cells, groupby="type"),
    "get.loadings": lambda cells, _: cyl.get.loadings(cells, ASSAY),
    "get.predictive_level": lambda cells, _: cyl.get.predictive_level(cells, cells),
    "get.separation": lambda cells, _: cyl.get.separation(cells, "type"),
    "get.variance_explained": lambda cells, _: cyl.get.variance_explained(cells),
    "pl.separation": lambda cells, _: cyl.pl.separation(cells, "type"),
    "pl.variance_explained": lambda cells, _: cyl.pl.variance_explained(cells),
    "pl.ellipses": lambda cells, _: cyl.pl.ellipses(cells, CELL),
    "pl.contributions": lambda cells, _: cyl.pl.contributions(cells, groupby="type"),
    "pl.fusion_steps": lambda cells, _: cyl.pl.fusion_steps(cells, CELL, order=(ASSAY, "rna")),
    "pl.measurements": lambda cells, _: cyl.pl.measurements(cells, CELL, modalities=pd.Index([ASSAY])),
}
PROJECTED = {
    "get.similar_genes": lambda sites, _: cyl.get.similar_genes(sites, GENE),
    "pl.virtual_embryo": lambda sites, atlas: cyl.pl.virtual_embryo(sites, (GENE,), measured=atlas),
}
DECONVOLVED = {
    "get.type_expression": lambda shares, spots: cyl.get.type_expression(
        shares, spots, LABELS[0], genes=(GENE,)
    )
}
READERS = MAPPED | FUSED | PROJECTED
OTHERS = [
    ("new", MAPPED["get.likely_sites"]),
    ("new", FUSED["get.covariance"]),
    ("laid_out", MAPPED["get.likely_sites"]),
    ("known", lambda cell, _: cyl.pl.measurements(cell, truth="truth", modalities="flow")),
    ("shares", lambda spots, _: cyl.pl.virtual_embryo(spots, LABELS, overlay=True)),
    ("cells", lambda cells, atlas: cyl.tl.project_genes(cells, atlas, genes=(GENE,), level=0.9)),
    ("cells", lambda cells, atlas: cyl.tl.place_cells(cells[:9], cells, atlas, copy=True).obsm["X_atlas"]),
    (
        "cells",
        lambda cells, _: cyl.tl.fuse_modalities(
            cells[:9], ("rna", ASSAY), reference=cells, batch_key="batch", copy=True
        ).obsm["X_fused"],
    ),
]
CASES = {
    **{f"{name} of {key}": (key, READERS[name]) for name in MAPPED | FUSED for key in ("cells", "mdata")},
    **{name: ("projected", read) for name, read in PROJECTED.items()},
    **{name: ("shares", read) for name, read in DECONVOLVED.items()},
    **{f"{key} {number}": (key, read) for number, (key, read) in enumerate(OTHERS)},
}


def outcome(case, objects):
    key, read = CASES[case]
    result = read(objects[key], objects["spots" if key == "shares" else "atlas"])
    return picture(result).tobytes() if hasattr(result, "figure") else result


@pytest.fixture(scope="module")
def before_saving(results):
    return {case: outcome(case, results) for case in CASES}


def test_every_accessor_and_plot_is_tried():
    public = {f"{name}.{function}" for name in ("get", "pl") for function in getattr(cyl, name).__all__}
    assert public <= {*READERS, *DECONVOLVED}


def test_every_slot_comes_back(results, saved):
    for name, data in results.items():
        assert_same(saved[name], data)


@pytest.mark.parametrize("case", CASES)
def test_saved_results_give_the_same_values_and_pictures(case, saved, before_saving):
    assert_same(outcome(case, saved), before_saving[case])


@pytest.fixture(scope="module")
def files(results, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name in ("cells", "atlas", "projected"):
        results[name].copy().write(folder / f"{name}.h5ad")
    return folder


@pytest.mark.parametrize("how", ["backed", "lazy"])
@pytest.mark.parametrize("name", READERS)
def test_results_left_on_disk_give_the_same_values_and_pictures(name, how, files, before_saving):
    key, case = ("projected", name) if name in PROJECTED else ("cells", f"{name} of cells")
    read = partial(ad.read_h5ad, backed="r") if how == "backed" else ad.experimental.read_lazy
    on_disk = {each: read(files / f"{each}.h5ad") for each in (key, "atlas")}
    assert_same(outcome(case, on_disk), before_saving[case])


@pytest.fixture(scope="module")
def two_fits(inputs):
    cells = ad.concat(inputs[:2], axis=1, merge="first")
    halves = cells[:120].copy(), cells[120:].copy()
    for half in halves:
        cyl.tl.map_to_atlas(half, inputs[2], temperature=0.1)
        cyl.tl.transfer_labels(half, inputs[2], "region")
        cyl.tl.fuse_modalities(half, ("rna", ASSAY), n_dims=3)
    return halves


@pytest.mark.parametrize("uns_merge", [None, "first", "same"])
@pytest.mark.parametrize("name", [name for name in MAPPED | FUSED if name != "get.probabilities"])
def test_cells_of_two_fits_are_refused(name, uns_merge, two_fits, inputs):
    with pytest.raises(ValueError, match=r"come from different fits.*concatenation"):
        READERS[name](ad.concat(two_fits, uns_merge=uns_merge), inputs[2])
    assert not plt.get_fignums()


def test_cells_of_two_fits_keep_their_own_probabilities(two_fits):
    expected = pd.concat([cyl.get.probabilities(half, "region") for half in two_fits])
    assert_same(cyl.get.probabilities(ad.concat(two_fits), "region"), expected)


def test_two_fits_are_refused_by_the_default_ellipses(two_fits):
    combined = ad.concat(two_fits)
    del combined.obs["fused_fit_id"]
    with pytest.raises(ValueError, match=r"come from different fits.*map_to_atlas"):
        cyl.pl.ellipses(combined)


def test_cells_of_one_fit_can_be_joined_again(results):
    joined = ad.concat([results["cells"][:100], results["new"][100:]], uns_merge="first")
    np.testing.assert_allclose(cyl.get.plan(joined), cyl.get.plan(results["cells"]), atol=1e-4)
    np.testing.assert_allclose(
        cyl.get.covariance(joined[:100]), cyl.get.covariance(results["cells"][:100]), atol=1e-6
    )

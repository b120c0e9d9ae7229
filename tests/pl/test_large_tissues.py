import io

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cytolabe as cyl
from cytolabe.pl._colors import color_limits


def painted(coordinates, **genes):
    values = np.column_stack(list(genes.values())).astype(np.float32)
    return ad.AnnData(values, var=pd.DataFrame(index=list(genes)), obsm={"spatial": coordinates})


def grey_at(ax, points):
    """The rendered brightness at these places in the data."""
    ax.figure.canvas.draw()
    columns, rows = ax.transData.transform(points).astype(int).T
    return np.asarray(ax.figure.canvas.buffer_rgba())[-rows, columns, 0] / 255


@pytest.fixture(scope="module")
def crowded():
    """Four sites in each pixel of a strip."""
    x, y = np.mgrid[:1200, :100].reshape(2, -1).astype(float)
    return painted(np.column_stack([x, y]), corner=(x < 300) & (y > 50), checks=(x + y) % 2, rare=x * y == 35)


def test_a_crowded_section_keeps_its_pattern_and_has_no_gaps(crowded):
    ax = cyl.pl.virtual_embryo(crowded, "corner", cmap="gray")
    assert_allclose(grey_at(ax, [(280, -80), (320, -80), (280, -20)]), [1, 0, 0])
    assert (ax.images[0].get_array()[..., 3] == 1).all()


def test_every_crowded_site_counts(crowded):
    checks, rare = cyl.pl.virtual_embryo(crowded, ["checks", "rare"], cmap="gray").axes
    assert np.ma.median(checks.images[0].get_array()[..., 0]) == 0.5
    assert rare.images[0].get_array()[..., 0].sum() == pytest.approx(crowded[:, "rare"].X.sum() / 4)


def test_a_crowded_line_is_a_band():
    x = np.linspace(0, 1, 20_000)
    ax = cyl.pl.virtual_embryo(painted(x[:, None], ramp=x), "ramp", cmap="gray", vmin=0, vmax=1)
    assert_allclose(grey_at(ax, [(0.25, 0.005), (0.75, -0.005)]), [0.25, 0.75], atol=0.01)


@pytest.mark.parametrize("view", ["lateral", "3d"])
@pytest.mark.parametrize("kind", ["pdf", "svg"])
def test_a_large_embryos_file_is_small(view, kind):
    coordinates, file = cyl.geometry.ellipsoid(60_000).obsm["spatial"], io.BytesIO()
    ax = cyl.pl.virtual_embryo(painted(coordinates, ramp=coordinates[:, 0]), "ramp", view=view)
    ax.figure.savefig(file, format=kind)
    assert file.tell() < 300_000


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("storage", ["memory", "backed", "dask", "lazy"])
def test_any_storage_gives_the_same_colours(container, storage, mapped, tmp_path, little_memory):
    projected, genes = cyl.tl.project_genes(*mapped), ["gap2", "dv1", "gap1", "dv1"]
    expected = cyl.pl.virtual_embryo(projected, genes)
    projected.X = container(projected.X)
    projected.write(tmp_path / "projected.h5ad")
    if storage == "dask":
        projected.X = da.from_array(projected.X, chunks=(100, -1), asarray=False)
    elif storage == "backed":
        projected = ad.read_h5ad(tmp_path / "projected.h5ad", backed="r")
    elif storage == "lazy":
        projected = ad.experimental.read_lazy(tmp_path / "projected.h5ad")
    for ax, other in zip(cyl.pl.virtual_embryo(projected, genes).axes, expected.axes, strict=True):
        assert_array_equal(ax.collections[0].get_facecolor(), other.collections[0].get_facecolor())


def test_only_the_chunks_of_the_genes_drawn_are_computed(embryo):
    def fail_beyond_the_first(block, block_id):
        assert block_id[1] == 0
        return block

    atlas = embryo[1]
    atlas.X = da.from_array(atlas.X, chunks=(-1, 10)).map_blocks(fail_beyond_the_first, meta=atlas.X[:0])
    assert cyl.pl.virtual_embryo(atlas, "gap1").get_title("left") == "gap1"


@given(arrays(float, (3, 20), elements=st.integers(-50, 50) | st.sampled_from([np.nan, np.inf])))
def test_colour_limits_are_percentiles_and_never_coincide(values):
    for row, low, high in zip(values, *color_limits(values), strict=True):
        finite = row[np.isfinite(row)]
        assert low < high
        if len(set(finite)) > 1:
            assert low == pytest.approx(np.percentile(finite, 1))
            assert high == pytest.approx(np.percentile(finite, 99))


@pytest.mark.parametrize("shape", [(8, 8, 8), (60, 60, 60), (30, 4, 4), (4, 4, 30)])
def test_a_solid_block_fits_its_figure_and_hides_its_inside(shape):
    points = cyl.geometry.grid(*shape).obsm["spatial"]
    is_deep = (np.abs(points - points.mean(axis=0)) < np.array(shape) / 2 - 3).all(axis=1)
    block = painted(points, deep=is_deep)
    figure = cyl.pl.virtual_embryo(
        block, "deep", view="3d", cmap="winter", vmin=0, vmax=1, colorbar=False
    ).figure
    figure.canvas.draw()
    red, green, blue, _ = np.moveaxis(np.asarray(figure.canvas.buffer_rgba()), 2, 0)
    is_outside, is_inside = (red < 9) & (blue > 250), (red < 9) & (green > 200)
    assert is_outside[1:-1, 1:-1].sum() == is_outside.sum() > 2000
    assert not is_inside.any()

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imsave
from scipy.spatial import KDTree

from cytolabe import geometry


def points(sites):
    return sites.obsm["spatial"]


def test_line_and_grid_count_from_the_origin():
    np.testing.assert_array_equal(points(geometry.line(3, spacing=2)), [[0], [2], [4]])
    assert {tuple(p) for p in points(geometry.grid(2, 3))} == {(x, y) for x in range(2) for y in range(3)}
    assert points(geometry.grid(4, 3, 2)).max(axis=0).tolist() == [3, 2, 1]


def test_a_disc_holds_sites_in_proportion_to_area():
    radii = np.linalg.norm(points(geometry.disc(1000, radius=3)), axis=1)
    assert radii.max() <= 3
    assert (radii < 1.5).sum() == 250


@given(st.integers(1, 300), st.tuples(*[st.floats(0.1, 10)] * 3))
def test_sites_lie_on_the_ellipsoid(n_sites, radii):
    sites = geometry.ellipsoid(n_sites, radii=radii)
    assert sites.shape == (n_sites, 0)
    np.testing.assert_allclose(np.linalg.norm(points(sites) / radii, axis=1), 1)


@pytest.mark.parametrize("sites", [geometry.sphere(3000), geometry.ellipsoid(3000, radii=(4, 2, 1))])
def test_surfaces_are_covered_evenly(sites):
    reach = KDTree(points(sites)).query(points(sites), 20)[0][:, -1]
    assert reach.std() < 0.06 * reach.mean()


@pytest.fixture
def letter_l():
    mask = np.zeros((90, 60), bool)
    mask[:, :20] = mask[70:] = True
    return mask


def test_a_mask_is_filled_upright(letter_l):
    x, y = points(geometry.from_mask(letter_l, n_sites=300, pixel_size=2)).T / 2
    assert len(x) == pytest.approx(300, rel=0.1)
    assert letter_l[89 - y.round().astype(int), x.round().astype(int)].all()
    assert y[x > 20].max() < 20


@pytest.mark.parametrize(("colors", "invert"), [("gray", False), ("gray_r", True)])
def test_an_image_file_gives_the_sites_of_its_array(letter_l, tmp_path, colors, invert):
    imsave(tmp_path / "mask.png", letter_l, cmap=colors)
    sites = geometry.from_mask(tmp_path / "mask.png", invert=invert)
    np.testing.assert_array_equal(points(sites), points(geometry.from_mask(letter_l)))


def test_a_small_stack_has_one_site_for_each_voxel():
    assert points(geometry.from_mask(np.ones((2, 3, 4)))).max(axis=0).tolist() == [3, 2, 1]


@pytest.mark.parametrize("markers", [None, pd.DataFrame({"Ada": [0, 1, 5]})])
def test_sites_survive_saving(markers, tmp_path):
    geometry.from_points([[0, 0], [1, 0], [0, 1]], markers=markers).write_h5ad(tmp_path / "sites.h5ad")
    sites = ad.read_h5ad(tmp_path / "sites.h5ad")
    assert points(sites).shape == (3, 2)
    assert sites.to_df().to_dict("list") == ({} if markers is None else {"Ada": [0, 1, 5]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: geometry.line(0), "positive whole number"),
        (lambda: geometry.disc(2.5), "positive whole number"),
        (lambda: geometry.grid(), "one to three sides"),
        (lambda: geometry.sphere(10, radius=-1), "radius"),
        (lambda: geometry.ellipsoid(10, radii=(1, 2)), "three numbers"),
        (lambda: geometry.from_points([]), "one row of coordinates"),
        (lambda: geometry.from_points(np.ones((3, 4))), "4 columns"),
        (lambda: geometry.from_points([0, np.nan]), "NaN"),
        (lambda: geometry.from_points([0, 1], markers={"Ada": [1]}), "one value for each"),
        (lambda: geometry.from_mask(np.zeros((5, 5))), "No site"),
        (lambda: geometry.from_mask([1, 0]), "rows by columns"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

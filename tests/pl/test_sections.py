"""Labels, pies and images on a section, and the figure of a map's verdict."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba_array

import cytolabe as cyl


@pytest.fixture
def section():
    """A lattice of spots with the shares of three types."""
    xy = np.indices((6, 5)).reshape(2, -1).T * 10.0
    shares = np.random.default_rng(0).dirichlet([2, 2, 2], len(xy)).astype(np.float32)
    spots = ad.AnnData(shares, var=pd.DataFrame(index=["a", "L2/3", "$c$"]), obsm={"spatial": xy})
    spots.obs["zone"] = pd.Categorical.from_codes(np.arange(30) % 3 - 1, ["in", "out"])
    spots.obs["cluster"] = np.arange(30) % 15
    spots.obs["size"] = np.linspace(0, 4.5, 30)
    return spots


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_section_has_y_pointing_down_but_a_mask_stays_upright(section):
    dots = cyl.pl.virtual_embryo(section, "a").collections[0]
    np.testing.assert_array_equal(dots.get_offsets(), section.obsm["spatial"] * [1, -1])
    shape = cyl.geometry.from_mask(np.tri(8))
    shape.obs["height"] = shape.obsm["spatial"][:, 1] + 0.5
    dots = cyl.pl.virtual_embryo(shape, "height").collections[0]
    np.testing.assert_array_equal(dots.get_offsets(), shape.obsm["spatial"])


def test_labels_have_scanpys_colours(section):
    from scanpy.plotting import palettes

    section.uns["zone_colors"] = ["#ff0000", "#0000ff"]
    zone, cluster, size = cyl.pl.virtual_embryo(section, ["zone", "cluster", "size"]).axes
    assert legend(zone) == ["in", "out", "NA"]
    np.testing.assert_array_equal(zone.collections[0].get_facecolor()[1:3], to_rgba_array(["red", "blue"]))
    np.testing.assert_array_equal(
        cluster.collections[0].get_facecolor()[:15], to_rgba_array(palettes.default_20[:15])
    )
    assert size.get_legend() is None
    assert len(size.child_axes) == 1


def test_a_pie_has_the_areas_of_its_shares(section):
    section.X[4] = np.nan
    ax = cyl.pl.virtual_embryo(section)
    x, y = np.array([path.vertices for path in ax.collections[1].get_paths()]).T
    areas = np.abs((x[:-1] * y[1:] - x[1:] * y[:-1]).sum(axis=0)) / 2
    np.testing.assert_allclose(areas / (np.pi * 5**2), np.delete(section.X, 4, axis=0).ravel(), atol=0.02)
    assert legend(ax) == ["a", "L2/3", r"\$c\$"]
    section.X *= 2
    with pytest.raises(ValueError, match="must hold shares"):
        cyl.pl.virtual_embryo(section)


def test_a_nearly_flat_pattern_looks_flat(section):
    section.X = 2 + 0.05 * section.X
    colors = cyl.pl.virtual_embryo(section, "a").collections[0].get_facecolor()
    assert np.ptp(colors, axis=0).max() < 0.06


@pytest.mark.filterwarnings("ignore:::squidpy", "ignore:::docrep")
def test_each_slide_lies_on_its_own_image(section):
    section.obs["slide"] = np.where(np.arange(30) < 10, "one", "two")
    factors = {"tissue_lowres_scalef": 0.5, "spot_diameter_fullres": 8.0}
    section.uns["spatial"] = {
        name: {"images": {"lowres": np.full((30, 40, 3), grey)}, "scalefactors": factors}
        for name, grey in (("two", 0.9), ("one", 0.2))
    }
    one, two = cyl.pl.virtual_embryo(section, "zone", library_key="slide").axes
    assert [ax.images[0].get_array().max() for ax in (one, two)] == [0.2, 0.9]
    centres = [path.get_extents().get_points().mean(axis=0) for path in two.collections[0].get_paths()]
    np.testing.assert_allclose(centres, section.obsm["spatial"][10:] / 2, atol=1e-6)
    pies = cyl.pl.virtual_embryo(section, library_key="slide").axes[0].collections[1]
    np.testing.assert_allclose(
        [path.vertices[0] for path in pies.get_paths()[::3]], section.obsm["spatial"][:10] / 2, atol=1e-6
    )
    assert not cyl.pl.virtual_embryo(section, "a", library_key="slide", image=False).images


def test_a_gene_that_the_atlas_lacks_is_drawn_alone(mapped):
    adata, atlas = mapped
    other = adata.var_names.difference(atlas.var_names)[0]
    projected = cyl.tl.project_genes(adata, atlas, genes=[other, "dv1"])
    axes = cyl.pl.virtual_embryo(projected, [other, "dv1"], measured=atlas).axes
    assert [ax.get_title("left") for ax in axes] == ["dv1", "dv1", other]
    assert axes[2].get_title("right") == "predicted, not in the atlas"


def test_the_verdict_shows_the_record_and_can_fail(mapped):
    adata, atlas = mapped
    figure = cyl.pl.verdict(adata)
    scores = [adata.uns["atlas"][name] for name in ("shuffled_r", "held_out_r", "attainable_r")]
    assert [bar.get_width() for bar in figure.axes[0].patches] == scores
    assert figure.get_suptitle().startswith("The map holds")
    adata.X = np.random.default_rng(0).poisson(3, adata.shape).astype(np.float32)
    cyl.tl.map_to_atlas(adata, atlas)
    assert cyl.pl.verdict(adata).get_suptitle().startswith("Do not trust")
    cyl.tl.map_to_atlas(adata, atlas, temperature=0.2)
    with pytest.raises(ValueError, match="no verdict"):
        cyl.pl.verdict(adata)

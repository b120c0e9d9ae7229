import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import cytolabe as cyl
from cytolabe._store.map import read_map
from cytolabe._store.positions import calibrated


@pytest.fixture
def painted(embryo):
    """Half an embryo with one gene on each side of it."""
    coordinates = embryo[1].obsm["spatial"]
    x, _, z = coordinates.T
    genes = pd.DataFrame({"front": x < -50, "back": z > 0, "belly": z < 0}).astype(np.float32)
    return ad.AnnData(genes.to_numpy(), var=pd.DataFrame(index=genes.columns), obsm={"spatial": coordinates})


def color_at(ax, x, y):
    """The rendered colour at a share of the panel's width and height."""
    ax.figure.canvas.draw()
    image = np.asarray(ax.figure.canvas.buffer_rgba())
    column, row = ax.transAxes.transform((x, y)).astype(int)
    return image[-row, column, :3] / 255


def is_stained(ax, x, y):
    return color_at(ax, x, y).mean() < 0.5


def test_anterior_is_left_and_dorsal_up(painted):
    front, back = (cyl.pl.virtual_embryo(painted, gene) for gene in ("front", "back"))
    assert [is_stained(front, 0.2, 0.5), is_stained(front, 0.8, 0.5)] == [True, False]
    assert [is_stained(back, 0.5, 0.75), is_stained(back, 0.5, 0.25)] == [True, False]
    assert is_stained(cyl.pl.virtual_embryo(painted, "front", orientation=("-x", "y", "z")), 0.8, 0.5)


@pytest.mark.parametrize(("view", "seen"), [("dorsal", True), ("ventral", False)])
def test_the_far_side_is_hidden_and_the_mirror_completes_the_embryo(painted, view, seen):
    ax = cyl.pl.virtual_embryo(painted, "back", view=view, mirror=True)
    assert {is_stained(ax, x, y) for x in np.linspace(0.3, 0.7, 5) for y in (0.35, 0.5, 0.65)} == {seen}
    across = ax.collections[0].get_offsets()[:, 1]
    assert across.min() == pytest.approx(-across.max(), abs=3)


def test_overlay_adds_colours(painted):
    ax = cyl.pl.virtual_embryo(painted, ["front", "back", "belly"], overlay=True)
    assert color_at(ax, 0.7, 0.7).argmax() == 1
    assert color_at(ax, 0.7, 0.3).argmax() == 2
    assert (color_at(ax, 0.25, 0.65)[:2] > 0.9).all()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["front", "back", "belly", "all"]


def test_measured_beside_predicted(mapped):
    adata, atlas = mapped
    projected = cyl.tl.project_genes(adata, atlas)
    figure = cyl.pl.virtual_embryo(projected, ["gap1", "dv1"], measured=atlas)
    r = np.corrcoef(projected[:, "dv1"].X.ravel(), atlas[:, "dv1"].X.ravel())[0, 1]
    assert [ax.get_title("left") for ax in figure.axes] == ["gap1", "gap1", "dv1", "dv1"]
    assert [ax.get_title("right") for ax in figure.axes[2:]] == [
        "measured",
        f"predicted, r = {r:.2f} (mapped on)",
    ]


def test_three_dimensions_and_given_axes(painted):
    ax = plt.figure().add_subplot(projection="3d")
    assert cyl.pl.virtual_embryo(painted, "front", view="3d", mirror=True, ax=ax) is ax
    ax.figure.canvas.draw()
    assert len(ax.collections[0].get_offsets()) == 1000


@pytest.mark.parametrize("columns", [[0], [0, 2]])
def test_sections_and_lines_and_names_that_look_like_mathematics(painted, columns):
    painted.obsm["spatial"] = painted.obsm["spatial"][:, columns]
    painted.var_names = [r"$\oops$", "b", "c"]
    ax = cyl.pl.virtual_embryo(painted, r"$\oops$")
    ax.figure.canvas.draw()
    dots = ax.collections[0]
    np.testing.assert_array_equal(dots.get_facecolor()[:, 0] < 0.5, dots.get_offsets()[:, 0] < -50)
    with pytest.raises(ValueError, match="need 3"):
        cyl.pl.virtual_embryo(painted, "b", view="dorsal")


def test_bad_requests_leave_no_figure(painted):
    with pytest.raises(KeyError, match="no gene named 'eve'"):
        cyl.pl.virtual_embryo(painted, "eve")
    with pytest.raises(ValueError, match="up to three"):
        cyl.pl.virtual_embryo(painted, ["front"] * 4, overlay=True)
    with pytest.raises(ValueError, match="would have 122 panels"):
        cyl.pl.virtual_embryo(painted, ["front"] * 61, measured=painted)
    assert not plt.get_fignums()


def test_cell_location_rings_the_position(mapped):
    ax = cyl.pl.cell_location(*mapped, "cell3")
    np.testing.assert_allclose(ax.lines[0].get_xydata()[0], mapped[0].obsm["X_atlas"][3, [0, 2]])
    assert len(cyl.pl.cell_location(*mapped, [0, 1], view="3d").axes) == 2


def test_cell_location_colours_the_likely_sites(mapped):
    ax, sites = cyl.pl.cell_location(*mapped, 3), cyl.get.likely_sites(mapped[0], cells=3).indices
    dots = ax.collections[0]
    coloured = np.asarray(dots.get_offsets())[dots.get_facecolor()[:, 0] < 0.85]
    assert sorted(map(tuple, coloured)) == sorted(map(tuple, mapped[1].obsm["spatial"][sites][:, [0, 2]]))


def test_position_ellipses_lie_on_the_cells(mapped):
    ax = cyl.pl.ellipses(mapped[0], color="atlas_match", max_cells=400)
    shown = np.random.default_rng(0).permutation(400)
    errors = ax.collections[1].get_offsets() - mapped[0].obsm["true_position"][shown][:, [0, 2]]
    assert np.median(np.linalg.norm(errors, axis=1)) < 8


def test_score_plots_show_the_record(mapped):
    adata, record = mapped[0], mapped[0].uns["atlas"]
    fit, entropy = cyl.pl.temperature(adata).axes
    np.testing.assert_array_equal(fit.lines[1].get_ydata(), record["temperature_curve"]["held_out_r"])
    np.testing.assert_array_equal(entropy.lines[0].get_ydata(), record["temperature_curve"]["entropy"])
    assert (
        cyl.pl.marker_fit(adata).get_xticklabels()[0].get_text() == record["markers"]["held_out_r"].idxmax()
    )
    cyl.tl.map_to_atlas(*mapped, temperature=0.1)
    with pytest.raises(ValueError, match="no temperature curve"):
        cyl.pl.temperature(adata)


@pytest.mark.parametrize(
    ("limit", "expected"),
    [({"vmin": 5}, ["5", "10"]), ({"vmax": 0.5}, ["0", "0.5"]), ({"vmax": -1}, ["-2", "-1"])],
)
def test_one_end_of_the_colour_scale(painted, limit, expected):
    (bar,) = cyl.pl.virtual_embryo(painted, "front", **limit).child_axes
    assert [label.get_text() for label in bar.get_yticklabels()] == expected


def test_a_colour_bar_tells_close_ends_apart(painted):
    painted.X = painted.X + 1000
    (bar,) = cyl.pl.virtual_embryo(painted, "front", vmin=1000).child_axes
    assert [label.get_text() for label in bar.get_yticklabels()] == ["1000", "1001"]


def test_a_position_ellipse_has_the_posteriors_moments_on_its_own_slide(embryo):
    adata, half = embryo
    half.obsm["spatial"] = half.obsm["spatial"][:, [0, 2]] + 1e6
    half.obs["slide"] = np.where(np.arange(half.n_obs) % 2, "a", "b")
    cyl.tl.map_to_atlas(adata, half, temperature=0.1, library_key="slide")
    dots, ellipse = cyl.pl.ellipses(adata, "cell7", sigmas=1).collections
    posterior, _ = calibrated(adata, read_map(adata, "atlas"), np.array([7]), known=None, mass=0.9)
    weights = posterior.rows()[0] * (half.obs["slide"] == adata.obs["atlas_library"].iloc[7])
    points = np.asarray(dots.get_offsets())
    np.testing.assert_allclose(ellipse.get_offsets()[0], np.average(points, 0, weights), rtol=1e-4)
    variances = np.linalg.eigvalsh(np.cov(points.T, aweights=weights, bias=True))
    np.testing.assert_allclose([*ellipse.get_heights(), *ellipse.get_widths()], 2 * variances**0.5, rtol=1e-3)

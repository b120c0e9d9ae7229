import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from numpy.testing import assert_allclose
from scipy import stats

import cytolabe as cyl

AWKWARD = r"_$\nope$"


@pytest.fixture
def textbook():
    adata = cyl.datasets.three_assays()
    return cyl.tl.fuse_modalities(adata, noise=adata.uns["noise"], prior=adata.uns["prior"], copy=True)


@pytest.fixture(scope="module")
def learned():
    rng = np.random.default_rng(0)
    state = rng.normal(size=(80, 3))
    obsm = {name: state @ rng.normal(size=(3, 8)) + 0.2 * rng.normal(size=(80, 8)) for name in (AWKWARD, "b")}
    obsm["b"][0] = np.nan
    obs = pd.DataFrame({"type": [AWKWARD, "L2/3", "L2/3", None] * 20, "age": np.r_[np.nan, 1:80]})
    obs.index = [AWKWARD, *map(str, range(79))]
    return cyl.tl.fuse_modalities(AnnData(obs=obs, obsm=obsm), list(obsm), copy=True)


def areas(ax):
    return {patch.get_label(): np.pi * patch.width * patch.height / 4 for patch in ax.patches}


def test_one_cells_ellipses_have_the_textbook_areas(textbook):
    expected = {"prior": 28.2743, "rna": 2.5133, "flow": 0.1539, "atac": 0.1257, "fused": 0.0415}
    assert areas(cyl.pl.ellipses(textbook, sigmas=1, truth="truth")) == pytest.approx(expected, abs=1e-4)


def test_an_ellipse_is_the_contour_of_its_level(textbook):
    patch = cyl.pl.ellipses(textbook, level=0.8, dims=(1, 0)).patches[-1]
    angles = np.linspace(0, 6, 10)
    outline = patch.get_patch_transform().transform(np.column_stack([np.cos(angles), np.sin(angles)]))
    offset = outline[:, ::-1] - textbook.obsm["X_fused"]
    precision = np.linalg.inv(cyl.get.covariance(textbook)[0])
    assert_allclose(stats.chi2.cdf((offset @ precision * offset).sum(axis=1), 2), 0.8)


def test_many_cells_ellipses(learned):
    learned.uns["type_colors"] = ["#ff0000", "#0000ff"]
    ax = cyl.pl.ellipses(learned, color="type", dims=(2, 1), sigmas=1)
    (drawn,) = ax.collections
    order, expected = np.argsort(drawn.get_offsets()[:, 0]), np.argsort(learned.obsm["X_fused"][:, 2])
    assert_allclose(drawn.get_offsets()[order], learned.obsm["X_fused"][expected][:, [2, 1]])
    determinants = np.linalg.det(cyl.get.covariance(learned, dims=(2, 1)))
    assert_allclose((drawn.get_widths() * drawn.get_heights() / 4)[order], np.sqrt(determinants)[expected])
    assert list(drawn.get_edgecolors()[order, 0] == 1) == list(learned.obs["type"].iloc[expected] == "L2/3")
    assert [text.get_text() for text in ax.get_legend().texts] == ["L2/3", r"_\$\nope\$", "NA"]
    assert "10 of 80" in cyl.pl.ellipses(learned, max_cells=10).get_title()


def test_measurements_show_readings_noise_and_their_mean(textbook):
    for ax, (name, noise) in zip(
        cyl.pl.measurements(textbook, sigmas=1).axes, textbook.uns["noise"].items(), strict=True
    ):
        readings = textbook.obsm[name][0]
        assert_allclose(ax.collections[0].get_offsets(), readings)
        assert_allclose(ax.patches[1].center, readings.mean(axis=0))
        assert_allclose(
            list(areas(ax).values()), np.pi * np.sqrt(np.linalg.det(noise)) / np.r_[1, len(readings)]
        )


def test_measurements_of_grouped_rows_on_one_axis():
    obs = pd.DataFrame({"cell": list("aab")}, index=list("123"))
    adata = AnnData(obs=obs, obsm={"qpcr": np.array([[1.0], [3.0], [9.0]])})
    cyl.tl.fuse_modalities(adata, noise={"qpcr": 2.0}, replicate_key="cell")
    ax = cyl.pl.measurements(adata, "2", level=0.95)
    assert_allclose(ax.collections[0].get_offsets()[:, 1], [1, 3])
    assert_allclose(ax.patches[1].get_bbox().intervaly, stats.norm.interval(0.95, 2, 1))
    with pytest.raises(ValueError, match="needs two state axes"):
        cyl.pl.ellipses(adata)


def test_steps_end_at_the_posterior_in_any_order(textbook):
    panels = cyl.pl.fusion_steps(textbook, order=["atac", "rna", "flow"], sigmas=1).axes
    after = [areas(ax)["after"] for ax in panels]
    assert after == sorted(after, reverse=True)
    assert after[-1] == pytest.approx(0.0415, abs=1e-4)
    assert areas(panels[1])["before"] == pytest.approx(after[0])


def test_a_flat_prior_is_not_drawn(textbook):
    cyl.tl.fuse_modalities(textbook)
    assert list(areas(cyl.pl.ellipses(textbook))) == ["rna", "flow", "atac", "fused"]


def test_two_results_side_by_side(textbook):
    noise = {**textbook.uns["noise"], "rna": 40.0}
    cyl.tl.fuse_modalities(textbook, noise=noise, prior=textbook.uns["prior"], key_added="degraded")
    for ax, key, share in zip(plt.subplots(1, 2)[1], ("fused", "degraded"), (0.015, 0.002), strict=True):
        assert cyl.pl.contributions(textbook, trace=True, fused_key=key, ax=ax) is ax
        assert ax.patches[1].get_width() == pytest.approx(share, abs=5e-4)
    assert len(plt.get_fignums()) == 1


def test_bars_by_group_are_the_mean_weights(learned):
    ax = cyl.pl.contributions(learned, groupby="type").axes[0]
    expected = learned.obs.groupby("type")["fused_weight_b"].mean()
    assert_allclose([bar.get_width() for bar in ax.containers[-1]], expected)


@pytest.mark.parametrize(
    ("plot", "options"),
    [
        ("ellipses", {"cells": AWKWARD}),
        ("ellipses", {"color": "type"}),
        ("ellipses", {"color": "age"}),
        ("measurements", {}),
        ("fusion_steps", {}),
        ("contributions", {"groupby": "type"}),
    ],
)
def test_users_text_is_not_read_as_mathematics(plot, options, learned):
    figure = getattr(cyl.pl, plot)(learned, **options).figure
    figure.canvas.draw()
    texts = [text.get_text() for text in figure.findobj(plt.Text)]
    assert not any("$" in text.replace(r"\$", "") for text in texts)


@pytest.mark.parametrize(
    "options", [{"level": 90}, {"level": 0.5, "sigmas": 1}, {"dims": (0, 0)}, {"truth": [1]}]
)
def test_bad_options_open_no_figure(options, textbook):
    for plot in (cyl.pl.ellipses, cyl.pl.measurements, cyl.pl.fusion_steps):
        with pytest.raises(ValueError, match=next(iter(options))):
            plot(textbook, **options)
    assert not plt.get_fignums()

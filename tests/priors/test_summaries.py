import anndata as ad
import mudata as md
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cytolabe as cyl


@pytest.fixture(scope="module")
def mdata():
    """Only `one` tells a from b, by 3 deviations, and only `two` tells c from d, by 2."""
    rng = np.random.default_rng(0)
    groups = np.arange(2000) % 4
    centers = {"one": np.array([0, 3, 20, 20]), "two": np.array([0, 0, 10, 12])}
    modalities = {}
    for name, center in centers.items():
        values = rng.normal(size=(2000, 16)) + center[groups, None] / 4
        modalities[name] = ad.AnnData(values.astype(np.float32))
        modalities[name].var_names = [f"{name}{column}" for column in range(16)]
    mdata = md.MuData(modalities)
    mdata.obs["group"] = np.array(["a", "b", "$c$", "d"])[groups]
    cyl.tl.fuse_modalities(mdata, kind="values")
    return mdata


def test_variance_explained_is_the_r_squared_of_each_axis(mdata):
    table = cyl.get.variance_explained(mdata)
    states = mdata.obsm["X_fused"] - mdata.obsm["X_fused"].mean(axis=0)
    for name, modality in mdata.mod.items():
        centred = modality.X - modality.X.mean(axis=0)
        loadings = cyl.get.loadings(mdata, name).to_numpy()
        left = [((centred - np.outer(*pair)) ** 2).sum() for pair in zip(states.T, loadings.T, strict=True)]
        assert_allclose(table[name], np.maximum(1 - left / (centred**2).sum(), 0), atol=0.005)


def test_variance_explained_of_known_sensors():
    states = np.random.default_rng(0).normal(size=(3000, 2)) * [2, 1]
    adata = ad.AnnData(obsm={"both": states, "second": states[:, 1:]}, shape=(3000, 0))
    cyl.tl.fuse_modalities(adata, noise={"both": 1e-4, "second": 1e-4}, observation={"second": [0, 1]})
    assert_allclose(cyl.get.variance_explained(adata), [[0.8, 0], [0.2, 1]], atol=0.02)


def test_separation_names_the_assay_that_tells_two_groups_apart(mdata):
    table = cyl.get.separation(mdata, "group")
    assert list(table.index) == [("$c$", "d"), ("a", "b"), ("b", "a"), ("d", "$c$")]
    assert_allclose(table, [[0, 2], [3, 0], [3, 0], [0, 2]], atol=0.25)


def test_separation_needs_two_groups(mdata):
    with pytest.raises(ValueError, match="two groups or more"):
        cyl.get.separation(mdata[::4], "group")


def test_the_plots_show_the_tables(mdata):
    shares = cyl.get.variance_explained(mdata).to_numpy().ravel()
    assert [text.get_text() for text in cyl.pl.variance_explained(mdata).texts] == [
        f"{x:.1%}" for x in shares
    ]
    ax = cyl.pl.separation(mdata, "group")
    assert_allclose(
        [bar.get_width() for bar in ax.patches], cyl.get.separation(mdata, "group").to_numpy().ravel("F")
    )
    assert ax.get_yticklabels()[0].get_text() == r"\$c\$ from d"

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from numpy.testing import assert_allclose
from scipy import stats

import cytolabe as cyl

OPTIONS = {"noise": {"a": [1, 2, 4], "b": 0.5}, "observation": {"b": [1, 0, 0]}, "prior": (np.zeros(3), 1)}


def cells(seed):
    rng = np.random.default_rng(seed)
    obsm = {"a": rng.normal(size=(4, 3)), "b": np.array([[1.0], [2.0], [np.nan], [np.nan]])}
    obs = pd.DataFrame({"group": pd.Categorical(["with", "with", "without", None])}, index=list("wxyz"))
    return cyl.tl.fuse_modalities(AnnData(obs=obs, obsm=obsm), copy=True, **OPTIONS)


@pytest.fixture
def adata():
    return cells(0)


def test_covariance_of_chosen_cells_and_axes(adata):
    assert_allclose(
        cyl.get.covariance(adata, cells=["z", "w"], dims=(2, 0)), [np.diag([0.8, 0.5]), np.diag([0.8, 0.25])]
    )
    with pytest.raises(ValueError, match="3 axes"):
        cyl.get.covariance(adata, dims=(0, 3))


def test_contributions_by_group(adata):
    table = cyl.get.contributions(adata, groupby="group")
    assert list(table.index.levels[0]) == ["with", "without"]
    assert_allclose(table.loc["with", "share_0"], [0.25, 0.25, 0.5])
    assert_allclose(table.loc["without", "precision_0"], [1, 1, 0])
    assert_allclose(
        table.loc["with", "share"].iloc[1:],
        adata.obs.loc["w", ["fused_weight_a", "fused_weight_b"]].astype(float),
    )
    assert_allclose(table["share"].groupby(level=0).sum(), 1)
    assert_allclose(table.loc["with", "area"] / np.pi, np.sqrt([1, 2, 1 / 3]))
    assert_allclose(table.loc["with", "gain_over_best"], np.sqrt((1 / 3) / (1 / 4 * 2 / 3)))
    assert np.isnan(table.loc[("without", "b"), "area"])


def test_predictive_level_is_the_chi_square_probability(adata):
    repeat = cells(1)
    spread = cyl.get.covariance(adata) + np.diag(OPTIONS["noise"]["a"])
    error = repeat.obsm["a"] - adata.obsm["X_fused"]
    levels = cyl.get.predictive_level(adata, repeat)
    assert_allclose(
        levels["a"], stats.chi2.cdf(np.einsum("ni,nij,nj->n", error, np.linalg.inv(spread), error), 3)
    )
    assert list(levels["b"].isna()) == [False, False, True, True]


def test_accessors_name_the_step_to_run(adata):
    with pytest.raises(KeyError, match="fuse_modalities"):
        cyl.get.contributions(adata, fused_key="other")
    with pytest.raises(KeyError, match=r"'c' was not fused"):
        cyl.get.loadings(adata, "c")
    del adata.obsm["fused_reading_a"]
    with pytest.raises(KeyError, match=r"fused_reading_a.* is missing"):
        cyl.get.covariance(adata)

"""Known sensors. Learned ones are tested in tests/fusion."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from mudata import MuData
from numpy.testing import assert_allclose
from scipy import stats

import cytolabe as cyl
from cytolabe._fusion.known.replicates import Replicates, replicate_noise

NOISE = {"a": np.array([[1.0, 0.3], [0.3, 0.5]]), "b": np.array([[0.2, -0.1], [-0.1, 2.0]])}
PRIOR = np.array([1.0, -2.0]), np.array([[4.0, 1.0], [1.0, 3.0]])


def holding(**obsm):
    return ad.AnnData(
        obs=pd.DataFrame(index=[f"c{i}" for i in range(len(next(iter(obsm.values()))))]), obsm=obsm
    )


def simulate(n_cells=50, replicates=None):
    rng = np.random.default_rng(0)
    truth = rng.multivariate_normal(*PRIOR, n_cells)
    readings = {
        name: truth[:, None] + rng.multivariate_normal([0, 0], noise, (n_cells, replicates or 1))
        for name, noise in NOISE.items()
    }
    return holding(
        truth=truth, **{name: each if replicates else each[:, 0] for name, each in readings.items()}
    )


def fused(data, *modalities, **options):
    return cyl.tl.fuse_modalities(data, modalities or None, copy=True, **options)


def assert_same(result, expected, rows=slice(None), atol=1e-9):
    assert_allclose(result.obsm["X_fused"][rows], expected.obsm["X_fused"], atol=atol)
    assert_allclose(cyl.get.covariance(result)[rows], cyl.get.covariance(expected), atol=atol)


def coverage(result):
    error = result.obsm["X_fused"] - result.obsm["truth"]
    distance = np.einsum("ni,nij,nj->n", error, np.linalg.inv(cyl.get.covariance(result)), error)
    return np.mean(distance < stats.chi2.ppf(0.9, 2))


@pytest.mark.parametrize(
    ("replicates", "options"),
    [
        (None, {"noise": NOISE, "prior": PRIOR}),
        (None, {"noise": NOISE}),
        (None, {"noise": NOISE, "prior": "flat"}),
        (None, {"noise": {"a": NOISE["a"]}}),
        (None, {"prior": PRIOR}),
        (3, {}),
    ],
)
def test_regions_hold_the_truth_whatever_is_left_to_learn(replicates, options):
    result = fused(simulate(3000, replicates), "a", "b", **options)
    record = result.uns["fused"]
    assert 0.87 < coverage(result) < 0.93
    assert_allclose(record["sensors"]["b"]["noise"], NOISE["b"], atol=0.2)
    if options.get("prior") != "flat":
        assert_allclose(record["prior"]["covariance"], PRIOR[1], atol=0.3)
    assert result.obs["fused_conflict"].mean() == pytest.approx(1, abs=0.1)


def test_few_cells_get_the_inverse_variance_weighted_mean():
    result = fused(holding(a=np.array([[1e6]]), b=np.array([[1e6 + 5]])), noise={"a": 1, "b": 4})
    assert_allclose(result.obsm["X_fused"], [[1e6 + 1]], atol=1e-3, rtol=0)
    assert_allclose(cyl.get.covariance(result), [[[0.8]]])
    assert_allclose(
        result.obs[["fused_weight_a", "fused_weight_b", "fused_conflict"]], [[0.8, 0.2, 5]], rtol=1e-6
    )


def test_an_assay_that_sees_part_of_the_state():
    adata = holding(a=np.array([[3.0], [np.nan]]))
    result = fused(adata, noise={"a": 1}, observation={"a": [0, 1]}, prior=([0, 0], [5, 2]))
    assert_allclose(result.obsm["X_fused"], [[0, 2], [0, 0]])
    assert_allclose(cyl.get.covariance(result), [np.diag([5, 2 / 3]), np.diag([5, 2])])
    assert_allclose(result.obs["fused_weight_a"], [1 / 3, 0])


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_adding_assays_one_at_a_time_equals_adding_them_together(order):
    adata = simulate(replicates=2)
    adata.obsm["a"][::3, 0, 1] = np.nan
    together = fused(adata, noise=NOISE, prior=PRIOR)
    first = fused(adata, order[0], noise=NOISE, prior=PRIOR)
    chained = fused(first, order[1], noise=NOISE, prior="fused")
    assert_same(chained, together)
    assert_allclose(chained.obs["fused_weight_a"], together.obs["fused_weight_a"])
    assert_same(
        fused(first, order[1], noise=NOISE, prior=(first.obsm["X_fused"], cyl.get.covariance(first))),
        together,
    )
    with pytest.raises(ValueError, match=f"'{order[0]}' is part of the prior"):
        fused(first, order[0], noise=NOISE, prior="fused")


@pytest.mark.parametrize("noise", [NOISE, None])
def test_rows_grouped_by_a_column_equal_a_3d_array(noise):
    stacked = simulate(replicates=3)
    stacked.obsm["a"][::2, 1:], stacked.obsm["b"][::5, 0, 0] = np.nan, np.nan
    rows = holding(**{name: stacked.obsm[name].reshape(-1, 2) for name in NOISE})
    rows.obs["cell"] = np.repeat(stacked.obs_names, 3)
    result = fused(rows, "a", "b", noise=noise, replicate_key="cell")
    for replicate in range(3):
        assert_same(result, fused(stacked, noise=noise), slice(replicate, None, 3), atol=1e-6)


def test_a_mudata_is_matched_by_name():
    adata = simulate()
    parts = {
        name: ad.AnnData(adata.obsm[name], adata.obs, pd.DataFrame(index=[name, 2 * name])) for name in NOISE
    }
    mdata = MuData({"a": parts["a"], "b": parts["b"][:9:-1].copy()})
    adata.obsm["b"][:10] = np.nan
    assert_same(
        fused(mdata, noise=NOISE, prior=PRIOR)[adata.obs_names], fused(adata, noise=NOISE, prior=PRIOR)
    )


def test_a_prior_from_a_reference_per_label():
    reference, adata = simulate(200), simulate(4)
    reference.obs["type"], adata.obs["type"] = np.repeat(["x", "y"], 100), list("yxyy")
    states = reference.obsm["truth"]
    expected = fused(adata, noise=NOISE, prior=(states.mean(axis=0), np.cov(states.T)))
    assert_same(fused(adata, noise=NOISE, prior=reference, prior_rep="truth"), expected)
    assert_same(fused(adata, noise=NOISE, prior=ad.AnnData(states)), expected)

    groups = states.reshape(2, 100, 2)[[1, 0, 1, 1]]
    expected = fused(adata, noise=NOISE, prior=(groups.mean(axis=1), [np.cov(each.T) for each in groups]))
    assert_same(fused(adata, noise=NOISE, prior=reference, prior_rep="truth", prior_label="type"), expected)
    adata.obs["type"] = list("yxyz")
    with pytest.raises(ValueError, match="no cells labelled 'z'"):
        fused(adata, noise=NOISE, prior=reference, prior_rep="truth", prior_label="type")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("store", ["h5ad", "zarr"])
def test_per_cell_results_survive_saving_and_subsetting(store, tmp_path):
    adata = simulate()
    sizes = np.linspace(1, 3, 50)[:, None, None]
    prior = adata.obsm["truth"], sizes * PRIOR[1]
    cyl.tl.fuse_modalities(adata, pd.Index(["a", "b"]), noise={**NOISE, "a": sizes * NOISE["a"]}, prior=prior)
    getattr(adata, f"write_{store}")(tmp_path / f"fit.{store}")
    saved = getattr(ad, f"read_{store}")(tmp_path / f"fit.{store}")
    assert_same(adata, saved[::-2], slice(None, None, -2))


def test_awkward_names_give_slots_that_can_be_saved():
    adata = holding(**{"CD4/CD8 $ratio": np.ones((3, 1))})
    cyl.tl.fuse_modalities(adata, noise={"CD4/CD8 $ratio": 1.0})
    assert "fused_weight_CD4_CD8__ratio" in adata.obs
    assert list(cyl.get.contributions(adata).index) == ["prior", "CD4/CD8 $ratio"]


def test_a_new_run_replaces_only_its_own_key():
    adata = simulate()
    cyl.tl.fuse_modalities(adata, noise=NOISE, key_added="other")
    cyl.tl.fuse_modalities(adata, noise=NOISE)
    cyl.tl.fuse_modalities(adata, "a", noise=NOISE)
    assert [key for key in (*adata.obs, *adata.obsm) if key.endswith("_b")] == [
        "other_weight_b",
        "other_reading_b",
    ]


def test_cells_from_two_fits_are_refused():
    fits = [fused(simulate(), noise=NOISE, prior=(PRIOR[0], size)) for size in (1, 2)]
    with pytest.raises(ValueError, match="different fits"):
        cyl.get.covariance(ad.concat(fits, index_unique="-", uns_merge="first"))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"noise": {**NOISE, "b": [[1, 0.5], [0, 1]]}}, ValueError, "'b' is not symmetric"),
        ({"noise": {**NOISE, "b": [[1, 2], [2, 1]]}}, ValueError, "'b' is not positive definite"),
        ({"noise": {**NOISE, "b": [[1, 1], [1, 1]]}}, ValueError, "'b' is not positive definite"),
        ({"noise": {**NOISE, "b": np.nan}}, ValueError, "'b' holds NaN"),
        ({"noise": {**NOISE, "b": np.eye(3)}}, ValueError, r"'b' has shape \(3, 3\)"),
        (
            {"noise": NOISE, "observation": {"b": np.eye(3, 2)}},
            ValueError,
            "observation matrix of modality 'b'",
        ),
        ({"noise": NOISE, "prior": ([0, 0, 0], 1)}, ValueError, "'a' has 2 columns, but the state has 3"),
        ({"noise": NOISE, "prior": ([0, 0], -1)}, ValueError, "prior's covariance is not positive"),
        ({"noise": NOISE, "prior": "fused"}, KeyError, "No result in uns"),
        ({"noise": NOISE, "prior": 3}, TypeError, "`prior` must be"),
        ({"noise": NOISE, "batch_key": "x"}, ValueError, "`batch_key` is for learned sensors"),
        ({"noise": NOISE, "robust": False}, ValueError, "`robust` is for learned sensors"),
        ({"noise": NOISE, "normalize": True}, ValueError, "`normalize` is for learned sensors"),
        ({"noise": NOISE, "reference_key": "x"}, ValueError, "`reference_key` names a fusion"),
        ({"noise": NOISE, "replicate_key": "x"}, KeyError, "replicate_key='x'"),
        ({"modalities": "a", "noise": {"A": 1}}, KeyError, "`noise` names modality 'A'"),
        ({"modalities": "a", "noise": np.eye(3)}, ValueError, r"'a' has shape \(3, 3\)"),
        ({"modalities": ["a", "c"]}, KeyError, "'c' is neither"),
        ({"modalities": ["a", "a"]}, ValueError, "'a' would share its slots"),
        ({"modalities": "a", "prior": "flat"}, ValueError, "noise of modality 'a' cannot be estimated"),
        ({}, ValueError, "Say what to fuse"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(options, error, message):
    adata = simulate()
    with pytest.raises(error, match=message):
        cyl.tl.fuse_modalities(adata, **options)
    assert not any("fused" in key for key in (*adata.uns, *adata.obs, *adata.obsm))


def test_identical_replicates_cannot_show_noise():
    with pytest.raises(ValueError, match="replicates of modality 'a' are too few or too alike"):
        cyl.tl.fuse_modalities(holding(a=np.full((4, 3, 2), 0.1)))


def test_prediction_of_a_known_assay():
    result = fused(simulate(), noise=NOISE, prior=PRIOR)
    predicted = cyl.tl.predict_modality(result, "b", features="1", level=0.8)
    sd = np.sqrt(cyl.get.covariance(result)[:, 1, 1] + NOISE["b"][1, 1])
    assert_allclose(predicted.layers["upper"][:, 0], stats.norm.ppf(0.9, result.obsm["X_fused"][:, 1], sd))
    with pytest.raises(KeyError, match="no feature 'CD4'"):
        cyl.tl.predict_modality(result, "b", features="CD4")


@pytest.mark.parametrize(
    ("n_replicates", "n_dims", "n_assays"), [(5, 3, 2), (4, 1, 1), (5, 2, 3), (12, 3, 2)]
)
def test_regions_hold_the_truth_when_few_replicates_show_the_noise(n_replicates, n_dims, n_assays):
    rng = np.random.default_rng(0)
    distances = []
    for readings in rng.normal(size=(300, n_assays, 1, n_replicates, n_dims)):
        noises = [replicate_noise(Replicates.of(each), np.zeros(1, int), "a") for each in readings]
        precisions = n_replicates * np.linalg.inv(noises)
        pull = np.einsum("aij,aj->i", precisions, readings.mean(axis=(1, 2)))
        distances.append(pull @ np.linalg.solve(precisions.sum(axis=0), pull))
    assert 0.84 < np.mean(distances < stats.chi2.ppf(0.9, n_dims)) < 0.97


def test_one_series_of_replicates_gets_students_interval():
    readings = np.array([1.0, 2.5, 1.7, 3.1])
    result = fused(holding(a=readings[None, :, None]))
    interval = stats.norm.interval(
        0.96, result.obsm["X_fused"].item(), cyl.get.covariance(result).item() ** 0.5
    )
    assert_allclose(interval, stats.t.interval(0.96, 3, readings.mean(), stats.sem(readings)))

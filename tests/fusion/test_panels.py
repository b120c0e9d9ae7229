"""Cells that lack some features: a smaller panel is another sensor."""

import anndata as ad
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import r2_score

import cytolabe as cyl
from cytolabe._fusion.gaussian.regression import Regression
from cytolabe._fusion.learned.sensor.completion import complete_readings
from cytolabe._fusion.learned.sensor.imputation import impute
from cytolabe._fusion.learned.sensor.observed import Observed
from cytolabe._fusion.learned.sensor.panels import FeatureModel
from cytolabe._fusion.learned.sensor.projection import Projection
from cytolabe._fusion.learned.sensor.readings import Readings

# Making any MuData raises one of these inside mudata.

SMALL = np.arange(600) < 240


def observed(block):
    return Observed.of(block, np.zeros((1, block.shape[1]), bool), np.zeros(block.shape[0], int))


def transformed(counts, predicted):
    if predicted.uns["transform"] == "log1p":
        return np.log1p(counts / counts.sum(axis=1, keepdims=True) * predicted.uns["target_sum"])
    logged = np.log1p(counts / 3)
    return logged - logged.mean(axis=1, keepdims=True)


def gaps_of(design, width):
    columns = np.arange(width)
    if design == "subset":
        return SMALL[:, None] & (columns >= width // 2)
    if design == "overlap":
        return np.where(SMALL[:, None], columns % 4 == 0, columns % 4 == 1)
    return np.random.default_rng(0).random((600, width)) < 0.15


@pytest.mark.parametrize(
    ("name", "design"),
    [("adt", "subset"), ("adt", "overlap"), ("adt", "scattered"), ("rna", "overlap")],
)
def test_gaps_make_no_batch_and_are_predicted_honestly(name, design, fitted, counts, types, fuse, purity):
    gaps = gaps_of(design, counts[name].shape[1])
    result = fuse({**counts, name: np.where(gaps, np.nan, counts[name])})
    assert purity(result.obsm["X_fused_scaled"], types) > 0.97
    assert purity(result.obsm["X_fused_scaled"], SMALL) < 0.62  # 0.5 by chance

    def errors(fusion):
        predicted = cyl.tl.predict_modality(fusion, name)
        truth = transformed(counts[name], predicted)
        is_inside = (predicted.layers["lower"] < truth) & (truth < predicted.layers["upper"])
        return 1 - ((predicted.X - truth)[gaps] ** 2).sum() / (
            (truth - truth.mean(0))[gaps] ** 2
        ).sum(), is_inside

    fit, is_inside = errors(result)
    assert fit > 0.8 * errors(fitted)[0]  # which has seen the values
    assert 0.85 < is_inside[gaps].mean() < 0.96


@pytest.mark.parametrize(("name", "batch_key"), [("rna", None), ("adt", "chip")])
def test_the_zeros_of_an_outer_join_are_gaps(name, batch_key, counts, bundle):
    gaps = gaps_of("subset", counts[name].shape[1])
    gaps &= (counts[name] > 0).mean(axis=0) > 0.1  # a rarer feature may be absent by chance
    results = [
        bundle(
            {**counts, name: sparse.csr_array(np.where(gaps, filling, counts[name]))},
            **{batch_key or "batch": SMALL},
        )
        for filling in (0, np.nan)
    ]
    for each in results:
        cyl.tl.fuse_modalities(each, batch_key=batch_key)
    assert_allclose(results[0].obsm["X_fused"], results[1].obsm["X_fused"], atol=2e-3)


@pytest.mark.parametrize("name", ["rna", "adt"])
def test_a_query_may_lack_features_or_have_them_padded(name, fitted, counts, bundle, fuse):
    is_kept = np.arange(counts[name].shape[1]) % 2 == 0
    is_kept |= (counts[name] > 0).mean(axis=0) < 0.1
    query = fuse({name: bundle(counts)[name][:, is_kept].copy()}, reference=fitted)
    for filling in (np.nan, 0):
        padded = fuse({name: np.where(is_kept, counts[name], filling)}, reference=fitted)
        assert_allclose(padded.obsm["X_fused"], query.obsm["X_fused"], atol=2e-3)
    whole = fuse({name: counts[name]}, reference=fitted)
    assert r2_score(whole.obsm["X_fused"], query.obsm["X_fused"], multioutput="variance_weighted") > 0.8
    assert (np.einsum("nii->n", cyl.get.covariance(query) - cyl.get.covariance(whole)) > 0).mean() > 0.95
    assert cyl.tl.predict_modality(query, name).var_names.equals(fitted[name].var_names)


def test_a_smaller_panel_may_be_sequenced_deeper(fitted, counts, fuse):
    panel = np.where(np.arange(20) < 12, counts["adt"], np.nan)
    usual, deeper = (fuse({"adt": each}, reference=fitted).obsm["X_fused"] for each in (panel, 4 * panel + 1))
    assert r2_score(usual, deeper, multioutput="variance_weighted") > 0.9


def test_panels_survive_blocks_and_saving(counts, monkeypatch, tmp_path):
    adata = ad.AnnData(np.where(gaps_of("overlap", 20), np.nan, counts["adt"]))
    expected = cyl.tl.fuse_modalities(adata, copy=True)
    monkeypatch.setattr(cyl.settings, "memory", 2**19)
    monkeypatch.setattr("cytolabe._matrix.blocks._BLOCK_BYTES", 2**14)
    cyl.tl.fuse_modalities(adata)
    adata.write_h5ad(tmp_path / "fit.h5ad")
    saved = ad.read_h5ad(tmp_path / "fit.h5ad")
    assert_allclose(saved.obsm["X_fused"], expected.obsm["X_fused"], atol=2e-3)
    assert_allclose(cyl.get.covariance(saved[235:245]), cyl.get.covariance(expected)[235:245], atol=1e-6)


@settings(max_examples=25)
@given(seed=st.integers(0, 1000), is_sparse=st.booleans())
def test_gaps_are_recorded_exactly(seed, is_sparse):
    rng = np.random.default_rng(seed)
    values = rng.choice([0, 1, 2, np.nan], (12, 6))
    lacking = rng.random((3, 6)) < 0.3
    groups = rng.integers(3, size=12)
    rows = Observed.of(sparse.csr_array(values) if is_sparse else values, lacking, groups)
    with_nan = np.where(lacking[groups], np.nan, values)
    for found, expected in ((rows, with_nan), (rows + rows[np.arange(12)[::-1]], with_nan + with_nan[::-1])):
        assert_array_equal(found.gaps.toarray()[found.pattern], np.isnan(expected))
        assert_array_equal(sparse.csr_array(found.values).toarray(), np.nan_to_num(expected))


@settings(max_examples=25)
@given(seed=st.integers(0, 1000), n_lacking=st.integers(0, 4))
def test_a_panel_of_a_complete_basis_gives_the_conditional_gaussian(seed, n_lacking):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(6, 6)) + 3 * np.eye(6)
    weights = np.linalg.qr(rng.normal(size=(6, 6)))[0][:, :5]
    factors = Regression(rng.normal(size=6), root, np.full(6, 1e-3))
    model = FeatureModel.of(
        Projection(np.arange(6), weights, np.zeros(5), factors, np.ones(6)), is_size_free=False
    )
    has = np.arange(6) >= n_lacking
    views = model.views(sparse.csr_array(~has[None], dtype=np.float32))
    gain, left_over = views.as_estimates()

    covariance = root @ root.T
    exact_gain = np.linalg.solve(covariance[has][:, has], covariance[has] @ weights)
    deviation = rng.normal(size=6)
    sums = (factors.intercept + deviation) * has @ np.column_stack([weights, np.full(6, 1 / 6)])
    assert_allclose((sums @ model.basis - views.offset[0]) @ gain[0], deviation[has] @ exact_gain, atol=0.02)
    exact = weights.T @ covariance @ weights - weights.T @ covariance[:, has] @ exact_gain
    assert left_over[0] == pytest.approx(np.trace(exact) / 5, abs=0.02)
    strengths = np.linalg.eigvalsh(views.as_sensors()[1][0])
    assert (strengths < 1 + 1e-6).all()
    assert (strengths > 1e-6).sum() <= has.sum()


def test_imputed_values_keep_the_covariance():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 12)) + rng.normal(size=(3000, 12))).astype(
        "f4"
    )
    filled = impute(observed(np.where(gaps_of("subset", 12).repeat(5, axis=0), np.nan, values)), rng)
    assert_allclose(np.cov(filled.T), np.cov(values.T), atol=0.1, rtol=0.1)


def test_completed_readings_keep_the_covariance_with_another_assay():
    rng = np.random.default_rng(0)
    state = 3 * rng.normal(size=(4000, 2))
    one, other = (state @ rng.normal(size=(2, 2)) + rng.normal(size=(4000, 2)) for _ in range(2))
    panel = np.arange(4000) % 3
    precisions = np.array([np.eye(2), np.diag([1.0, 0]), np.diag([0, 1.0])])
    partial = Readings(np.einsum("nij,nj->ni", precisions[panel], one), np.ones(4000), panel, precisions)
    completed = complete_readings([partial, Readings.white(other, np.ones(4000))], rng)
    assert_array_equal(completed[1].values, other)
    assert_allclose(np.cov(completed[0].values.T, other.T), np.cov(one.T, other.T), rtol=0.05, atol=0.2)

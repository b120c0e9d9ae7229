from dataclasses import replace

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score

import cytolabe as cyl
from cytolabe._fusion.gaussian.evidence import Evidence, Prior
from cytolabe._fusion.gaussian.posterior import solve
from cytolabe._fusion.gaussian.result import Fusion, Sensor
from cytolabe._fusion.priors.labels import weigh_labels
from cytolabe._fusion.priors.populations import log_likelihoods

TYPES = np.array(["B", "L2/3 IT", "NK", "T"])


def study(sizes, seed, depth=1.0):
    """Cells of four types that differ in ten programs, which also vary within each type."""
    design = np.random.default_rng(0)
    rng = np.random.default_rng(seed)
    types = np.repeat(np.arange(4), sizes)
    centers = design.normal(0, 1, (4, 10))
    centers[3] = 2 * centers[1] - centers[2]  # unlike the others in programs that they show too
    programs = centers[types] + rng.normal(0, 0.7, (len(types), 10))
    modalities = {}
    for name, width, level in (("rna", 80, 0.5), ("adt", 12, 2.5)):
        rates = np.exp(level + programs @ design.normal(0, 0.12, (10, width)))
        modalities[name] = ad.AnnData(rng.poisson(depth * rates).astype(np.float32))
        modalities[name].var_names = [f"{name}{column}" for column in range(width)]
    mdata = md.MuData(modalities)
    mdata.obs["type"] = TYPES[types]
    return mdata


def label(query, reference):
    cyl.tl.fuse_modalities(query, reference=reference)
    cyl.tl.transfer_labels(query, reference, "type", fused_key="fused")
    return query.obs


@pytest.fixture(scope="module")
def reference():
    """It lacks T cells, and is mostly B cells."""
    return cyl.tl.fuse_modalities(study([600, 60, 60, 0], seed=1), copy=True)


@given(st.integers(0, 1000), st.integers(1, 4))
def test_likelihoods_are_gaussian_densities(seed, n_dims):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(3, n_dims, n_dims))
    populations = Prior(rng.normal(size=(3, n_dims)), roots @ roots.mT + np.eye(n_dims))
    noise = np.array([[2, 0.5], [0.5, 1]])
    scale = rng.choice([0.25, 1, 2], 5)
    evidence = Evidence(rng.normal(size=(5, 2)), scale, np.linalg.inv(noise), rng.normal(size=(2, n_dims)))
    found = log_likelihoods(populations, [evidence], np.arange(5))
    seen = evidence.observation
    for cell, reading in enumerate(evidence.reading):
        densities = [
            stats.multivariate_normal(seen @ mean, seen @ spread @ seen.T + noise / scale[cell]).logpdf(
                reading
            )
            for mean, spread in zip(populations.mean, populations.covariance, strict=True)
        ]
        assert_allclose(found[cell] - found[cell, 0], np.subtract(densities, densities[0]), atol=1e-4)


def test_noise_that_the_sensor_does_not_know_is_learned():
    rng = np.random.default_rng(0)
    means = np.array([[-2.0, -2, 0], [2, 2, 0]])
    labels = np.arange(2000) % 2
    evidence = Evidence(means[labels] + rng.normal(size=(2000, 3)), np.ones(2000), np.eye(3), np.eye(3))
    prior = Prior(np.zeros(3), 9 * np.eye(3))
    fit = solve(prior, [evidence])
    sensors = [Sensor("a", evidence, np.eye(3), np.ones(2000))]
    known = Fusion(prior, sensors, fit.mean, fit.mean, fit.shares, np.zeros(2000))
    noisy = evidence.reading + np.outer(rng.normal(0, 4, 2000), [1, 0, 1])
    found = weigh_labels([replace(evidence, reading=noisy)], known, labels, rng).probabilities
    with_stated_noise = np.mean((noisy[:, :2].sum(axis=1) > 0) == labels)
    assert np.mean(found.argmax(axis=1) == labels) > with_stated_noise + 0.08


@pytest.mark.parametrize(
    ("depth", "modalities"), [(1, ["rna", "adt"]), (0.1, ["rna", "adt"]), (0.3, ["rna"])]
)
def test_confidence_is_accuracy_whatever_the_reference_is_made_of(reference, depth, modalities):
    cells = study([500, 500, 500, 0], seed=2, depth=depth)
    result = label(md.MuData({name: cells[name] for name in modalities}), reference)
    found = result["fused_label_type"].to_numpy()
    accuracy = np.mean(found == cells.obs["type"])
    assert accuracy > 0.7
    assert result["fused_confidence_type"].mean() == pytest.approx(accuracy, abs=0.05)
    assert np.mean(found == "B") == pytest.approx(1 / 3, abs=0.08)


def test_novelty_finds_a_new_type_and_not_an_enriched_one(reference):
    result = label(study([100, 300, 100, 60], seed=3), reference)
    assert roc_auc_score(result["type"] == "T", result["fused_novelty"]) > 0.9
    assert result["fused_novelty"][result["type"] == "L2/3 IT"].median() < 1


def test_labels_are_slots_of_the_fusion(reference, tmp_path):
    query = study([20, 20, 20, 0], seed=4)
    for modality in query.mod.values():
        modality.X[0] = 0
    result = label(query, reference)
    assert result[["fused_label_type", "fused_confidence_type", "fused_novelty"]].iloc[0].isna().all()
    query.write(tmp_path / "query.h5mu")
    table = cyl.get.probabilities(md.read_h5mu(tmp_path / "query.h5mu")[20:40], "type")
    assert list(table) == ["B", "L2/3 IT", "NK"]
    assert_allclose(table.sum(axis=1), 1, rtol=1e-5)
    assert table.mean().idxmax() == "L2/3 IT"
    cyl.tl.fuse_modalities(query, reference=reference)
    assert not [slot for slot in (*query.obs, *query.obsm) if slot.endswith(("_type", "novelty"))]


def test_one_cell_and_a_label_of_one_cell(reference):
    known = reference.copy()
    known.obs["type"] = ["lone", None, *known.obs["type"].iloc[2:]]
    assert list(label(study([0, 0, 1, 0], seed=5), known)["fused_label_type"]) == ["NK"]


def test_what_cannot_be_labelled_is_refused(reference):
    query = cyl.tl.fuse_modalities(study([50, 50, 50, 0], seed=6), copy=True)
    before = query.obs.copy()
    with pytest.raises(ValueError, match="not fused with this reference"):
        cyl.tl.transfer_labels(query, reference, "type", fused_key="fused")
    with pytest.raises(ValueError, match="a quantity, not labels"):
        cyl.tl.transfer_labels(query, query, "fused_weight_rna", fused_key="fused")
    pd.testing.assert_frame_equal(query.obs, before)

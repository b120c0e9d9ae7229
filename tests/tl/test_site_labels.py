"""Labels of a section whose make-up and assay are not the reference's."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cytolabe as cyl

NAMES = np.array(["a", "b", "c", "d"])
N_GENES = 60
_rng = np.random.default_rng(0)
PROFILES = _rng.gamma(2, 0.5, N_GENES) * _rng.lognormal(0, 0.9, (4, N_GENES))
EFFICIENCIES = _rng.lognormal(0, 0.8, N_GENES)


def cells_of(sizes, efficiencies=1.0, seed=1):
    rng = np.random.default_rng(seed)
    types = np.repeat(np.arange(4), sizes)
    counts = rng.poisson(PROFILES[types] * efficiencies * rng.gamma(8, 1 / 8, (len(types), N_GENES)))
    adata = ad.AnnData(counts.astype(np.float32))
    adata.obs["type"] = pd.Categorical(NAMES[types])
    adata.obsm["spatial"] = rng.uniform(size=(len(types), 2))
    return adata


def label(cells, section, **options):
    cyl.tl.map_to_atlas(cells, section, temperature=0.3, **options)
    cyl.tl.transfer_labels(cells, section, "type", to="sites")
    return section.obs["atlas_label_type"].to_numpy(object) == section.obs["type"].to_numpy(object)


def standardised(section):
    logs = np.log1p(section.X / section.X.sum(axis=1, keepdims=True) * 100)
    section.X = (logs - logs.mean(axis=0)) / (logs.std(axis=0) + 1e-9)
    return section


@settings(max_examples=4)
@given(st.lists(st.sampled_from([25, 300]), min_size=4, max_size=4), st.booleans())
def test_the_references_make_up_has_no_say(sizes, has_counts):
    section = cells_of([200, 60, 30, 20], EFFICIENCIES, seed=2)
    right = label(cells_of(sizes), section if has_counts else standardised(section))
    assert pd.Series(right).groupby(section.obs["type"].cat.codes.to_numpy()).mean().min() >= 0.9


def test_types_that_the_section_lacks_get_no_sites():
    assert label(cells_of([100] * 4), cells_of([0, 200, 0, 40], EFFICIENCIES, seed=2)).mean() > 0.98


def test_a_type_that_the_reference_lacks_stays_unassigned():
    section = cells_of([120, 120, 120, 40], EFFICIENCIES, seed=2)
    right = label(cells_of([100, 100, 100, 0]), section)
    is_new = (section.obs["type"] == "d").to_numpy()
    assert right[~is_new].mean() > 0.97
    assert section.obs["atlas_label_type"][is_new].isna().mean() > 0.9
    assert section.obs["atlas_confidence_type"][is_new].mean() < 0.1


def test_a_label_may_join_unlike_types():
    cells = cells_of([100] * 4)
    section = cells_of([100] * 4, EFFICIENCIES, seed=2)
    for each in (cells, section):
        each.obs["type"] = np.where(each.obs["type"] == "a", "a", "other")
    assert label(cells, section).mean() > 0.98


def test_spots_get_their_commonest_type():
    rng = np.random.default_rng(3)
    amounts = rng.multinomial(12, rng.dirichlet([1] * 4, 200))
    spots = ad.AnnData(rng.poisson(amounts @ PROFILES * EFFICIENCIES).astype(np.float32))
    spots.obs["type"] = NAMES[amounts.argmax(axis=1)]
    spots.obsm["spatial"] = rng.uniform(size=(200, 2))
    right = label(cells_of([100] * 4), spots)
    assert right[amounts.max(axis=1) > 6].mean() > 0.95
    assert np.corrcoef(cyl.get.probabilities(spots, "type").to_numpy().ravel(), amounts.ravel())[0, 1] > 0.9


def test_each_slide_has_its_own_efficiencies(little_memory):
    slides = {
        "x": cells_of([150, 0, 0, 30], EFFICIENCIES, seed=2),
        "y": cells_of([40] * 4, EFFICIENCIES[::-1], seed=3),
    }
    section = ad.concat(slides, label="slide", index_unique="-")
    section = section[np.random.default_rng(0).permutation(section.n_obs)].copy()
    section.X = sparse.csr_matrix(section.X)
    assert label(cells_of([100] * 4), section, library_key="slide").mean() > 0.97


def test_only_the_named_markers_are_used():
    cells = cells_of([100] * 4)
    section = cells_of([60] * 4, EFFICIENCIES, seed=2)
    label(cells, section, markers=section.var_names[:30])
    before = cyl.get.probabilities(section, "type")
    section.X[:, 30:] = section.X[::-1, 30:].copy()
    cyl.tl.transfer_labels(cells, section, "type", to="sites")
    pd.testing.assert_frame_equal(cyl.get.probabilities(section, "type"), before)


def test_cells_without_their_matrix_still_give_labels_and_colours():
    cells = cells_of([100, 0, 100, 100])
    cells.obs["type"] = cells.obs["type"].cat.set_categories(NAMES)
    cells.uns["type_colors"] = ["red", "green", "blue", "black"]
    section = cells_of([60, 0, 60, 60], EFFICIENCIES, seed=2)
    cyl.tl.map_to_atlas(cells, section, temperature=0.3)
    cells.X = None
    cyl.tl.transfer_labels(cells, section, "type", to="sites")
    assert (section.obs["atlas_label_type"] == section.obs["type"]).mean() > 0.95
    assert list(section.uns["atlas_label_type_colors"]) == ["red", "blue", "black"]


def test_a_map_of_format_1_keeps_the_plans_mean():
    saved = Path(__file__).parents[1] / "saved"
    cells = ad.read_h5ad(saved / "cells-1.h5ad")
    atlas = ad.read_h5ad(saved / "atlas-1.h5ad")
    cells.obs["type"] = np.where(
        cells.obsm["position"][:, 0] > np.median(cells.obsm["position"][:, 0]), "a", "b"
    )
    cyl.tl.transfer_labels(cells, atlas, "type", to="sites")
    sums = cyl.get.plan(cells).T @ pd.get_dummies(cells.obs["type"]).to_numpy(float)
    np.testing.assert_allclose(
        cyl.get.probabilities(atlas, "type"), sums / sums.sum(axis=1)[:, None], atol=1e-4
    )


@pytest.fixture
def preoptic(real_data):
    pair = [ad.read_h5ad(real_data / "preoptic" / f"{name}.h5ad") for name in ("cells", "atlas")]
    for each in pair:
        each.obs["type"] = each.obs["cell_type"]
    return pair


def test_a_real_reference_with_few_neurons(preoptic):
    cells, section = preoptic
    is_neuron = cells.obs["type"].isin(["Excitatory", "Inhibitory"]).to_numpy()
    fifths = [cells[~is_neuron | (np.arange(cells.n_obs) % 5 == fifth)].copy() for fifth in range(3)]
    assert np.median([label(reference, section).mean() for reference in fifths]) > 0.85


@pytest.mark.parametrize("depth", [1, 0.05])
def test_confidence_matches_accuracy_at_any_depth(preoptic, depth):
    cells, section = preoptic
    counts = sparse.csr_array(section.X).toarray().astype(int)
    section.X = np.random.default_rng(0).binomial(counts, depth).astype(np.float32)
    section = section[section.X.any(axis=1)].copy()
    right = label(cells, section)
    confidence = section.obs["atlas_confidence_type"]
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.08)
    assert right[confidence > confidence.median()].mean() > right.mean() + 0.05

"""A matrix's scale is recognised, and its counts come back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cytolabe._matrix.blocks import dense
from cytolabe._matrix.matrix import Matrix
from cytolabe._matrix.not_genes import annotation_columns, count_detections, never_measured
from cytolabe._matrix.recognise import recognise


def simulate(seed, n_cells=120, n_genes=80, depth=3.0):
    rng = np.random.default_rng(seed)
    means = np.outer(rng.lognormal(0, 0.5, n_cells), rng.lognormal(0, 1.3, n_genes))
    return rng.poisson(depth * means * rng.gamma(1, 1, means.shape)).astype(float)


def per(total, counts):
    return counts / counts.sum(axis=1, keepdims=True) * total


def stains(n_sites=300, n_genes=40):
    return np.random.default_rng(0).beta(1.2, 3, (n_sites, n_genes)) + 0.02


EXACT = {
    "counts": ("counts", lambda x: x),
    "times ten": ("counts", lambda x: 10 * x),
    "per million": ("linear", lambda x: per(1e6, x)),
    "fractions": ("linear", lambda x: per(1, x)),
    "by volume": ("linear", lambda x: x / np.linspace(300.3, 1700.7, len(x))[:, None]),
    "log1p": ("logged", lambda x: np.log1p(per(1e4, x))),
    "log2": ("logged", lambda x: np.log2(1 + per(1e6, x))),
    "log10": ("logged", lambda x: np.log10(1 + per(1e4, x))),
    "half logged": ("logged", lambda x: np.where(np.arange(len(x))[:, None] % 2, x, np.log1p(per(1e4, x)))),
}


@pytest.mark.parametrize("form", EXACT)
@given(seed=st.integers(0, 1000), is_sparse=st.booleans())
def test_counts_come_back_exactly(form, seed, is_sparse):
    counts = simulate(seed)
    kind, convert = EXACT[form]
    values = convert(counts).astype(np.float32)
    values = sparse.csr_array(values) if is_sparse else values
    scale = recognise(values)
    assert (scale.kind, scale.is_exact) == (kind, True)
    np.testing.assert_array_equal(dense(scale.counts(values)), counts)


INEXACT = {
    "less ambient RNA": lambda x: np.maximum(x - 0.02 * np.outer(x.sum(1), x.sum(0)) / x.sum(), 0),
    "per million, rounded": lambda x: per(1e6, x).round(),
    "by gene length": lambda x: per(1e6, x / np.geomspace(0.7, 1.5, x.shape[1])),
}


@pytest.mark.parametrize("form", INEXACT)
def test_values_that_were_never_logged_give_about_their_depth(form):
    counts = simulate(0)
    values = INEXACT[form](counts).astype(np.float32)
    scale = recognise(values)
    assert scale.kind == "linear"
    ratio = np.median(dense(scale.counts(values)).sum(axis=1) / counts.sum(axis=1))
    assert 0.7 < ratio < 1.5


GRADED = {
    "0 and 1": lambda x: x > 0.4,
    "0 to 3": lambda x: np.digitize(x, [0.2, 0.4, 0.6]),
    "halves": lambda x: np.digitize(x, [0.2, 0.4, 0.6]) + 0.5,
    "as measured": lambda x: x,
    "two decimals": lambda x: x.round(2),
    "8 bits": lambda x: (255 * x / x.max(axis=0)).round(),
    "uneven gains": lambda x: (x * np.linspace(500, 2000, x.shape[1])).round(),
    "mean brightness": lambda x: 900 * x,
}


@pytest.mark.parametrize("form", GRADED)
def test_stains_are_not_counts(form):
    scale = recognise(GRADED[form](stains()).astype(np.float32))
    assert (scale.kind, scale.has_counts) == ("graded", False)


def test_a_stray_value_does_not_turn_logs_into_linear_values():
    values = np.log1p(per(1e4, simulate(0))).astype(np.float32)
    values[0, 0] = 1e6
    assert recognise(values).kind == "logged"


@pytest.mark.parametrize("fitted", ["log1p", "log2"])
@pytest.mark.parametrize("new", ["counts", "per million", "log1p", "log2", "log10"])
def test_new_cells_get_the_logs_that_the_fit_saw(fitted, new):
    counts = simulate(1)
    wanted, values = (EXACT[form][1](counts).astype(np.float32) for form in (fitted, new))
    scale = recognise(values).converted_to(recognise(wanted), "adata")
    np.testing.assert_allclose(Matrix(values, scale).dense(), wanted, atol=1e-4)


def test_a_refusal_names_both_scales():
    counts = simulate(2).astype(np.float32)
    with pytest.raises(ValueError, match="adata holds counts, but the fit was made on scaled values"):
        recognise(counts).converted_to(recognise(counts - 1), "adata")


def test_annotations_show_in_their_values():
    counts = simulate(3)
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.random(120), counts, rng.integers(10_000, 90_000, 120)])
    assert list(np.flatnonzero(annotation_columns(table))) == [0, 81]
    assert not annotation_columns(counts).any()
    assert not annotation_columns(np.log1p(counts)).any()


def test_filled_zeros_are_told_from_genes_that_a_sorted_lane_does_not_express():
    rng = np.random.default_rng(0)
    groups = np.arange(600) % 2
    means = np.ones((600, 60))
    means[groups == 1, :20] = 0.003
    counts = rng.poisson(means).astype(np.float32)
    assert (counts[groups == 1].sum(axis=0) == 0).any()
    assert not never_measured(count_detections(counts, groups, 2), np.bincount(groups)).any()
    counts[groups == 1, :20] = 0
    filled = never_measured(count_detections(counts, groups, 2), np.bincount(groups))
    assert [list(np.flatnonzero(each)) for each in filled] == [[], list(range(20))]


@given(data=st.data(), form=st.sampled_from([np.asarray, sparse.csr_array, sparse.csc_matrix]))
def test_a_view_reads_what_numpy_picks(data, form):
    counts = simulate(4, 30, 40).astype(np.float32)
    rows = np.array(sorted(data.draw(st.sets(st.integers(0, 29), min_size=1))))
    columns = np.array(data.draw(st.lists(st.integers(0, 39), min_size=1, max_size=6)))
    view = Matrix(form(counts)).select(rows).select(columns=columns)
    np.testing.assert_array_equal(view.dense(), counts[np.ix_(rows, columns)])
    np.testing.assert_allclose(view.moments[0], counts[np.ix_(rows, columns)].mean(axis=0), rtol=1e-5)

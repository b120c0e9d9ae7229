import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import nnls

import cytolabe as cyl


@pytest.fixture
def mixtures():
    """Cells of four types and sizes, spots of about eight of them in another assay, and their true shares."""
    rng = np.random.default_rng(0)
    profiles = rng.gamma(0.5, 2, (4, 80)) * np.array([[1], [3], [1], [0.5]])
    types, amounts = rng.integers(4, size=600), rng.multinomial(8, rng.dirichlet([0.4] * 4, 300))
    labels = pd.Categorical.from_codes(np.where(np.arange(600) < 30, -1, types), ["L2/3 IT", "b", "c", "d"])
    cells = ad.AnnData(rng.poisson(profiles[types]).astype(np.float32), obs={"type": labels})
    spots = ad.AnnData(rng.poisson(amounts @ profiles * rng.lognormal(0, 0.6, 80)).astype(np.float32))
    spots.obsm["spatial"] = rng.uniform(size=(300, 2))
    return cells, spots, amounts / 8, profiles


def test_recovers_shares_of_cells_better_than_least_squares(mixtures, tmp_path):
    cells, spots, truth, profiles = mixtures
    result = cyl.tl.deconvolve(cells, spots, "type")
    baseline = np.array([nnls(profiles.T, counts)[0] for counts in spots.X])
    baseline /= baseline.sum(axis=1, keepdims=True)
    assert np.abs(result.X - truth).mean() < min(0.03, np.abs(baseline - truth).mean())
    np.testing.assert_allclose(result.X.sum(axis=1), 1, rtol=1e-5)
    result.write_h5ad(tmp_path / "composition.h5ad")
    assert cyl.pl.virtual_embryo(result, "L2/3 IT").get_title("left") == "L2/3 IT"


def test_empty_spots_and_scaled_values(mixtures):
    cells, spots, *_ = mixtures
    spots.X[0] = 0
    assert np.isnan(cyl.tl.deconvolve(cells, spots, "type").X).any(axis=1).tolist() == [True] + [False] * 299
    cells.X = cells.X - cells.X.mean(axis=0)
    with pytest.raises(ValueError, match="adata does not hold raw counts"):
        cyl.tl.deconvolve(cells, spots, "type")


def test_density_from_counts_and_mapping_by_cluster(mixtures):
    cells, spots, truth, _ = mixtures
    cells = cells[30:].copy()
    cyl.tl.map_to_atlas(cells, spots, density="counts", groupby="type", temperature=0.2)
    plan, totals = cells.obsm["atlas_plan"], spots.X.sum(axis=1)
    np.testing.assert_allclose(plan.mean(axis=0), totals / totals.sum(), rtol=2e-3)
    rows = plan[cells.obs["type"] == "c"]
    assert np.ptp(rows, axis=0).max() < 1e-6
    assert np.corrcoef(rows[0], truth[:, 2])[0, 1] > 0.6


def test_shares_of_rna_and_the_errors(mixtures):
    cells, spots, truth, profiles = mixtures
    result = cyl.tl.deconvolve(cells, spots, "type")
    rna = truth * profiles.sum(axis=1)
    assert np.abs(result.layers["rna"] - rna / rna.sum(axis=1, keepdims=True)).mean() < 0.03
    errors = result.layers["standard_error"]
    assert (np.abs(result.X - truth) <= 2 * errors).mean() > 0.9
    assert errors.mean() < 0.08


def test_repeating_a_types_cells_changes_nothing(mixtures):
    cells, spots, *_ = mixtures
    repeated = ad.concat([cells] + [cells[cells.obs["type"] == "d"]] * 20, index_unique="-")
    difference = cyl.tl.deconvolve(repeated, spots, "type").X - cyl.tl.deconvolve(cells, spots, "type").X
    assert np.abs(difference).mean() < 0.005


def test_an_absent_type_gets_nothing_and_a_missing_one_lowers_the_fit(mixtures):
    cells, spots, truth, _ = mixtures
    assert cyl.tl.deconvolve(cells, spots[truth[:, 0] == 0], "type").X[:, 0].mean() < 0.01
    some = (truth[:, 0] == 0) | (truth[:, 0] > 0.7)
    fit = cyl.tl.deconvolve(cells[cells.obs["type"] != "L2/3 IT"], spots[some], "type").obs["deconvolve_fit"]
    assert fit[truth[some, 0] > 0].max() < fit[truth[some, 0] == 0].quantile(0.1)


def test_slides_with_their_own_efficiencies(mixtures, little_memory):
    cells, spots, truth, _ = mixtures
    spots.obs["run"] = np.arange(300) % 2
    spots.X[1::2] = np.random.default_rng(1).binomial(spots.X[1::2].astype(int), np.resize([1, 0.2], 80))
    apart = np.abs(cyl.tl.deconvolve(cells, spots, "type", library_key="run").X - truth).mean()
    assert apart < min(0.04, np.abs(cyl.tl.deconvolve(cells, spots, "type").X - truth).mean())


def test_spots_off_the_tissue_have_no_say(mixtures):
    cells, spots, *_ = mixtures
    spots.obs["in_tissue"] = (np.arange(300) < 200).astype(int)
    result = cyl.tl.deconvolve(cells, spots, "type")
    assert np.isnan(result.X[200:]).all()
    np.testing.assert_allclose(result.X[:200], cyl.tl.deconvolve(cells, spots[:200], "type").X, atol=1e-4)


@pytest.mark.parametrize("form", ["logs", "per million", "sparse"])
def test_other_forms_of_the_spots_give_the_result_of_their_counts(mixtures, form):
    cells, spots, *_ = mixtures
    expected = cyl.tl.deconvolve(cells, spots, "type").X
    per_million = spots.X / spots.X.sum(axis=1, keepdims=True) * 1e6
    spots.X = {
        "logs": np.log1p(per_million),
        "per million": per_million,
        "sparse": sparse.csc_matrix(spots.X),
    }[form]
    np.testing.assert_allclose(cyl.tl.deconvolve(cells, spots, "type").X, expected, atol=1e-3)


@settings(max_examples=8)
@given(n_spots=st.integers(1, 4), n_cells=st.integers(1, 6), seed=st.integers(0, 99))
def test_tiny_inputs_give_shares(n_spots, n_cells, seed):
    rng = np.random.default_rng(seed)
    cells = ad.AnnData(rng.poisson(rng.gamma(1, 9, (n_cells, 40))).astype(np.float32))
    cells.obs["type"] = rng.choice(["a", "b", "c"], n_cells)
    result = cyl.tl.deconvolve(
        cells, ad.AnnData(rng.poisson(rng.gamma(1, 9, (n_spots, 40))).astype(np.float32)), "type"
    )
    np.testing.assert_allclose(result.X.sum(axis=1), 1, rtol=1e-5)
    assert np.isfinite(result.layers["standard_error"]).all()


def test_few_genes_are_refused_and_few_cells_flagged(mixtures, caplog):
    cells, spots, *_ = mixtures
    with pytest.raises(ValueError, match="Only 6 genes are detected in both"):
        cyl.tl.deconvolve(cells, spots[:, :6], "type")
    is_d = (cells.obs["type"] == "d").to_numpy()
    result = cyl.tl.deconvolve(cells[~is_d | (is_d.cumsum() <= 5)], spots, "type")
    assert result.var["few_cells"].tolist() == [False, False, False, True]
    assert "The types 'd' have fewer than 25 cells" in caplog.text
    spots.X[3, 7] = np.nan
    with pytest.raises(ValueError, match="NaN or infinite values in the genes '7'"):
        cyl.tl.deconvolve(cells, spots, "type")


def test_a_table_of_mean_profiles_gives_the_result_of_its_cells(mixtures):
    cells, spots, *_ = mixtures
    cells = cells[(cells.obs["type"] != "b").to_numpy() | (np.arange(600) % 4 == 0)]
    means = ad.AnnData(cells.to_df().groupby(cells.obs["type"].dropna().astype(str)).mean())
    means.obs["type"] = means.obs_names
    difference = cyl.tl.deconvolve(means, spots, "type").X - cyl.tl.deconvolve(cells, spots, "type").X
    assert np.abs(difference).mean() < 0.01


def test_each_types_expression_is_its_part_of_the_counts(mixtures, tmp_path, little_memory):
    cells, spots, truth, profiles = mixtures
    cyl.tl.deconvolve(cells, spots, "type").write_h5ad(tmp_path / "shares.h5ad")
    shares = ad.read_h5ad(tmp_path / "shares.h5ad")
    parts = [cyl.get.type_expression(shares, spots, name).to_df() for name in shares.var_names]
    np.testing.assert_allclose(sum(parts), spots.to_df()[parts[0].columns], rtol=1e-4)
    true_part = spots.X * np.outer(truth[:, 0], profiles[0]) / (truth @ profiles)
    assert np.corrcoef(parts[0].to_numpy().ravel(), true_part.ravel())[0, 1] > 0.98
    some = cyl.get.type_expression(shares[:9], spots[:9], "b", genes=["7", "3"])
    np.testing.assert_allclose(some.to_df(), parts[1][["7", "3"]][:9], rtol=1e-5)
    with pytest.raises(ValueError, match="different spots"):
        cyl.get.type_expression(shares, spots[::-1], "b")
    with pytest.raises(ValueError, match="all of its types"):
        cyl.get.type_expression(shares[:, :2], spots, "b")

"""What learned sensors find in simulated counts."""

import numpy as np
import pytest
from anndata import AnnData
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score, roc_auc_score

import cytolabe as cyl
from cytolabe._fusion.learned.sensor import constants

# Making any MuData raises one of these inside mudata.


def spread(mdata):
    return np.einsum("nii->n", cyl.get.covariance(mdata))


def thin(matrix, fractions, seed=0):
    return np.random.default_rng(seed).binomial(matrix.astype(int), fractions).astype(np.float32)


def clr(counts):
    logged = np.log1p(counts / 3)
    return logged - logged.mean(axis=1, keepdims=True)


def test_what_only_protein_sees_is_kept(fitted, counts, types, fuse, purity):
    assert purity(fitted.obsm["X_fused_scaled"], types) > 0.98
    assert purity(fuse(counts, modalities="rna").obsm["X_fused_scaled"], types) < 0.8
    assert 5 <= fitted.obsm["X_fused"].shape[1] <= 30


def test_low_depth_widens_the_covariance_and_lowers_the_weight(counts, types, fuse, purity):
    shallow = np.arange(600) < 90
    result = fuse({**counts, "rna": thin(counts["rna"], np.where(shallow, 0.03, 1)[:, None])})
    assert np.median(spread(result)[shallow]) > np.quantile(spread(result)[~shallow], 0.95)
    weight = result.obs["fused_weight_rna"]
    assert weight[shallow].mean() < 0.6 * weight[~shallow].mean()
    assert purity(result.obsm["X_fused_scaled"], types, shallow) > 0.95


def test_regions_fitted_on_half_of_the_counts_hold_the_other_half(simulate, fuse):
    counts, _ = simulate(2000)
    first = {name: thin(matrix, 0.5) for name, matrix in counts.items()}
    fit = fuse(first)
    levels = cyl.get.predictive_level(
        fit, fuse({name: counts[name] - first[name] for name in counts}, reference=fit)
    )
    for name, matrix in counts.items():
        for cells in np.array_split(np.argsort(matrix.sum(axis=1)), 3):
            # These states lack the heavy tails that the prior leaves room for, so regions run a little wide.
            assert 0.85 < (levels[name].iloc[cells] < 0.9).mean() < 0.975


@pytest.mark.parametrize(
    ("n_cells", "n_genes", "depth_spread"), [(300, 3000, 0), (1000, 500, 0.6), (100, 50, 0.3)]
)
def test_poisson_noise_has_no_signal(n_cells, n_genes, depth_spread, fuse, caplog):
    rng = np.random.default_rng(0)
    rates = {"rna": rng.lognormal(-1, 1.2, n_genes), "adt": rng.lognormal(3, 1, 15)}
    noise = {
        name: rng.poisson(rng.lognormal(0, depth_spread, (n_cells, 1)) * each) for name, each in rates.items()
    }
    result = fuse(noise)
    assert result.obsm["X_fused"].shape == (n_cells, 0)
    assert cyl.get.covariance(result).shape == (n_cells, 0, 0)
    assert "no dimension" in caplog.text


@pytest.mark.parametrize("by", ["genes", "counts"])
def test_splitting_rna_does_not_count_it_twice(by, counts, fuse):
    rna = counts["rna"][:, :300]  # more genes would be read with another transform than their halves
    half = thin(rna, 0.5)
    parts = (rna[:, ::2], rna[:, 1::2]) if by == "genes" else (half, rna - half)

    def bits(matrices):
        result = fuse(matrices, n_dims=4)
        ratio = np.linalg.det(result.uns["fused"]["prior"]["covariance"]) / np.linalg.det(
            cyl.get.covariance(result)
        )
        return np.log2(ratio).mean() / 2

    # Counting it twice would add half a bit on each of the four axes.
    assert bits({"rna_a": parts[0], "rna_b": parts[1]}) < bits({"rna": rna}) + 0.7


def test_conflict_finds_swaps_and_doublets(counts, types, fuse):
    rng, cells = np.random.default_rng(0), np.arange(600)
    partner = np.array([rng.choice(cells[np.minimum(types, 2) != min(each, 2)]) for each in types])
    swapped, doubled = cells < 20, cells >= 580
    counts["adt"][swapped] = counts["adt"][partner[swapped]]
    for matrix in counts.values():
        matrix[doubled] += matrix[partner[doubled]]
    conflict = fuse(counts).obs["fused_conflict"]
    assert roc_auc_score(swapped[~doubled], conflict[~doubled]) > 0.98
    assert roc_auc_score(doubled[~swapped], conflict[~swapped]) > 0.95


def test_a_failed_reading_is_down_weighted(fitted, counts, fuse):
    failed = np.arange(600) < 15
    counts["adt"][failed] = np.random.default_rng(0).poisson(
        np.random.default_rng(1).lognormal(3, 1.5, (15, 20))
    )
    robust, plain = (fuse(counts, reference=fitted, robust=each) for each in (True, False))
    errors = [
        np.linalg.norm(each.obsm["X_fused"] - fitted.obsm["X_fused"], axis=1)[failed]
        for each in (robust, plain)
    ]
    caught = robust.obs["fused_trust_adt"].to_numpy()[failed] < 0.1
    assert caught.sum() >= 5  # the others happen to agree with the cell's RNA
    assert np.median(errors[0][caught]) < 0.5 * np.median(errors[1][caught])
    assert robust.obs["fused_trust_rna"][failed].median() == 1
    assert (spread(robust)[failed][caught] > 2 * spread(plain)[failed][caught]).all()
    assert (robust.obs["fused_trust_adt"][~failed] == 1).mean() > 0.98


def test_a_rare_type_that_only_rna_sees_is_not_taken_for_a_failure(counts, fuse):
    rare = np.arange(600) < 8
    counts["rna"][:, :25] = np.random.default_rng(0).poisson(np.where(rare, 15, 0.01)[:, None], (600, 25))
    result = fuse(counts)
    assert result.obs["fused_trust_rna"][rare].median() == 1
    predicted = cyl.tl.predict_modality(result, "rna", features="rna0").X
    assert predicted[rare].min() > 5 * predicted[~rare].max()


def test_a_missing_modality_is_predicted_with_honest_intervals(counts, bundle):
    whole = bundle(counts)
    mdata = bundle({"rna": whole["rna"], "adt": whole["adt"][200:].copy()})
    cyl.tl.fuse_modalities(mdata)
    assert (mdata.obs[["fused_weight_adt", "fused_conflict"]].iloc[:200] == 0).all(axis=None)
    assert spread(mdata)[:200].min() > np.median(spread(mdata)[200:])

    predicted, truth = cyl.tl.predict_modality(mdata, "adt", cells=slice(200)), clr(counts["adt"][:200])
    assert not predicted.obs["measured"].any()
    assert predicted.uns["transform"] == "clr"
    assert r2_score(truth, predicted.X, multioutput="variance_weighted") > 0.5
    assert 0.85 < np.mean((predicted.layers["lower"] < truth) & (truth < predicted.layers["upper"])) < 0.96


def test_loadings_turn_states_into_features(fitted, counts):
    loadings = cyl.get.loadings(fitted, "adt")
    assert list(loadings.index) == list(fitted["adt"].var_names)
    truth = clr(counts["adt"])
    assert r2_score(truth - truth.mean(axis=0), fitted.obsm["X_fused"] @ loadings.to_numpy().T) > 0.85


def test_a_measured_zero_differs_from_not_measured(counts, types, fuse):
    marker = np.random.default_rng(0).poisson(np.where(types == 0, 40, 0.2))[:, None].astype(float)
    zero, missing = np.flatnonzero(types == 1)[:2]
    marker[zero], marker[missing] = 0, np.nan
    weight = fuse({"rna": counts["rna"], "adt": marker}).obs["fused_weight_adt"]
    assert 0.02 < weight.iloc[zero] < weight[types == 0].median()
    assert weight.iloc[missing] == 0


def test_single_missing_values_cost_precision(fitted, counts, types, fuse, purity):
    counts["adt"][:200, :8] = np.nan
    for result in (fuse(counts), fuse(counts, reference=fitted)):
        weight = result.obs["fused_weight_adt"]
        assert 0 < weight.iloc[:200].mean() < weight.iloc[200:].mean()
        assert purity(result.obsm["X_fused_scaled"], types, slice(200)) > 0.9


@pytest.mark.parametrize("n_proteins", [1, 2, 3])
def test_tiny_panels(n_proteins, counts, types, fuse, purity):
    result = fuse({"rna": counts["rna"], "adt": counts["adt"][:, :n_proteins]})
    assert (result.obs["fused_weight_adt"] > 0).all()
    assert purity(result.obsm["X_fused_scaled"], np.minimum(types, 2)) > 0.98
    assert fuse({"adt": counts["adt"][:, :n_proteins]}).obsm["X_fused"].shape[1] == n_proteins


def test_identical_rows_constant_features_and_empty_cells(counts, types, fuse, purity):
    for matrix in counts.values():
        matrix[:, 0], matrix[:, 1] = 0, 7
        matrix[1:5], matrix[5] = matrix[0], 0
    result = fuse(counts)
    states = result.obsm["X_fused"]
    assert_allclose(states[1:5], states[[0] * 4], atol=1e-4)
    assert not states[5].any()
    assert_allclose(cyl.get.covariance(result, cells=5)[0], result.uns["fused"]["prior"]["covariance"])
    assert purity(result.obsm["X_fused_scaled"], types) > 0.95


@pytest.mark.parametrize("value", [0, 3, 2.5])
def test_a_modality_that_never_varies_has_no_weight(value, counts, fuse):
    result = fuse({"rna": counts["rna"], "adt": np.full((600, 5), value, np.float32)})
    assert np.isfinite(result.obsm["X_fused_scaled"]).all()
    assert (result.obs["fused_weight_adt"] == 0).all()


@pytest.mark.parametrize("n_cells", [1, 2, 5, 30])
def test_very_few_cells(n_cells, counts, fuse):
    result = fuse(
        {
            "ephys": np.log(counts["adt"][:n_cells] + 0.5),
            **{key: each[:n_cells] for key, each in counts.items()},
        }
    )
    assert np.isfinite(result.obsm["X_fused_scaled"]).all()
    assert np.isfinite(cyl.get.covariance(result)).all()


def test_values_that_are_not_counts_in_any_units(fuse):
    rng = np.random.default_rng(0)
    state = rng.normal(size=(800, 3))
    ephys = state @ rng.normal(size=(3, 25)) + 0.5 * rng.normal(size=(800, 25))
    shape = state[:, :2] @ rng.normal(size=(2, 12)) + rng.normal(size=(800, 12))
    spreads = fuse({"ephys": ephys, "shape": shape}).obsm["X_fused"].var(axis=0)
    assert spreads[2] > 20
    assert spreads[3:].sum() < 1
    result = fuse({"ephys": ephys, "shape": shape}, n_dims=3)
    rescaled = fuse({"ephys": (ephys + 50) * np.geomspace(1e-4, 1e4, 25), "shape": shape}, n_dims=3)
    assert_allclose(np.abs(rescaled.obsm["X_fused"]), np.abs(result.obsm["X_fused"]), atol=0.05)

    design = np.column_stack([state, np.ones(800)])
    error = result.obsm["X_fused"] - design @ np.linalg.lstsq(design, result.obsm["X_fused"])[0]
    assert_allclose(error.var(axis=0), cyl.get.covariance(result).mean(axis=0).diagonal(), rtol=0.25)


def test_batches_are_aligned_though_their_types_differ(simulate, bundle, purity):
    counts, types = simulate(900)
    rng = np.random.default_rng(0)
    second = (rng.random(900) < 0.55) & (types != 0)
    for name, matrix in counts.items():
        counts[name] = thin(matrix, np.where(second[:, None], rng.uniform(0.15, 1, matrix.shape[1]), 0.6))
    mdata = bundle(counts, batch=np.where(second, "b/2", "a"))
    plain, aligned = (cyl.tl.fuse_modalities(mdata, batch_key=key, copy=True) for key in (None, "batch"))
    shared = types != 0
    assert purity(plain.obsm["X_fused_scaled"][shared], second[shared]) > 0.9
    assert purity(aligned.obsm["X_fused_scaled"][shared], second[shared]) < 0.7
    assert purity(aligned.obsm["X_fused_scaled"], types) > 0.97

    query = bundle({name: matrix[second] for name, matrix in counts.items()}, batch=["new"] * second.sum())
    reference = cyl.tl.fuse_modalities(
        bundle({name: matrix[~second] for name, matrix in counts.items()}), copy=True
    )
    cyl.tl.fuse_modalities(query, reference=reference, batch_key="batch")
    joined = np.vstack([reference.obsm["X_fused_scaled"], query.obsm["X_fused_scaled"]])
    assert purity(joined, np.r_[types[~second], types[second]]) > 0.95


def test_new_cells_land_among_their_type(fitted, simulate, types, fuse):
    counts, new_types = simulate(100, seed=5)
    for modalities, truth in (
        (counts, lambda each: each),
        ({"rna": counts["rna"]}, lambda each: np.minimum(each, 2)),
    ):
        new = fuse(modalities, reference=fitted)
        nearest = (new.obsm["X_fused_scaled"] @ fitted.obsm["X_fused_scaled"].T).argmax(axis=1)
        assert np.mean(truth(types[nearest]) == truth(new_types)) > 0.97


def test_learning_on_a_subsample_in_blocks(counts, types, fuse, purity, monkeypatch):
    monkeypatch.setattr(constants, "SAMPLE_CELLS", 200)
    in_one_block = fuse(counts)
    monkeypatch.setattr(cyl.settings, "memory", 2**20)
    assert_allclose(fuse(counts).obsm["X_fused"], in_one_block.obsm["X_fused"], atol=1e-3)
    assert purity(in_one_block.obsm["X_fused_scaled"], types) > 0.98


@pytest.mark.filterwarnings("ignore:var_names are not unique:UserWarning")
@pytest.mark.filterwarnings("ignore:Cannot join columns with the same name:UserWarning")
@pytest.mark.parametrize(
    ("name", "label", "least"),
    [("teaseq", "cell_type", 0.61), ("cite_wang", "cell_type", 0.82), ("patchseq", "rna_family", 0.6)],
)
def test_published_data(name, label, least, real_data, purity):
    import mudata

    mdata = mudata.read_h5mu(real_data / "fusion" / f"{name}.h5mu")
    cyl.tl.fuse_modalities(mdata)
    assert purity(mdata.obsm["X_fused_scaled"], mdata.obs[label].astype(str)) >= least


def test_a_known_assay_added_to_a_learned_fusion_keeps_its_features(fitted):
    mdata = fitted.copy()
    states = mdata.obsm["X_fused"]
    mdata.mod["extra"] = AnnData(states.copy(), obs=mdata.obs[[]])
    cyl.tl.fuse_modalities(mdata, "extra", prior="fused", noise=1.0, key_added="both")
    before, after = (cyl.tl.predict_modality(mdata, "adt", fused_key=key) for key in ("fused", "both"))
    assert_allclose(after.X, before.X, atol=1e-3)
    assert after.uns["transform"] == "clr"
    with pytest.raises(ValueError, match="fused with known sensors"):
        cyl.tl.fuse_modalities(mdata, reference=mdata, reference_key="both")


def test_params_say_what_was_used(fitted, counts, fuse):
    params = fitted.uns["fused"]["params"]
    assert (params["normalize"], params["n_dims"]) == (True, fitted.obsm["X_fused"].shape[1])
    with pytest.raises(ValueError, match="`normalize` are fixed by the `reference`"):
        fuse(counts, reference=fitted, normalize=False)


def test_axes_point_the_way_that_their_strongest_features_rise(fitted):
    loadings = np.vstack([cyl.get.loadings(fitted, name) for name in fitted.mod])
    assert ((loadings**3).sum(axis=0) > 0).all()

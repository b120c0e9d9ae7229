"""Studies as they are designed: batches, missing assays and wrong pairs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import cytolabe as cyl
from cytolabe._fusion.learned.batches import Batches, apply_corrections, correct_batches
from cytolabe._fusion.learned.sensor.readings import Readings
from cytolabe._fusion.learned.state_space import learn_state_space

# Making any MuData raises one of these inside mudata.

N_CELLS = 800
WIDTH = 30


def clustered(seed=0):
    """Readings of five types, with a noise of 1."""
    rng = np.random.default_rng(seed)
    types = rng.integers(5, size=N_CELLS)
    return rng.normal(0, 3, (5, WIDTH))[types] + rng.normal(size=(N_CELLS, WIDTH)), types, rng


def as_readings(values):
    """Two modalities, each of half of the columns."""
    halves = np.hsplit(values.astype(np.float32), 2)
    return [Readings.white(each, 1.0 * ~np.isnan(each[:, 0])) for each in halves]


def as_batches(*keys):
    columns = [pd.factorize(np.asarray(each, str)) for each in keys]
    return [Batches(f"key{n}", codes, list(names)) for n, (codes, names) in enumerate(columns)]


def corrected(values, *keys):
    readings = as_readings(values)
    correct_batches(readings, as_batches(*keys), [1, 1], rng=np.random.default_rng(0))
    return np.hstack([each.values for each in readings])


def error(values, truth):
    """In units of the noise."""
    return np.sqrt(np.nanmean((values - truth) ** 2))


def foreign_share(points, groups):
    """Of each cell's neighbours, those from another group."""
    neighbors = NearestNeighbors(n_neighbors=15, algorithm="brute").fit(points).kneighbors()[1]
    return (groups[neighbors] != groups[:, None]).mean(axis=1)


def with_efficiencies(counts, batch, seed=0):
    """The counts as if one batch had caught each feature with an efficiency of its own."""
    rng = np.random.default_rng(seed)
    kept = {
        name: np.where(batch[:, None], rng.uniform(0.1, 1, x.shape[1]), 0.7) for name, x in counts.items()
    }
    return {name: rng.binomial(x.astype(int), kept[name]).astype(np.float32) for name, x in counts.items()}


@pytest.mark.parametrize(("common", "of_each_type"), [(0, 0), (1, 0), (10, 0), (1, 1)])
def test_known_batch_effects_are_removed(common, of_each_type):
    truth, types, rng = clustered()
    batch = rng.random(N_CELLS) < 0.4
    effects = rng.normal(0, common, WIDTH) + rng.normal(0, of_each_type, (5, WIDTH))
    result = corrected(truth + batch[:, None] * effects[types], batch)
    assert_allclose(result[~batch], truth[~batch], atol=1e-5)
    assert error(result[batch], truth[batch]) < 0.55
    assert foreign_share(result, batch)[batch].mean() > 0.42  # 0.6 if fully mixed


# Along the 4 of 30 axes that part the types, a lane of one type cannot show its effect: that leaves 0.37.
@pytest.mark.parametrize(("effect", "tolerance"), [(0, 0.3), (1, 0.45)])
def test_a_sorted_lane_stays_its_type(effect, tolerance):
    truth, types, rng = clustered()
    lane = (types == 0) & (rng.random(N_CELLS) < 0.5)
    result = corrected(truth + lane[:, None] * rng.normal(0, effect, WIDTH), lane)
    assert error(result[lane], truth[lane]) < tolerance


def test_a_lane_of_a_rare_type_is_not_drawn_towards_a_common_relative():
    rng = np.random.default_rng(0)
    rare = np.arange(1500) < 150
    values = rng.normal(size=(1500, 80)) * np.where(rare, 1.15, 1)[:, None]
    values[:, 0] += 6 * rare
    lane = np.arange(1500) < 75
    assert corrected(values, lane)[lane, 0].mean() > 5.2


def test_a_type_that_one_batch_holds_moves_with_its_batch():
    truth, types, rng = clustered()
    batch = (types == 0) | ((types != 1) & (rng.random(N_CELLS) < 0.3))
    result = corrected(truth + batch[:, None] * rng.normal(size=WIDTH), batch)
    assert error(result[types == 0], truth[types == 0]) < 0.4


def test_a_batch_with_nothing_in_common_is_left_alone(caplog):
    truth, types, _ = clustered()
    assert_allclose(corrected(truth, types == 0), truth, atol=1e-5)
    assert "'True' could not be matched" in caplog.text


def test_two_crossed_keys_in_either_order():
    truth, _, rng = clustered()
    lane = rng.choice(2, N_CELLS, p=[0.6, 0.4])
    donor = rng.choice(3, N_CELLS, p=[0.5, 0.3, 0.2])
    values = truth + rng.normal(size=(2, WIDTH))[lane] + rng.normal(size=(3, WIDTH))[donor]
    result = corrected(values, lane, donor)
    assert (result - truth).std(axis=0).mean() < 0.5
    assert_array_equal(corrected(values, donor, lane), result)


def test_a_batch_that_lacks_a_modality():
    truth, _, rng = clustered()
    batch = rng.choice(3, N_CELLS, p=[0.4, 0.3, 0.3])
    values = truth + np.vstack([np.zeros(WIDTH), rng.normal(size=(2, WIDTH))])[batch]
    values[(batch == 1) | (rng.random(N_CELLS) < 0.2), WIDTH // 2 :] = np.nan
    result = corrected(values, batch)
    assert_array_equal(np.isnan(result), np.isnan(values))
    assert all(error(result[batch == each], truth[batch == each]) < 0.5 for each in range(3))


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), n_cells=st.integers(1, 60), n_batches=st.integers(1, 6))
def test_a_correction_of_any_few_cells_is_finite_and_can_be_repeated(seed, n_cells, n_batches):
    values, _, rng = clustered(seed)
    values = values[rng.integers(30, size=n_cells), :4]
    batches = as_batches(rng.integers(n_batches, size=n_cells))
    first = as_readings(values)
    again = as_readings(values)
    apply_corrections(correct_batches(first, batches, [1, 1], rng=rng), again, batches)
    for one, other in zip(first, again, strict=True):
        assert np.isfinite(one.values).all()
        assert_array_equal(one.values, other.values)


def test_a_new_batch_is_corrected_onto_a_reference_that_stays_put(simulate, bundle, fitted, types):
    counts, new_types = simulate(300, seed=5)
    query = bundle(with_efficiencies(counts, np.ones(300, bool)), lane=["new"] * 300, donor=["a", "b"] * 150)
    before = fitted.obsm["X_fused_scaled"].copy()
    is_query = np.arange(900) >= 600
    shares = {}
    for key in (None, ("lane", "donor")):
        cyl.tl.fuse_modalities(query, reference=fitted, batch_key=key)
        shares[key] = foreign_share(np.vstack([before, query.obsm["X_fused_scaled"]]), is_query)[600:].mean()
    assert shares["lane", "donor"] > 0.55 > shares[None] + 0.1
    assert KNeighborsClassifier().fit(before, types).score(query.obsm["X_fused_scaled"], new_types) > 0.97
    assert_array_equal(fitted.obsm["X_fused_scaled"], before)
    assert not fitted.uns["fused"]["batches"]
    again = cyl.tl.fuse_modalities(query[:9], reference=query, batch_key=["donor", "lane"], copy=True)
    assert_allclose(again.obsm["X_fused"], query.obsm["X_fused"][:9], atol=1e-3)


def test_cells_with_and_without_an_assay_mix(counts, types, fuse):
    lacking = np.arange(600) % 2 == 0
    counts["adt"][lacking] = np.nan
    result = fuse(counts)
    shares = foreign_share(result.obsm["X_fused_scaled"], lacking)
    assert min(shares[lacking].mean(), shares[~lacking].mean()) > 0.35
    assert foreign_share(result.obsm["X_fused_scaled"], np.minimum(types, 2)).mean() < 0.01
    alone = fuse({name: matrix[:5] for name, matrix in counts.items()}, reference=result)
    assert_allclose(alone.obsm["X_fused_scaled"], result.obsm["X_fused_scaled"][:5], atol=0.01)


@pytest.mark.parametrize("n_in_all_three", [0, 15])
def test_assays_that_never_meet_are_independent_given_the_link(n_in_all_three):
    rng = np.random.default_rng(0)
    state = rng.normal(0, 3, (4000, 3))
    link, first, second = (state @ rng.normal(size=(3, 4)) + rng.normal(size=(4000, 4)) for _ in range(3))
    truth = second[100:2000].copy()
    first[2000:] = second[n_in_all_three:2000] = np.nan
    readings = [Readings.white(each, 1.0 * ~np.isnan(each[:, 0])) for each in (link, first, second)]
    _, observations, variances = learn_state_space(readings, None)
    stacked = np.vstack(observations)
    covariance = stacked * variances @ stacked.T + np.eye(12)

    def predicted(values):
        known = slice(values.shape[1])
        return values @ np.linalg.solve(covariance[known, known], covariance[known, 8:])

    from_link = r2_score(truth, predicted(link[100:2000]))
    assert from_link > 0.6
    assert r2_score(truth, predicted(np.hstack([link, first])[100:2000])) > from_link - 0.005


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("shuffled", "'adt' agrees with .* no better than chance, in the 600 cells"),
        ("mostly shuffled", "'adt' agrees with .* better than chance"),
        ("shuffled within batches", "'adt' agrees with .* no better than chance"),
        ("few links", "'adt' shares only 20 measured cells"),
    ],
)
def test_links_that_cannot_bear_a_fusion_are_refused(fault, message, counts, bundle):
    rng = np.random.default_rng(0)
    batch = np.arange(600) < 300
    if fault == "few links":
        counts["rna"][310:] = counts["adt"][:290] = np.nan
    else:
        rng.shuffle(counts["adt"][90 if fault == "mostly shuffled" else 0 :])
    has_batches = "batches" in fault
    mdata = bundle(with_efficiencies(counts, batch) if has_batches else counts, batch=batch.astype(str))
    with pytest.raises(ValueError, match=message):
        cyl.tl.fuse_modalities(mdata, batch_key="batch" if has_batches else None)
    assert "fused" not in mdata.uns


@pytest.mark.parametrize("as_query", [False, True])
def test_many_wrong_pairs_are_flagged_and_keep_their_rna(
    as_query, counts, types, fitted, fuse, purity, caplog
):
    partner = np.arange(600)
    np.random.default_rng(0).shuffle(partner[:240])
    counts["adt"] = counts["adt"][partner]
    result = fuse(counts, reference=fitted if as_query else None)
    lineage = np.minimum(types, 2)
    flagged = result.obs["fused_conflict"].to_numpy() > 0.7
    assert flagged[lineage != lineage[partner]].mean() > 0.9
    assert flagged[240:].mean() < 0.03
    assert purity(result.obsm["X_fused_scaled"], lineage) > 0.95
    assert "'adt' disagrees with the others" in caplog.text


def test_a_link_that_is_weak_in_every_cell_is_no_fault(fuse, caplog):
    rng = np.random.default_rng(0)
    states = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 600)
    assays = {
        name: np.outer(state, rng.normal(size=12)) + 0.3 * rng.normal(size=(600, 12))
        for name, state in zip(["ephys", "shape"], states.T, strict=True)
    }
    assert (fuse(assays).obs["fused_conflict"] > 0.7).mean() < 0.01
    assert "disagrees" not in caplog.text


def test_a_stain_of_empty_droplets_is_refused(real_data, counts, fuse):
    import mudata

    droplets = mudata.read_h5mu(real_data / "fusion" / "droplets.h5mu")
    empty = droplets["adt"][(droplets.obs["droplet"] == "empty").to_numpy()].X[:600]
    with pytest.raises(ValueError, match=r"'adt' agrees .* one assay failed"):
        fuse({"rna": counts["rna"], "adt": empty.copy()})

import anndata as ad
import mudata as md
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestCentroid, kneighbors_graph

import cytolabe as cyl
from cytolabe._fusion.gaussian.posterior import solve
from cytolabe._fusion.priors.graph import nearest_graph
from cytolabe._store.fusion import read_fusion

PURE = np.eye(3) * 0.97 + 0.01
MIXED = np.array([[0.7, 0.3, 0], [0, 0.7, 0.3], [0.3, 0, 0.7]])


def tissue(mix, depth=1.0, seed=0, n_cells=1200):
    """Three bands, each with its own mix of three types. Another seed counts the same cells again."""
    design = np.random.default_rng(0)
    positions = design.random((n_cells, 2))
    bands = (3 * positions[:, 0]).astype(int)
    types = (design.random((n_cells, 1)) > mix.cumsum(axis=1)[bands, :-1]).sum(axis=1)
    rates = depth * np.exp(design.normal(0, 0.6, (3, 60)))
    counts = np.random.default_rng(seed + 1).poisson(rates[types]).astype(np.float32)
    adata = ad.AnnData(counts, obsm={"spatial": positions})
    adata.obs["band"] = bands
    adata.obs["type"] = types
    return adata


def fuse(data, **options):
    return cyl.tl.fuse_modalities(data, copy=True, kind="rna", **options)


def finds_bands(data):
    clusters = KMeans(3, n_init=3, random_state=0).fit_predict(data.obsm["X_fused_niche"])
    return adjusted_rand_score(data.obs["band"], clusters) > 0.7


@pytest.fixture(scope="module")
def mixed():
    return fuse(tissue(MIXED), spatial_key="spatial")


def test_niches_are_domains_and_states_are_types(mixed):
    assert finds_bands(mixed)
    clusters = KMeans(3, n_init=3, random_state=0).fit_predict(mixed.obsm["X_fused"])
    assert adjusted_rand_score(mixed.obs["type"], clusters) > 0.9


def test_the_result_is_the_posterior_of_its_stored_sensors(mixed):
    fusion = read_fusion(mixed, "fused").fusion
    posterior = solve(fusion.prior, fusion.evidence)
    assert_allclose(fusion.mean, posterior.mean, atol=1e-4)
    assert_allclose(fusion.shares, posterior.shares, atol=1e-9)


def test_neighbors_predict_a_second_count_and_stay_calibrated():
    errors = []
    for options in ({}, {"spatial_key": "spatial"}):
        first = fuse(tissue(PURE, depth=0.3), **options)
        second = cyl.tl.fuse_modalities(tissue(PURE, depth=0.3, seed=1), reference=first, copy=True)
        expected = first.obsm["X_fused"] @ first.uns["fused"]["sensors"]["X"]["observation"].T
        errors.append(np.mean((second.obsm["fused_reading_X"] - expected) ** 2))
    assert errors[1] < 0.85 * errors[0]
    assert (cyl.get.predictive_level(first, second)["X"] < 0.9).mean() == pytest.approx(0.9, abs=0.05)


def test_a_lone_cell_keeps_its_type_and_its_own_covariance():
    plain = fuse(tissue(PURE))
    spatial = fuse(tissue(PURE), spatial_key="spatial")
    types = spatial.obs["type"].to_numpy()
    is_lone = types != spatial.obs["band"].to_numpy()
    called = NearestCentroid().fit(spatial.obsm["X_fused"], types).predict(spatial.obsm["X_fused"])
    assert np.mean(called[is_lone] == types[is_lone]) > 0.9
    strangers = spatial.obs["fused_trust_neighbors"].to_numpy() == 0
    assert strangers[is_lone].mean() > 0.7
    assert strangers[~is_lone].mean() < 0.05
    assert_allclose(cyl.get.covariance(spatial, cells=strangers), cyl.get.covariance(plain, cells=strangers))


def test_shuffled_positions_give_the_plain_fusion(caplog):
    adata = tissue(PURE)
    adata.obsm["spatial"] = np.random.default_rng(0).permutation(adata.obsm["spatial"])
    spatial = fuse(adata, spatial_key="spatial")
    plain = fuse(adata)
    assert_allclose(spatial.obsm["X_fused"], plain.obsm["X_fused"], atol=1e-5)
    assert_allclose(cyl.get.covariance(spatial), cyl.get.covariance(plain))
    assert not spatial.obsm["X_fused_niche"].any()
    assert "no more alike" in caplog.text


def test_an_empty_cell_takes_its_neighbors_state():
    adata = tissue(PURE)
    cell = np.abs(adata.obsm["spatial"] - 0.1).sum(axis=1).argmin()
    adata.X[cell] = 0
    states = fuse(adata, spatial_key="spatial").obsm["X_fused"]
    assert NearestCentroid().fit(states, adata.obs["type"]).predict(states[[cell]]) == 0


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 3))
def test_the_graph_links_nearest_cells_within_slides(seed, n_cells, n_axes):
    rng = np.random.default_rng(seed)
    coordinates = rng.random((n_cells, n_axes))
    slides = rng.integers(3, size=n_cells)
    links, order = nearest_graph(coordinates, slides)
    graph = links.toarray()[np.ix_(order.argsort(), order.argsort())]
    may_link = (slides[:, None] == slides) & ~np.eye(n_cells, dtype=bool)
    distances = np.where(may_link, np.linalg.norm(coordinates[:, None] - coordinates, axis=2), np.inf)
    assert_allclose(graph, graph.T)
    assert not graph[~may_link].any()
    assert (graph[np.arange(n_cells), distances.argmin(axis=1)] > 0)[may_link.any(axis=1)].all()


@pytest.mark.parametrize("has_graph", [False, True])
def test_slides_that_lie_on_each_other_stay_apart(has_graph):
    adata = tissue(MIXED)
    adata.obs["slide"] = np.where(np.arange(adata.n_obs) % 2, "a", "b")
    adata.obsm["spatial"][::2] = 1 - adata.obsm["spatial"][::2]
    if has_graph:
        adata.obsp["spatial_connectivities"] = kneighbors_graph(adata.obsm["spatial"], 16)
    assert not finds_bands(fuse(adata, spatial_key="spatial"))
    assert finds_bands(fuse(adata, spatial_key="spatial", library_key="slide", batch_key="slide"))


def test_the_users_graph_is_used_and_may_leave_cells_alone():
    adata = tissue(MIXED)
    is_linked = sparse.diags_array((np.arange(adata.n_obs) >= 5).astype(float))
    adata.obsp["spatial_connectivities"] = is_linked @ kneighbors_graph(adata.obsm["spatial"], 8) @ is_linked
    adata.obsm["spatial"] = np.zeros((adata.n_obs, 2))
    spatial = fuse(adata, spatial_key="spatial")
    assert finds_bands(spatial)
    assert_allclose(spatial.obsm["X_fused"][:5], fuse(adata).obsm["X_fused"][:5], atol=1e-5)


def test_coordinates_are_found_in_modalities_and_missing_ones_named():
    adata = tissue(MIXED)
    mdata = md.MuData({"one": adata[:, :30].copy(), "two": adata[:100:-1, 30:].copy()})
    mdata.obs["band"] = adata.obs["band"]
    assert finds_bands(fuse(mdata, spatial_key="spatial"))
    del mdata["one"].obsm["spatial"]
    with pytest.raises(ValueError, match=r"NaN or infinite coordinates.*'0', '1'"):
        fuse(mdata, spatial_key="spatial")
    with pytest.raises(KeyError, match="no coordinates"):
        fuse(mdata, spatial_key="xy")
    with pytest.raises(ValueError, match="`library_key` names the slides"):
        fuse(mdata, library_key="band")


def test_a_spatial_result_is_saved_read_and_serves_as_a_reference(mixed, tmp_path):
    mixed.write(tmp_path / "tissue.h5ad")
    saved = ad.read_h5ad(tmp_path / "tissue.h5ad")
    assert_allclose(cyl.get.covariance(saved[5:9]), cyl.get.covariance(mixed, cells=range(5, 9)))
    shares = cyl.get.contributions(saved, dims=())["share"]
    assert shares["neighbors"] == pytest.approx(saved.obs["fused_weight_neighbors"].mean())
    assert list(cyl.get.variance_explained(saved)) == ["X"]

    query = tissue(MIXED, seed=1)
    cyl.tl.fuse_modalities(query, reference=saved, spatial_key="spatial")
    cyl.tl.transfer_labels(query, saved, "type", fused_key="fused")
    assert finds_bands(query)
    assert np.mean(query.obs["fused_label_type"].to_numpy() == query.obs["type"]) > 0.95
    cyl.tl.fuse_modalities(query, reference=saved)
    assert not [slot for slot in (*query.obs, *query.obsm) if slot.endswith(("niche", "neighbors"))]

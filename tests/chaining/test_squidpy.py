"""Spatial graphs and plots of placed cells and projected genes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cytolabe as cyl


@pytest.fixture(params=["placed cells", "projected genes"])
def placed(request, mapped):
    """An object on the tissue, the key of its positions, and its column of germ layers."""
    cells, atlas = mapped
    if request.param == "projected genes":
        return cyl.tl.project_genes(cells, atlas, genes=["gap1", "dv1"]), "spatial", "germ_layer"
    cyl.tl.transfer_labels(cells, atlas, "germ_layer")
    return cells, "X_atlas", "atlas_label_germ_layer"


def test_germ_layers_neighbour_themselves(sq, placed):
    data, spatial_key, layers = placed
    sq.gr.spatial_neighbors_knn(data, spatial_key=spatial_key)
    graph = data.obsp["spatial_distances"].tocoo()
    points = data.obsm[spatial_key]
    assert_allclose(graph.data, np.linalg.norm(points[graph.row] - points[graph.col], axis=1), atol=1e-6)
    sq.gr.nhood_enrichment(data, layers, n_perms=50, seed=0, show_progress_bar=False)
    result = data.uns[f"{layers}_nhood_enrichment"]
    assert (np.sign(result["zscore"]) == 2 * np.eye(3) - 1).all()
    assert (
        result["count"][0, 2] < result["count"][0, 1] / 10
    )  # mesoderm meets dorsal ectoderm only at the poles


def test_scatter_without_an_image(sq, placed):
    data, spatial_key, layers = placed
    data.obsm["side"] = data.obsm[spatial_key][:, [0, 2]]
    axes = sq.pl.spatial_scatter(data, color=["dv1", layers], spatial_key="side", shape=None, return_ax=True)
    dots = axes[0].collections[0]
    values = data.to_df()["dv1"]
    drawn = np.column_stack([dots.get_offsets(), dots.get_array()])
    assert_allclose(sorted(map(tuple, drawn)), sorted(zip(*data.obsm["side"].T, values, strict=True)))

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cytolabe as cyl

NAMES = ["L2/3 IT", "b:c", "a"]


@pytest.fixture(params=["cells", "sites"])
def labelled(request, mapped):
    """An object that received labels which are no valid keys."""
    adata, atlas = mapped
    atlas.obs["cell type"] = atlas.obs["germ_layer"].cat.rename_categories(NAMES)
    adata.obs["cell type"] = atlas.obs["cell type"][adata.obs["true_site"]].array
    cyl.tl.transfer_labels(adata, atlas, "cell type", to=request.param)
    return adata if request.param == "cells" else atlas


@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_columns_keep_their_names_through_subsetting_and_saving(labelled, form, tmp_path):
    whole = cyl.get.probabilities(labelled, "cell type")
    some = labelled[labelled.obs["atlas_label_cell_type"] == "b:c"][:9].copy()
    getattr(some, f"write_{form}")(tmp_path / f"some.{form}")
    table = cyl.get.probabilities(getattr(ad, f"read_{form}")(tmp_path / f"some.{form}"), "cell type")
    assert list(table) == NAMES
    assert (table.idxmax(axis=1) == "b:c").all()
    np.testing.assert_array_equal(table, whole.loc[some.obs_names])


def test_without_stored_names_the_labels_name_the_columns_or_it_is_refused(labelled):
    """As in format 1, and after `anndata.concat`."""
    whole = cyl.get.probabilities(labelled, "cell type")
    del labelled.uns["atlas_categories_cell_type"]
    pd.testing.assert_frame_equal(cyl.get.probabilities(labelled, "cell type"), whole)
    labels = labelled.obs["atlas_label_cell_type"]
    labelled.obs["atlas_label_cell_type"] = labels.cat.reorder_categories(sorted(NAMES))
    pd.testing.assert_frame_equal(cyl.get.probabilities(labelled, "cell type"), whole)
    with pytest.raises(ValueError, match="cannot be named"):
        cyl.get.probabilities(labelled[labels != "a"].copy(), "cell type")


def test_the_transfer_is_found_by_its_key(mapped):
    adata, atlas = mapped
    with pytest.raises(KeyError, match="No labels 'germ_layer' were transferred"):
        cyl.get.probabilities(adata, "germ_layer")
    cyl.tl.transfer_labels(adata, atlas, "germ_layer")
    cyl.tl.map_to_atlas(adata, atlas, temperature=5.0, key_added="fused")
    cyl.tl.transfer_labels(adata, atlas, "germ_layer", atlas_key="fused")
    with pytest.raises(ValueError, match="Choose with `atlas_key` or `fused_key`"):
        cyl.get.probabilities(adata, "germ_layer")
    table = cyl.get.probabilities(adata, "germ_layer", atlas_key="atlas")
    np.testing.assert_array_equal(table, adata.obsm["atlas_probabilities_germ_layer"])

import anndata as ad
import numpy as np
import pytest

import cytolabe as cyl


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"denoise": True},
        {"cost": "quantile"},
        {"batch_key": "batch"},
        {"temperature": 0.1, "relax_cells": 0.3},
    ],
)
def test_training_cells_get_their_own_rows_from_a_saved_fit(embryo, tmp_path, options):
    adata, atlas = embryo
    adata.obs["batch"] = np.arange(400) % 2
    adata.X = adata.X.multiply(np.arange(400)[:, None] != 11).tocsr()
    reference = cyl.tl.map_to_atlas(adata, atlas, copy=True, **options)
    reference[:1].copy().write_h5ad(tmp_path / "fit.h5ad")
    new = cyl.tl.place_cells(
        adata[[11, 5, 2]].copy()[:, ::-1], ad.read_h5ad(tmp_path / "fit.h5ad"), atlas, copy=True
    )
    expected = reference[[11, 5, 2]]
    np.testing.assert_allclose(cyl.get.plan(new), expected.obsm["atlas_plan"], atol=2e-5)
    np.testing.assert_array_equal(new.obsm["X_atlas"], expected.obsm["X_atlas"])
    numbers = expected.obs.select_dtypes(float)
    np.testing.assert_allclose(new.obs[numbers.columns], numbers, rtol=1e-3)


def test_new_cells_of_one_region_stay_there(embryo):
    adata, atlas = embryo
    reference = cyl.tl.map_to_atlas(adata[:300], atlas, copy=True)
    new = adata[300:][adata.obsm["true_position"][300:, 0] < -80].copy()
    cyl.tl.place_cells(new, reference, atlas)
    assert np.median(np.linalg.norm(new.obsm["X_atlas"] - new.obsm["true_position"], axis=1)) < 20
    with pytest.raises(KeyError, match="no gene named 'gap1'"):
        cyl.tl.place_cells(new[:, 1:], reference, atlas)

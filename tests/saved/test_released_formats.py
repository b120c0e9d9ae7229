"""Results saved by every released version still open, and give what they gave then.

`python tests/saved/test_released_formats.py` saves the current format. Do that once for each new format
version, and never replace a file that is there.
"""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from fast_array_utils.conv import to_dense

import cytolabe as cyl
from cytolabe._store.record import FORMAT_VERSION

FOLDER = Path(__file__).parent


def answers(cells, atlas):
    """What the results stored in `cells` say, through every function that reads a part of them."""
    new = ad.AnnData(cells.X, obs=cells.obs[["batch"]], var=cells.var[["feature_types"]])
    cyl.tl.place_cells(new, cells, atlas)
    cyl.tl.fuse_modalities(new, reference=cells, batch_key="batch")
    projected = cyl.tl.project_genes(cells, atlas, genes=["gap1", "flat1"], level=0.9)
    found = {
        "plan": cyl.get.plan(cells, cells=[0, 1]),
        "placed": cyl.get.plan(new, cells=[0, 1]),
        "match": new.obs["atlas_match"].to_numpy(),
        "upper": projected.layers["upper"],
        "laid_out": cyl.get.plan(cells, cells=[0, 1], atlas_key="line"),
        "learned": cyl.get.covariance(cells, cells=[0, 1]),
        "known": cyl.get.covariance(cells, cells=[0, 1], fused_key="known"),
        "state": new.obsm["X_fused"][:9],
        "conflict": new.obs["fused_conflict"].to_numpy(),
        "protein": cyl.tl.predict_modality(cells, "protein", cells=[0, 1]).X,
    }
    if cells.uns["atlas"]["format_version"] >= 2:
        cyl.tl.transfer_labels(new, cells, "side", fused_key="fused")
        found["annotated"] = cyl.get.probabilities(new, "side").to_numpy()
        found["labelled"] = cyl.get.probabilities(atlas, "side").to_numpy()
        found["in_niches"] = cyl.get.covariance(cells, cells=[0, 1], fused_key="niches")
    return found


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_saved_result_gives_what_it_gave(version):
    cells, atlas = (ad.read_h5ad(FOLDER / f"{name}-{version}.h5ad") for name in ("cells", "atlas"))
    for name, answer in answers(cells, atlas).items():
        np.testing.assert_allclose(answer, cells.uns["answers"][name], rtol=1e-2, atol=1e-3, err_msg=name)
    assert cyl.get.likely_sites(cells).sum(axis=1).min() >= 1
    assert cyl.pl.temperature(cells).axes[0].lines


def save():
    assays, atlas = cyl.datasets.simulated_embryo(200, n_sites=60, n_markers=12, n_genes=115, n_proteins=6)
    kinds = {"Gene Expression": assays["rna"], "Antibody Capture": assays["protein"]}
    cells = ad.concat(kinds, axis=1, label="feature_types")
    atlas = atlas[:, :12].copy()
    cells.X = to_dense(cells.X).astype(np.uint16)
    cells.obs["batch"] = np.arange(cells.n_obs) % 2
    cells.obsm["position"] = assays.obsm["true_position"]
    cyl.tl.map_to_atlas(cells, atlas, denoise=True, batch_key="batch", store_plan=False)
    cyl.tl.reconstruct_tissue(cells, cyl.geometry.line(5), key_added="line", store_plan=False)
    cyl.tl.fuse_modalities(cells, batch_key="batch")
    cyl.tl.fuse_modalities(cells, ["position"], noise={"position": 25.0}, key_added="known")
    cyl.tl.fuse_modalities(cells, spatial_key="position", key_added="niches")
    cells.obs["side"] = np.where(cells.obsm["position"][:, 0] < 0, "front", "back")
    cyl.tl.transfer_labels(cells, atlas, "side", to="sites")
    cells.uns["answers"] = answers(cells, atlas)
    for name, adata in {"cells": cells, "atlas": atlas}.items():
        if not (path := FOLDER / f"{name}-{FORMAT_VERSION}.h5ad").exists():
            adata.write_h5ad(path, compression="gzip")


if __name__ == "__main__":
    save()

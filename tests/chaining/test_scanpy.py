"""Neighbours, clusters and UMAP of fused states."""

import anndata as ad
import mudata as md
import numba
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import cytolabe as cyl


@pytest.fixture
def assays():
    """Four types of cell, of which RNA confuses the first two and protein the last two."""
    rng = np.random.default_rng(0)
    types = np.arange(160) % 4
    obs = pd.DataFrame({"type": pd.Categorical(types)}, index=[f"cell{cell}" for cell in range(160)])

    def assay(kind, groups, n_features):
        var = pd.DataFrame({"feature_types": kind}, index=[f"{kind}{i}" for i in range(n_features)])
        counts = rng.poisson(rng.gamma(2, 10, (3, n_features))[np.take(groups, types)])
        return ad.AnnData(counts.astype(np.float32), obs=obs, var=var)

    return {
        "rna": assay("Gene Expression", [0, 0, 1, 2], 60),
        "adt": assay("Antibody Capture", [0, 1, 2, 2], 12),
    }


@pytest.mark.parametrize("container", ["AnnData", "MuData"])
def test_clusters_and_umap_find_types_that_neither_assay_can(container, assays):
    data = md.MuData(assays) if container == "MuData" else ad.concat(assays, axis=1, merge="first")
    types = assays["rna"].obs["type"].to_numpy()
    cyl.tl.fuse_modalities(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, "DISABLE_JIT", True)  # compiling UMAP takes far longer than 160 cells do
        sc.pp.neighbors(data, use_rep="X_fused_scaled")
        sc.tl.leiden(data, flavor="igraph", n_iterations=2, resolution=0.1)
        sc.tl.umap(data, maxiter=40)
    assert adjusted_rand_score(types, data.obs["leiden"]) == 1
    nearest = NearestNeighbors().fit(data.obsm["X_umap"]).kneighbors(return_distance=False)
    assert (types[nearest] == types[:, None]).all()
    assert cyl.get.contributions(data, groupby="leiden").shape[0] == 4 * 3

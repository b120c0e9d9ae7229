import numpy as np
from numpy.testing import assert_allclose

import cytolabe as cyl


def test_gives_the_textbook_figures():
    adata = cyl.datasets.three_assays()
    cyl.tl.fuse_modalities(adata, noise=adata.uns["noise"], prior=adata.uns["prior"])
    table = cyl.get.contributions(adata)
    assert_allclose(adata.obsm["X_fused"], [[9.798, 4.948]], atol=5e-4)
    assert_allclose(np.sqrt(cyl.get.covariance(adata)[0].diagonal()), [0.142, 0.093], atol=5e-4)
    assert_allclose(np.linalg.norm(adata.obsm["X_fused"] - adata.obsm["truth"]), 0.208, atol=5e-4)
    assert list(table.index) == ["prior", "rna", "flow", "atac"]
    assert_allclose(100 * table["trace_share"], [0.1, 1.5, 31.4, 66.9], atol=0.05)
    assert_allclose(table["area"], [28.2743, 2.5133, 0.1539, 0.1257], atol=5e-5)
    assert_allclose(table["fused_area"], 0.0415, atol=5e-5)

    noise = {**adata.uns["noise"], "rna": 10 * adata.uns["noise"]["rna"]}
    cyl.tl.fuse_modalities(adata, noise=noise, prior=adata.uns["prior"])
    assert_allclose(100 * cyl.get.contributions(adata).loc["rna", "trace_share"], 0.2, atol=0.05)

import anndata as ad
import numpy as np
import pandas as pd
import pytest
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


def test_empty_spots_and_logs(mixtures):
    cells, spots, *_ = mixtures
    spots.X[0] = 0
    assert np.isnan(cyl.tl.deconvolve(cells, spots, "type").X).any(axis=1).tolist() == [True] + [False] * 299
    cells.X = np.log1p(cells.X)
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

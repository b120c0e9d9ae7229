import numpy as np
from scipy.signal import find_peaks

import cytolabe as cyl


def test_simulated_embryo_knows_its_truth():
    adata, atlas = cyl.datasets.simulated_embryo()
    np.testing.assert_array_equal(
        adata.obsm["true_position"], atlas[list(adata.obs["true_site"])].obsm["spatial"]
    )
    along = np.digitize(atlas.obsm["spatial"][:, 0], np.linspace(-190, 190, 60))
    profile = np.bincount(along, atlas[:, "pair_rule1"].X.ravel()) / np.bincount(along)
    assert len(find_peaks(profile, prominence=0.3)[0]) == 7
    truth = adata.varm["true_pattern"][0, atlas.obs_names.get_indexer(adata.obs["true_site"])]
    assert np.corrcoef(truth, adata.X[:, 0].toarray().ravel())[0, 1] > 0.6
    assert (adata.X != cyl.datasets.simulated_embryo()[0].X).nnz == 0

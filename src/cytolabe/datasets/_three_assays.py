"""The textbook case of sensor fusion, as one cell read by three assays."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

_TRUE_STATE = (10.0, 5.0)
_ASSAYS = {
    "rna": (5, [[4.0, 0.0], [0.0, 4.0]]),
    "flow": (10, [[0.25, 0.1], [0.1, 1.0]]),
    "atac": (15, [[2.5, -0.2], [-0.2, 0.16]]),
}


def three_assays(*, seed: int = 42) -> AnnData:
    """Simulate one cell in a two-dimensional state, read 5, 10 and 15 times by three assays.

    The setting is that of Murphy, *Probabilistic Machine Learning*, section 3.3.5: `rna` is noisy on both
    axes, `flow` is precise on the first, and `atac` on the second.

    Parameters
    ----------
    seed
        Of the `numpy.random.RandomState` that draws the readings.

    Returns
    -------
    One cell, with `obsm["rna"]`, `["flow"]` and `["atac"]` (1 x replicates x 2), its true state in
    `obsm["truth"]`, and the arguments of `tl.fuse_modalities` in `uns["noise"]` and `uns["prior"]`.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.datasets.three_assays().obsm["flow"].shape
    (1, 10, 2)
    """
    random = np.random.RandomState(seed)
    readings: dict[str, Any] = {
        name: random.multivariate_normal(_TRUE_STATE, noise, count)[None]
        for name, (count, noise) in _ASSAYS.items()
    }
    return AnnData(
        obs=pd.DataFrame(index=["cell"]),
        obsm={**readings, "truth": np.array([_TRUE_STATE])},
        uns={
            "noise": {name: np.array(noise) for name, (_, noise) in _ASSAYS.items()},
            "prior": {"mean": np.array([9.0, 6.0]), "covariance": 9 * np.eye(2)},
        },
    )

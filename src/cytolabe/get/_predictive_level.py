"""Check a fusion's uncertainty against a second measurement of the same cells."""

import numpy as np
import pandas as pd

from .._data.modalities import Data
from .._fusion.gaussian.predict import region_levels
from .._store.fusion import read_fusion


def predictive_level(data: Data, repeat: Data, *, fused_key: str = "fused") -> pd.DataFrame:
    """Find the smallest predictive region that holds each repeated reading.

    If the covariances are honest, the levels are uniform: 90% of them are below 0.9.

    Parameters
    ----------
    data
        Fused cells.
    repeat
        An independent measurement of the same cells, such as the other half of their counts, fused with
        `reference=data` (or with known sensors).
    fused_key
        The `key_added` of both fusions.

    Returns
    -------
    Cells x modalities, from 0 to 1; NaN where `repeat` has no reading.

    Examples
    --------
    Two readings of each assay give the state, and a third checks it:

    >>> import cytolabe as cyl
    >>> adata = cyl.datasets.three_assays()
    >>> repeat = adata.copy()
    >>> for name in ("rna", "flow", "atac"):
    ...     adata.obsm[name], repeat.obsm[name] = adata.obsm[name][:, :2], adata.obsm[name][:, 2:3]
    >>> for each in (adata, repeat):
    ...     cyl.tl.fuse_modalities(each, noise=adata.uns["noise"], prior=adata.uns["prior"])
    >>> cyl.get.predictive_level(adata, repeat).round(2)
           rna  flow  atac
    cell  0.05  0.82  0.68
    """
    first = read_fusion(data, fused_key)
    second = read_fusion(repeat, fused_key)
    if not data.obs_names.equals(repeat.obs_names):
        raise ValueError(
            "`repeat` must hold the same cells in the same order: pass `repeat[data.obs_names]`."
        )
    if first.model_id != second.model_id or first.fusion.mean.shape != second.fusion.mean.shape:
        raise ValueError("`repeat` is in another state space. Fuse it with `reference=data`.")
    levels = {name: region_levels(first.fusion, second.fusion.sensor(name).evidence) for name in second.names}
    return pd.DataFrame(levels, index=data.obs_names, dtype=np.float64)

"""Which modality tells each group of cells from the one most like it."""

import numpy as np
import pandas as pd

from .._data.annotation import read_labels
from .._data.modalities import Data
from .._fusion.priors.summaries import distances_between
from .._store.fusion import read_fusion


def separation(data: Data, groupby: str, *, fused_key: str = "fused") -> pd.DataFrame:
    """Say how well each modality alone tells each group from the group nearest to it.

    Parameters
    ----------
    data
        Fused cells.
    groupby
        An `obs` column of cell types or clusters. Cells without a value are left out.
    fused_key
        The `key_added` of the fusion.

    Returns
    -------
    A row for each group, indexed by it and by the group that is `nearest` in the fused state, and a column
    for each modality. A value is the distance between the two groups in standard deviations within them
    (d-prime): at 1, about 31% of their cells would be mistaken for the other group; at 2, 16%; at 4, 2%.
    It is NaN where a group lacks the modality.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> mdata, _ = cyl.datasets.simulated_embryo(500, n_proteins=12)
    >>> mdata.obs["half"] = ["front" if x < 0 else "back" for x in mdata.obsm["true_position"][:, 0]]
    >>> cyl.tl.fuse_modalities(mdata, n_dims=5)
    >>> table = cyl.get.separation(mdata, "half")
    >>> table.index[0], list(table.columns)
    (('back', 'front'), ['rna', 'protein'])
    """
    stored = read_fusion(data, fused_key)
    groups = read_labels(data, groupby, "groupby")
    n_groups = len(groups.categories)
    if n_groups < 2 or groups.value_counts().max() < 2:
        raise ValueError(f"obs[{groupby!r}] must have two groups or more, and one of several cells.")
    fused = distances_between(stored.fusion.mean, groups.codes, n_groups)
    np.fill_diagonal(fused, np.inf)
    nearest = fused.argmin(axis=1)
    columns = {}
    for name in stored.names:
        distances = distances_between(stored.fusion.sensor(name).evidence.reading, groups.codes, n_groups)
        columns[name] = distances[np.arange(n_groups), nearest]
    index = pd.MultiIndex.from_arrays(
        [groups.categories, groups.categories[nearest]], names=[groupby, "nearest"]
    )
    return pd.DataFrame(columns, index=index).rename_axis(columns="modality")

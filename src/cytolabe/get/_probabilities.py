"""The probabilities of transferred labels."""

import pandas as pd

from .._data.modalities import Data
from .._store.labels import read_probabilities


def probabilities(
    data: Data, key: str, *, atlas_key: str | None = None, fused_key: str | None = None
) -> pd.DataFrame:
    """Each cell's or site's probability of each label that `tl.transfer_labels` gave it.

    Parameters
    ----------
    data
        The cells or the atlas that received the labels, or any subset.
    key
        The `key` of the transfer.
    atlas_key, fused_key
        That of the transfer. It is needed only if it was not `"atlas"` or `"fused"`, or if both gave labels.

    Returns
    -------
    Cells or sites x labels. Rows sum to 1, and are NaN for empty cells and closed sites.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> cyl.tl.transfer_labels(adata, atlas, "germ_layer")
    >>> list(cyl.get.probabilities(adata[:1], "germ_layer"))
    ['mesoderm', 'neuroectoderm', 'dorsal ectoderm']
    """
    given = [prefix for prefix in (atlas_key, fused_key) if prefix is not None]
    return read_probabilities(data, key, given or ["atlas", "fused"])

"""How much of each modality the state's axes explain."""

import pandas as pd

from .._data.modalities import Data
from .._fusion.priors.summaries import explained_shares
from .._store.fusion import read_fusion


def variance_explained(data: Data, *, fused_key: str = "fused") -> pd.DataFrame:
    """Give the share of each modality's variance that each state axis explains, as MOFA does for factors.

    An axis with a share in several columns is seen by all those assays; one with a single share is private.

    Parameters
    ----------
    data
        Fused cells.
    fused_key
        The `key_added` of the fusion.

    Returns
    -------
    State axes x modalities: R² between 0 and 1, over all of a modality's features on the scale of
    `tl.predict_modality`, in the cells that have it. Learned axes are uncorrelated, so a column's sum is
    what the whole state explains. The rest is mostly counting noise.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> mdata, _ = cyl.datasets.simulated_embryo(500, n_proteins=12)
    >>> cyl.tl.fuse_modalities(mdata, n_dims=5)
    >>> table = cyl.get.variance_explained(mdata)
    >>> table.shape, table.sum().idxmax()
    ((5, 2), 'protein')
    """
    stored = read_fusion(data, fused_key)
    columns = {}
    for name in stored.names:
        is_learned = stored.origin(name)["sensor"] == "learned"
        slopes = stored.decoder(name).slopes
        left_over = stored.model.embedding(name).decoder.variance.sum() if is_learned else 0.0
        evidence = stored.fusion.sensor(name).evidence
        columns[name] = explained_shares(evidence, stored.fusion.mean, slopes, left_over)
    return pd.DataFrame(columns).rename_axis(index="axis", columns="modality")

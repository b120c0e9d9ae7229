"""What the state's axes mean in a modality's own features."""

import pandas as pd

from .._data.modalities import Data
from .._store.fusion import NO_CELLS, read_fusion


def loadings(data: Data, modality: str, *, fused_key: str = "fused") -> pd.DataFrame:
    """Give the change in each feature for one unit along each state axis.

    Parameters
    ----------
    data
        Fused cells.
    modality
        The modality whose features to show.
    fused_key
        The `key_added` of the fusion.

    Returns
    -------
    Features x state axes, on the scale of `tl.predict_modality`. For a known sensor, its observation matrix.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> mdata, _ = cyl.datasets.simulated_embryo(500, n_proteins=12)
    >>> cyl.tl.fuse_modalities(mdata, n_dims=5)
    >>> cyl.get.loadings(mdata, "protein").shape
    (12, 5)
    """
    stored = read_fusion(data, fused_key, NO_CELLS)
    slopes = stored.decoder(modality).slopes @ stored.fusion.sensor(modality).evidence.observation
    return pd.DataFrame(slopes, index=stored.features(modality))

"""The posterior covariance of fused states."""

import numpy as np

from .._data.cells import Cells
from .._data.modalities import Data
from .._fusion.gaussian.posterior import covariances
from .._runtime.memory import check_fits
from .._store.fused_cells import Dims, check_dims, select_cells


def covariance(
    data: Data, *, cells: Cells | None = None, dims: Dims | None = None, fused_key: str = "fused"
) -> np.ndarray:
    """Rebuild each cell's covariance about `obsm["X_fused"]`.

    Parameters
    ----------
    data
        Fused cells.
    cells
        Names, positions or a mask; all by default.
    dims
        State axes, counted from 0; all by default. The result is their marginal covariance.
    fused_key
        The `key_added` of the fusion.

    Returns
    -------
    Cells x axes x axes.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata = cyl.datasets.three_assays()
    >>> cyl.tl.fuse_modalities(adata, noise=adata.uns["noise"], prior=adata.uns["prior"])
    >>> (cyl.get.covariance(adata)[0].diagonal() ** 0.5).round(3)
    array([0.142, 0.093])
    """
    fusion, _ = select_cells(data, cells, fused_key)
    n_cells, n_dims = fusion.mean.shape
    axes = check_dims(dims, n_dims, default=n_dims)
    what = f"The covariances of {n_cells:,} cells on {len(axes)} axes"
    check_fits(8 * n_cells * len(axes) ** 2, what, "Pick fewer `cells` or `dims`.")
    return covariances(fusion.prior, fusion.evidence, None if dims is None else np.eye(n_dims)[axes])

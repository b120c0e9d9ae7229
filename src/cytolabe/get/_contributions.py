"""How much each modality tells."""

import numpy as np
import pandas as pd

from .._data.cells import Cells
from .._data.columns import obs_column
from .._data.modalities import Data
from .._fusion.gaussian.shares import average_contributions
from .._store.fused_cells import Dims, check_dims, select_cells


def contributions(
    data: Data,
    *,
    cells: Cells | None = None,
    groupby: str | None = None,
    dims: Dims | None = None,
    fused_key: str = "fused",
) -> pd.DataFrame:
    """Tabulate what the prior and each modality contribute, averaged over cells.

    Parameters
    ----------
    data
        Fused cells.
    cells
        Names, positions or a mask; all by default.
    groupby
        An `obs` column. Each group gets its own rows; cells without a value are left out.
    dims
        The state axes on which areas are measured; the first two by default. `()` skips the areas.
    fused_key
        The `key_added` of the fusion.

    Returns
    -------
    A row for the prior and for each modality, where `L` is its precision:

    `share`
        `tr(covariance @ L) / k`. It has no units, and sums to 1.
    `trace_share`
        `tr(L) / tr(precision)`, which depends on the axes' units.
    `area`, `fused_area`
        Of the 1-sigma ellipse from this source alone, and of the posterior's. A modality that does not see
        the whole state is taken with the prior. Cells that lack it are left out.
    `gain`, `gain_over_best`
        How many times smaller the fused ellipse is than this source's, and than each cell's best modality's.
    `share_<axis>`, `precision_<axis>`
        The diagonal of `L` as a share of the posterior precision's, and as it is.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata = cyl.datasets.three_assays()
    >>> cyl.tl.fuse_modalities(adata, noise=adata.uns["noise"], prior=adata.uns["prior"])
    >>> cyl.get.contributions(adata)["trace_share"].round(3).to_dict()
    {'prior': 0.001, 'rna': 0.015, 'flow': 0.314, 'atac': 0.669}
    """
    fusion, rows = select_cells(data, cells, fused_key)
    n_cells, n_dims = fusion.mean.shape
    index: pd.Index = pd.Index(["prior", *(sensor.name for sensor in fusion.sensors)], name="source")
    groups = np.zeros(n_cells, int)
    if groupby is not None:
        groups, names = pd.factorize(obs_column(data, groupby, "groupby").iloc[rows], sort=True)
        if (groups < 0).any():
            fusion = fusion[groups >= 0]
            groups = groups[groups >= 0]
        index = pd.MultiIndex.from_product([list(names), index], names=[groupby, "source"])
    if not (len(groups) and n_dims):
        raise ValueError(f"There is nothing to share out: {len(groups)} cells, and a state of {n_dims} axes.")

    averages = average_contributions(
        fusion.prior, fusion.evidence, groups, check_dims(dims, n_dims, default=2)
    )
    columns = {name: values.ravel() for name, values in averages._asdict().items() if values.ndim == 2}
    for name, values in (("share", averages.axis_share), ("precision", averages.axis_precision)):
        columns.update({f"{name}_{axis}": values[..., axis].ravel() for axis in range(n_dims)})
    return pd.DataFrame(columns, index=index)

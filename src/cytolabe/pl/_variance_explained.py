"""How much of each modality the state's axes explain, as a heat map."""

import numpy as np
from matplotlib.axes import Axes

from .._data.modalities import Data
from .._store.fused_cells import Dims, check_dims
from ..get._variance_explained import variance_explained as tabulate
from ._colors import STAIN
from ._panels import finish_panel, make_panels
from ._text import literal


def variance_explained(
    data: Data, *, dims: Dims | None = None, fused_key: str = "fused", ax: Axes | None = None
) -> Axes:
    """Plot the share of each modality's variance that each state axis explains.

    Under each modality stands what all axes explain together. Each column is shaded up to its own largest
    share, since a sparse assay is mostly noise and would otherwise look empty.

    Parameters
    ----------
    data
        Fused cells.
    dims
        The state axes to show, counted from 0; the first 15 by default.
    fused_key
        The `key_added` of the fusion.
    ax
        The Axes to draw on.

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> mdata, _ = cyl.datasets.simulated_embryo(500, n_proteins=12)
    >>> cyl.tl.fuse_modalities(mdata, n_dims=5)
    >>> ax = cyl.pl.variance_explained(mdata)
    """
    table = tabulate(data, fused_key=fused_key)
    shown = table.iloc[check_dims(dims, len(table), default=15)]
    if not shown.notna().any(axis=None):
        raise ValueError("There is no variance to show: it takes several cells, and a state axis.")
    [panel] = make_panels(ax, 1, (1.4 + 1.1 * shown.shape[1], 1.3 + 0.24 * len(shown)))
    shades = (shown / table.max()).to_numpy()
    panel.imshow(shades, cmap=STAIN, vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shown.to_numpy()):
        color = "white" if shades[row, column] > 0.5 else "0.1"
        text = "" if np.isnan(share) else f"{share:.1%}"
        panel.text(column, row, text, color=color, fontsize="small", ha="center", va="center")
    totals = table.sum(min_count=1)
    names = [
        literal(name) + ("" if np.isnan(total) else f"\n{total:.0%} in all") for name, total in totals.items()
    ]
    panel.set_xticks(range(len(names)), names)
    panel.set_yticks(range(len(shown)), shown.index)
    finish_panel(panel, "Variance explained", ["", "state axis"])
    return panel

"""Which modality tells each group from the one most like it, as bars."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from .._data.modalities import Data
from ..get._separation import separation as tabulate
from ._colors import modality_colors
from ._panels import BESIDE, finish_panel, make_panels
from ._text import literal


def separation(data: Data, groupby: str, *, fused_key: str = "fused", ax: Axes | None = None) -> Axes:
    """Plot how well each modality alone tells each group from the group nearest to it.

    Parameters
    ----------
    data
        Fused cells.
    groupby
        An `obs` column of cell types or clusters.
    fused_key
        The `key_added` of the fusion.
    ax
        The Axes to draw on.

    Returns
    -------
    The Axes, with a bar for each value of `get.separation`.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> mdata, _ = cyl.datasets.simulated_embryo(500, n_proteins=12)
    >>> mdata.obs["half"] = ["front" if x < 0 else "back" for x in mdata.obsm["true_position"][:, 0]]
    >>> cyl.tl.fuse_modalities(mdata, n_dims=5)
    >>> ax = cyl.pl.separation(mdata, "half")
    """
    table = tabulate(data, groupby, fused_key=fused_key)
    colors = modality_colors(table.columns)
    [panel] = make_panels(ax, 1, (7, 1.2 + len(table) * (0.1 + 0.11 * len(colors))))
    rows = np.arange(len(table))
    thickness = 0.8 / len(colors)
    for index, (name, color) in enumerate(colors.items()):
        panel.barh(rows - 0.4 + index * thickness, table[name], thickness, align="edge", color=color)
    panel.set_yticks(rows, [literal(f"{group} from {nearest}") for group, nearest in table.index])
    panel.set_ylim(len(table) - 0.4, -0.6)
    legend = [Patch(color=color, label=literal(name)) for name, color in colors.items()]
    labels = ["standard deviations apart", ""]
    finish_panel(panel, "Which assay tells a group from its nearest", labels, legend, **BESIDE)
    return panel

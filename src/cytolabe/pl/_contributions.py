"""How much each modality tells, as bars."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from .._data.cells import Cells
from .._data.columns import obs_column
from .._data.modalities import Data
from .._store.fused_cells import Dims, check_dims
from ..get._contributions import contributions as tabulate
from ._colors import PRIOR_COLOR, modality_colors
from ._panels import BESIDE, GivenAxes, axes_or_figure, finish_panel, make_panels
from ._text import literal

_MOST_GROUPS = 200


def contributions(
    data: Data,
    *,
    cells: Cells | None = None,
    groupby: str | None = None,
    dims: Dims | None = None,
    trace: bool = False,
    fused_key: str = "fused",
    ax: GivenAxes = None,
) -> Axes | Figure:
    """Plot each source's share of the posterior precision, and the precision that it gives each axis.

    Parameters
    ----------
    data
        Fused cells.
    cells
        Names, positions or a mask of those to average over; all by default.
    groupby
        An `obs` column: the shares get one bar for each group.
    dims
        The state axes whose precision to show, counted from 0; the first eight by default.
    trace
        Show `trace_share`, the textbook's, in place of `share`; see `get.contributions`.
    fused_key
        The `key_added` of the fusion.
    ax
        Two Axes, for the shares and the precisions; or one, for the shares alone.

    Returns
    -------
    The Figure, or the Axes if there is only one.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata = cyl.datasets.three_assays()
    >>> cyl.tl.fuse_modalities(adata, noise=adata.uns["noise"], prior=adata.uns["prior"])
    >>> figure = cyl.pl.contributions(adata)
    """
    table = tabulate(data, cells=cells, dims=(), fused_key=fused_key)
    state_axes = check_dims(dims, table.columns.str.startswith("precision_").sum(), default=8)
    column = "trace_share" if trace else "share"
    by_group = None
    if groupby is not None:
        if obs_column(data, groupby, "groupby").nunique() > _MOST_GROUPS:
            raise ValueError(
                f"obs[{groupby!r}] has more than {_MOST_GROUPS} groups, too many for a bar each."
            )
        groups = tabulate(data, cells=cells, dims=(), groupby=groupby, fused_key=fused_key)
        by_group = groups[column].unstack(sort=False)

    colors = {"prior": PRIOR_COLOR, **modality_colors(table.index[1:])}
    legend = [Patch(color=color, label=literal(name)) for name, color in colors.items()]
    height = 3.4 if by_group is None else max(3.4, 1.2 + 0.24 * len(by_group))
    panels = make_panels(ax, 1 if isinstance(ax, Axes) else 2, (4.6, height))
    if by_group is None:
        _bars(panels[0], table[column], colors)
    else:
        _stacked_bars(panels[0], by_group, colors)
    panels[0].xaxis.set_major_formatter(PercentFormatter(1))
    needs_legend = by_group is not None and len(panels) == 1
    title = "Share of the precision's trace" if trace else "Share of the precision"
    finish_panel(panels[0], title, handles=legend if needs_legend else (), **BESIDE)
    if len(panels) == 2:
        precisions = table[[f"precision_{axis}" for axis in state_axes]].T.set_axis(state_axes)
        _stacked_bars(panels[1], precisions, colors)
        finish_panel(panels[1], "Precision of each axis", ["1 / variance", "state axis"], legend, **BESIDE)
    return axes_or_figure(panels)


def _bars(ax: Axes, shares: pd.Series, colors: dict[str, str]) -> None:
    """A bar for each source."""
    bars = ax.barh(range(len(shares)), shares, color=list(colors.values()))
    ax.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3, fontsize="small")
    ax.margins(x=0.15)
    _name_rows(ax, shares.index)


def _stacked_bars(ax: Axes, table: pd.DataFrame, colors: dict[str, str]) -> None:
    """A bar for each row, with a part for each source."""
    start = np.zeros(len(table))
    for name, color in colors.items():
        ax.barh(range(len(table)), table[name], left=start, color=color)
        start = start + table[name].to_numpy()
    _name_rows(ax, table.index)


def _name_rows(ax: Axes, names: pd.Index) -> None:
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)

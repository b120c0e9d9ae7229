"""How much each modality tells, as bars."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from .._cells import Cells
from .._slots.modalities import Data
from ..get._contributions import contributions as tabulate
from ..get._selection import Dims, check_dims
from ._fusion_style import BESIDE, PRIOR_COLOR, finish_panel, modality_colors
from ._panels import GivenAxes, axes_or_figure, make_panels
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
    """
    table = tabulate(data, cells=cells, dims=(), fused_key=fused_key)
    axes_shown = check_dims(dims, table.columns.str.startswith("precision_").sum(), default=8)
    colors = {"prior": PRIOR_COLOR, **modality_colors(table.index[1:])}
    column = "trace_share" if trace else "share"
    grouped = None
    if groupby is not None:
        if groupby in data.obs and data.obs[groupby].nunique() > _MOST_GROUPS:
            raise ValueError(
                f"obs[{groupby!r}] has more than {_MOST_GROUPS} groups, too many for a bar each."
            )
        grouped = tabulate(data, cells=cells, dims=(), groupby=groupby, fused_key=fused_key)[column].unstack(
            sort=False
        )

    height = 3.4 if grouped is None else max(3.4, 1.2 + 0.24 * len(grouped))
    panels = make_panels(ax, [None] * (1 if isinstance(ax, Axes) else 2), n_columns=2, size=(4.6, height))
    if grouped is None:
        bars = panels[0].barh(range(len(table)), table[column], color=list(colors.values()))
        panels[0].bar_label(bars, [f"{share:.1%}" for share in table[column]], padding=3, fontsize="small")
        panels[0].margins(x=0.15)
    else:
        _stack(panels[0], grouped, colors)
    rows = table.index if grouped is None else grouped.index
    panels[0].set_yticks(range(len(rows)), [literal(name) for name in rows])
    panels[0].set_ylim(len(rows) - 0.4, -0.6)
    panels[0].xaxis.set_major_formatter(PercentFormatter(1))

    handles = [Patch(color=color, label=literal(name)) for name, color in colors.items()]
    title = "Share of the precision" + "'s trace" * trace
    finish_panel(
        panels[0], title, ["", ""], handles if grouped is not None and len(panels) == 1 else (), **BESIDE
    )
    if len(panels) == 2:
        _stack(panels[1], table[[f"precision_{axis}" for axis in axes_shown]].T, colors)
        panels[1].set_yticks(range(len(axes_shown)), [str(axis) for axis in axes_shown])
        panels[1].set_ylim(len(axes_shown) - 0.4, -0.6)
        finish_panel(panels[1], "Precision of each axis", ["1 / variance", "state axis"], handles, **BESIDE)
    return axes_or_figure(panels)


def _stack(ax: Axes, table: pd.DataFrame, colors: dict[str, str]) -> None:
    """A bar for each row, with a part for each source."""
    start = np.zeros(len(table))
    for name, color in colors.items():
        ax.barh(range(len(table)), table[name], left=start, color=color)
        start = start + table[name].to_numpy()

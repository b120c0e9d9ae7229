"""How well each marker is predicted."""

from collections.abc import Iterable

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .._data.names import as_names
from .._runtime.messages import preview
from .._store.map import read_map
from ._colors import SCORE_STYLES
from ._panels import ABOVE, finish_panel, make_panels
from ._text import literal

_MOST_NAMES = 100


def marker_fit(
    adata: AnnData,
    *,
    markers: str | Iterable[str] | None = None,
    atlas_key: str = "atlas",
    ax: Axes | None = None,
) -> Axes:
    """Draw each marker's correlation with the atlas, best first: held out, mapped on, and for shuffled cells.

    Parameters
    ----------
    adata
        Mapped cells. If a temperature was given, no marker was held out, and only the fit is drawn.
    markers
        The markers to show; all by default. Beyond 100, only some are named.
    atlas_key
        The `key_added` of the mapping.
    ax
        The Axes to draw on.

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> ax = cyl.pl.marker_fit(adata)
    """
    table = read_map(adata, atlas_key).record["markers"]
    if markers is not None:
        names = as_names(markers)
        if len(unknown := names.difference(table.index)):
            raise KeyError(
                f"The map has no marker {preview(unknown)}. Its markers are {preview(table.index)}."
            )
        table = table.loc[names]
    if table.empty:
        raise ValueError("There is no marker to draw. Map with markers, or name some in `markers`.")
    table = table.sort_values(["held_out_r", "in_sample_r"], ascending=False)
    (panel,) = make_panels(ax, 1, (max(5, 1 + 0.125 * min(len(table), _MOST_NAMES)), 3.6))
    ranks = np.arange(len(table))
    step = -(-len(table) // _MOST_NAMES)
    panel.axhline(0, color="0.8", linewidth=0.8)
    panel.vlines(ranks, table["held_out_r"], table["in_sample_r"], color="0.85", linewidth=1)
    handles = []
    marker_size = 4 if step == 1 else 2
    for score, style in SCORE_STYLES.items():
        if score in table and table[score].notna().any():
            label = f"{style['label']}: mean {table[score].mean():z.2f}"
            handles += panel.plot(ranks, table[score], "o", ms=marker_size, color=style["color"], label=label)
    panel.set_xticks(ranks[::step], [literal(name) for name in table.index[::step]])
    panel.tick_params("x", rotation=90, labelsize="x-small", length=0)
    panel.set_xlim(-1, len(table))
    finish_panel(panel, "", ["", "r with the atlas"], handles, ncols=4 if len(table) > 60 else 1, **ABOVE)
    return panel

"""Whether to trust a map."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from .._data.modalities import Data
from .._spatial.mapping.constants import SMALL_SHARE
from .._store.map import StoredMap, read_map
from ._canvas import Canvas
from ._colors import SCORE_STYLES, STAIN, UNSUPPORTED
from ._layout import Layout
from ._panels import add_colorbar, finish_panel, make_panels

_BARS = {"shuffled_r": "shuffled cells", "held_out_r": "your cells", "attainable_r": "the atlas's\nown sites"}


def verdict(adata: Data, *, atlas_key: str = "atlas", ax: Sequence[Axes] | None = None) -> Figure:
    """Show at a glance how far a map can be trusted.

    The first panel compares how well your cells predict markers that the map never saw with the worst and the
    best that could be. The second does so marker by marker. The third shows which parts of the tissue receive
    cells, and the last how many cells have no good place in it.

    Parameters
    ----------
    adata
        Cells mapped with `temperature="auto"`.
    atlas_key
        The `key_added` of the mapping.
    ax
        Four Axes to draw on.

    Returns
    -------
    The Figure.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo(300, n_sites=300)
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> figure = cyl.pl.verdict(adata)
    """
    stored = read_map(adata, atlas_key)
    record = stored.record
    if not np.isfinite(record.get("attainable_r", np.nan)):
        raise ValueError(
            "This map has no verdict. Run `cytolabe.tl.map_to_atlas` with temperature='auto' and at least "
            "two markers."
        )
    scores, markers, tissue, cells = make_panels(ax, 4, (4.2, 3.2), n_columns=2)
    _draw_scores(scores, record)
    _draw_markers(markers, record)
    _draw_received(tissue, stored)
    cells.hist(adata.obs[f"{atlas_key}_match"].dropna(), 30, range=(0, 1), color=STAIN(0.6))
    finish_panel(cells, "Has each cell a place?", ["match to the atlas (0 = no place)", "cells"])
    figure = scores.get_figure(root=True)
    assert figure is not None
    if ax is None:
        figure.suptitle(_headline(record), fontweight="bold")
    return figure


def _headline(record: Mapping[str, Any]) -> str:
    if not record["better_than_shuffled"]:
        return "Do not trust this map: it is no better than shuffled cells"
    share = record["held_out_r"] / record["attainable_r"] if record["attainable_r"] > 0 else 1.0
    if share < SMALL_SHARE:
        return f"Take care: these cells reach only {share:.0%} of the attainable r"
    return f"The map holds: these cells reach {min(share, 1):.0%} of the attainable r"


def _draw_scores(ax: Axes, record: Mapping[str, Any]) -> None:
    values = [record[score] for score in _BARS]
    ax.barh(list(_BARS.values()), values, color=[SCORE_STYLES[score]["color"] for score in _BARS])
    for row, value in enumerate(values):
        ax.text(max(value, 0), row, f" {value:z.2f}", verticalalignment="center")
    ax.set_xlim(min(0, *values), 1.15 * max(0.1, *values))
    finish_panel(ax, "Are unseen markers predicted?", ["mean r with the atlas", ""])


def _draw_markers(ax: Axes, record: Mapping[str, Any]) -> None:
    table = record["markers"][record["markers"]["scored"]]
    ax.axline((0, 0), slope=1, color="0.7", linewidth=0.8, linestyle="--")
    ax.axhline(0, color="0.85", linewidth=0.8)
    ax.scatter(table["attainable_r"], table["held_out_r"], 10, SCORE_STYLES["held_out_r"]["color"], zorder=3)
    finish_panel(ax, "Each marker", ["r from the atlas's own sites", "r from your cells"])


def _draw_received(ax: Axes, stored: StoredMap) -> None:
    """Each site's cells, over the number that it would get from a fair sample."""
    tissue = stored.sites
    is_open = tissue.density > 0
    fair = tissue.density / tissue.density.sum() * stored.record["site_mass"].sum()
    scale = ScalarMappable(Normalize(0, 2), STAIN)
    colors = scale.to_rgba(stored.record["site_mass"] / np.where(is_open, fair, 1))
    colors[~is_open] = UNSUPPORTED
    Canvas(Layout(tissue.coordinates, tissue.slides)).draw(ax, colors)
    add_colorbar(ax, scale)
    ax.set_title("Where do the cells go? (1 = a fair share)", fontsize="medium")

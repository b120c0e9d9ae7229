"""Fit and entropy against temperature."""

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from .._store.map import read_map
from ._colors import SCORE_STYLES
from ._panels import ABOVE, GivenAxes, axes_or_figure, finish_panel, make_panels


def temperature(adata: AnnData, *, atlas_key: str = "atlas", ax: GivenAxes = None) -> Axes | Figure:
    """Draw how the markers' fit and the plan's entropy change with temperature.

    Lines are means over markers, and bands span the middle half of them. The upright line is the chosen
    temperature, at which held-out markers have the least error. Unlike r, the error notices a flat plan.

    Parameters
    ----------
    adata
        Cells mapped with `temperature="auto"`.
    atlas_key
        The `key_added` of the mapping.
    ax
        Two Axes, for the fit and the entropy; or one, for the fit alone.

    Returns
    -------
    The Figure, or the single Axes given.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> figure = cyl.pl.temperature(adata)
    """
    record = read_map(adata, atlas_key).record
    curve = record["temperature_curve"]
    if curve.empty:
        raise ValueError(
            "This map has no temperature curve. Run `cytolabe.tl.map_to_atlas` with temperature='auto' and "
            "at least two markers."
        )
    axes = make_panels(ax, 1 if isinstance(ax, Axes) else 2, (4.4, 3.8))
    fit = axes[0]
    temperatures = curve["temperature"]
    for score in ("in_sample_r", "held_out_r"):
        style = SCORE_STYLES[score]
        fit.plot(temperatures, curve[score], "o-", markersize=4, **style)
        band = curve[f"{score}_q25"], curve[f"{score}_q75"]
        fit.fill_between(temperatures, *band, color=style["color"], alpha=0.15, linewidth=0)
    handles = fit.get_legend_handles_labels()[0]
    finish_panel(fit, "", ["temperature", "r with the atlas"], handles, ncols=2, **ABOVE)
    for entropy in axes[1:]:
        entropy.plot(temperatures, curve["entropy"], "o-", markersize=4, color="0.25")
        entropy.set_ylim(bottom=0)
        finish_panel(entropy, "", ["temperature", "entropy (bits per cell)"])
        if "held_out_error" in curve:  # which format 1 lacks
            _draw_error(entropy, temperatures, curve["held_out_error"])
    ticks = temperatures[:: 1 + len(temperatures) // 8]
    for panel in axes:
        panel.axvline(record["temperature"], color="0.7", linewidth=0.8, zorder=0)
        panel.set_xscale("log")
        panel.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
        panel.xaxis.set_minor_locator(NullLocator())
    return axes_or_figure(axes)


def _draw_error(ax: Axes, temperatures: pd.Series, errors: pd.Series) -> None:
    """On a scale of its own, at the right of the panel."""
    color = SCORE_STYLES["held_out_r"]["color"]
    own = ax.inset_axes((0, 0, 1, 1), sharex=ax, facecolor="none")
    own.plot(temperatures, errors, "o-", markersize=4, color=color)
    own.xaxis.set_visible(False)
    own.spines["top"].set_visible(False)
    own.yaxis.set(ticks_position="right", label_position="right")
    own.set_ylabel("held-out error", color=color)

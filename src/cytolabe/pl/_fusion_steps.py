"""A fusion, one modality at a time."""

from collections.abc import Iterable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .._genes import as_names
from .._slots.modalities import Data
from ..get._one_cell import OneCell
from ..get._selection import Dims
from ._ellipse import Size, draw_ellipse
from ._fusion_style import (
    BELOW,
    FUSED_COLOR,
    PRIOR_COLOR,
    draw_modality,
    finish_panel,
    mark_truth,
    state_labels,
    true_state,
)
from ._panels import GivenAxes, axes_or_figure, make_panels
from ._text import literal


def fusion_steps(
    data: Data,
    cell: str | int = 0,
    *,
    order: str | Iterable[str] | None = None,
    dims: Dims | None = None,
    level: float | None = None,
    sigmas: float | None = None,
    truth: str | ArrayLike | None = None,
    fused_key: str = "fused",
    ax: GivenAxes = None,
) -> Axes | Figure:
    """Show a cell's ellipse shrinking as modalities are added, one panel for each.

    Each panel is zoomed to its own ellipses; its title gives the area of the fused one.

    Parameters
    ----------
    data
        Fused cells.
    cell
        A name or a position.
    order
        The modalities to add, in turn; all by default.
    dims
        The two state axes, counted from 0; the first two by default.
    level, sigmas
        The probability inside each ellipse (0.9 by default), or its radius in standard deviations.
    truth
        The cell's true state, or an `obsm` key, to mark with a star.
    fused_key
        The `key_added` of the fusion.
    ax
        One Axes for each modality.

    Returns
    -------
    The Figure, or the Axes if there is only one.
    """
    size, chosen = Size.of(level, sigmas), OneCell.of(data, cell, dims, fused_key)
    names = chosen.modalities if order is None else list(as_names(order).unique())
    steps = [chosen.fused(names[:count]) for count in range(len(names) + 1)]
    state = true_state(data, truth, chosen.row, chosen.fusion.prior.n_dims)
    axes = make_panels(ax, [None] * len(names), n_columns=4, size=(3.7, 3.6))
    for step, (panel, name) in enumerate(zip(axes, names, strict=True)):
        handles: list[Artist] = []
        title = f"+ {literal(name)}" + ("" if chosen.has(name) else " (not measured)")
        if before := steps[step]:
            label = "before" if step else "prior"
            handles.append(
                draw_ellipse(panel, *before, size, color=PRIOR_COLOR, fill=0.05, linestyle="--", label=label)
            )
        handles += draw_modality(panel, chosen, name, size)
        if after := steps[step + 1]:
            handles.append(
                draw_ellipse(panel, *after, size, color=FUSED_COLOR, fill=0.25, linewidth=1.4, label="after")
            )
            title += (
                f"\n{size.label} area {np.pi * size.sigmas**2 * np.sqrt(np.linalg.det(after.covariance)):.3g}"
            )
        if state is not None:
            handles.append(mark_truth(panel, state[chosen.dims]))
        finish_panel(panel, title, state_labels(chosen.dims), handles, **BELOW)
    return axes_or_figure(axes)

"""A fusion, one modality at a time."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .._data.modalities import Data
from .._data.names import as_names
from .._store.fused_cells import Dims
from ._cell_gaussians import OneCell
from ._ellipse import Size
from ._one_cell import draw_update, state_labels, true_state
from ._panels import BELOW, GivenAxes, axes_or_figure, finish_panel, make_panels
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

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata = cyl.datasets.three_assays()
    >>> cyl.tl.fuse_modalities(adata, noise=adata.uns["noise"], prior=adata.uns["prior"])
    >>> figure = cyl.pl.fusion_steps(adata, order=["rna", "flow", "atac"], truth="truth")
    """
    size = Size.of(level, sigmas)
    chosen = OneCell.of(data, cell, dims, fused_key)
    names = chosen.modalities if order is None else list(as_names(order).unique())
    steps = [chosen.fused(names[:count]) for count in range(len(names) + 1)]
    state = true_state(data, truth, chosen.row, chosen.fusion.prior.n_dims)
    axes = make_panels(ax, len(names), (3.7, 3.6))
    for step, (panel, name) in enumerate(zip(axes, names, strict=True)):
        before, after = steps[step : step + 2]
        labels = ("before" if step else "prior", "after")
        handles = draw_update(
            panel, chosen, size, before=before, modalities=[name], after=after, labels=labels, truth=state
        )
        title = f"+ {literal(name)}" + ("" if chosen.has(name) else " (not measured)")
        if after:
            area = np.pi * size.sigmas**2 * np.sqrt(np.linalg.det(after.covariance))
            title += f"\n{size.label} area {area:.3g}"
        finish_panel(panel, title, state_labels(chosen.dims), handles, **BELOW)
    return axes_or_figure(axes)

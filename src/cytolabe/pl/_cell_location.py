"""Where single cells may have come from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, PowerNorm
from matplotlib.figure import Figure

from .._data.cells import Cells, find_cells
from .._store.map import read_map
from .._store.positions import calibrated
from ._canvas import Canvas, View
from ._colors import STAIN
from ._layout import Layout, orientation_of
from ._panels import GivenAxes, add_colorbar, axes_or_figure, check_panels, tissue_panels, title_tissue

_RING: dict[str, Any] = {
    "markersize": 9,
    "fillstyle": "none",
    "markeredgewidth": 1.5,
    "color": "#e8590c",
    "zorder": 9,
}


def cell_location(
    adata: AnnData,
    atlas: AnnData,
    cells: Cells,
    *,
    mass: float | None = 0.9,
    known: str | None = None,
    view: View = "lateral",
    mirror: bool = False,
    orientation: Sequence[str] | None = None,
    cmap: str | Colormap = STAIN,
    ncols: int = 3,
    atlas_key: str = "atlas",
    ax: GivenAxes = None,
) -> Axes | Figure:
    """Draw each cell's likely sites, shaded by probability, with a ring at its position.

    Parameters
    ----------
    adata, atlas
        Mapped cells, and their atlas.
    cells
        Names, positions or a mask; one panel each.
    mass, known
        As in `get.likely_sites`. With `mass=None`, the cell's row of the plan is drawn instead.
    view, mirror, orientation, cmap, ncols, ax
        As in `virtual_embryo`.
    atlas_key
        The `key_added` of the mapping.

    Returns
    -------
    The Axes of a single panel, or the Figure of several.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> ax = cyl.pl.cell_location(adata, atlas, "cell0")
    """
    stored = read_map(adata, atlas_key)
    chosen = find_cells(adata.obs_names, cells)
    check_panels(ax, len(chosen))
    layout = Layout(stored.coordinates(atlas), stored.sites.slides, orientation_of(atlas, orientation))
    canvas = Canvas(layout, view, mirror=mirror)
    plan = stored.plan.select(chosen)
    if mass is not None:
        plan, threshold = calibrated(adata, stored, chosen, known=known, mass=mass)
    axes = tissue_panels(ax, [canvas] * len(chosen), ncols)
    for panel, cell, row in zip(axes, chosen, plan.rows(), strict=True):
        scale = ScalarMappable(PowerNorm(0.5, 0, row.max()), cmap)
        is_empty = stored.empty[cell]
        shades = np.asarray(scale.norm(row))
        note = ""
        if mass is None:
            add_colorbar(panel, scale, "share")
        else:
            is_likely = (row >= min(threshold, row.max())) & ~is_empty
            shades = np.where(is_likely, 0.25 + 0.75 * shades, 0.0)
            note = f"{mass:.0%} set: {is_likely.sum():,} sites"
        canvas.draw(panel, scale.cmap(shades))
        title_tissue(panel, adata.obs_names[cell], ["empty" if is_empty else note], fontsize="medium")
        if not is_empty:
            panel.plot(*canvas.project(stored.positions[[cell]], stored.cell_slides[[cell]]).T, "o", **_RING)
    return axes_or_figure(axes)

"""Where single cells may have come from."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, PowerNorm
from matplotlib.figure import Figure

from .._cells import Cells, find_cells
from .._slots.atlas import read_map
from ..get._posterior import calibrated
from ._panels import GivenAxes, add_colorbar, axes_or_figure, tissue_panels
from ._text import literal
from ._tissue import STAIN, Tissue, View, slide_offsets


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
    stored, chosen = read_map(adata, atlas_key), find_cells(adata.obs_names, cells)
    coordinates, slides = stored.coordinates(atlas), stored.sites.slides
    offsets = slide_offsets(coordinates, slides)
    tissue = Tissue(
        coordinates + offsets[slides],
        view=view,
        mirror=mirror,
        orientation=orientation,
        is_image="spatial" in atlas.uns,
    )
    plan = stored.plan.select(chosen)
    if mass is not None:
        plan, threshold = calibrated(adata, stored, chosen, known=known, mass=mass)
    axes = tissue_panels(ax, [tissue] * len(chosen), 1, ncols)
    for panel, cell, row in zip(axes, chosen, plan.dense(), strict=True):
        scale = ScalarMappable(PowerNorm(0.5, 0, row.max()), cmap)
        colors, note = scale.to_rgba(row), ""
        if mass is not None:
            is_likely = (row >= min(threshold, row.max())) & ~stored.empty[cell]
            colors = np.where(
                is_likely[:, None], scale.cmap(0.25 + 0.75 * np.asarray(scale.norm(row))), scale.cmap(0.0)
            )
            note = f"{mass:.0%} set: {is_likely.sum():,} sites"
        tissue.draw(panel, colors)
        if mass is None:
            add_colorbar(panel, scale, "share")
        panel.set_title(literal(adata.obs_names[cell]), loc="left", fontsize="medium")
        panel.set_title("empty" if stored.empty[cell] else note, loc="right", fontsize="small", color="0.35")
        if not stored.empty[cell]:
            position = np.transpose(
                [tissue.project(stored.positions[cell] + offsets[stored.cell_slides[cell]])]
            )
            panel.plot(
                *position,
                "o",
                markersize=9,
                markerfacecolor="none",
                markeredgewidth=1.5,
                color="#e8590c",
                zorder=9,
            )
    return axes_or_figure(axes)

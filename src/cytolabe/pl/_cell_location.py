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
from ._panels import GivenAxes, add_colorbar, axes_or_figure, tissue_panels
from ._text import literal
from ._tissue import STAIN, Tissue, View


def cell_location(
    adata: AnnData,
    atlas: AnnData,
    cells: Cells,
    *,
    view: View = "lateral",
    mirror: bool = False,
    orientation: Sequence[str] | None = None,
    cmap: str | Colormap = STAIN,
    ncols: int = 3,
    atlas_key: str = "atlas",
    ax: GivenAxes = None,
) -> Axes | Figure:
    """Draw each cell's row of the plan on the tissue, with a ring at its position.

    Parameters
    ----------
    adata, atlas
        Mapped cells, and their atlas.
    cells
        Names, positions or a mask; one panel each.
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
    coordinates = stored.coordinates(atlas)
    tissue = Tissue(
        coordinates, view=view, mirror=mirror, orientation=orientation, is_image="spatial" in atlas.uns
    )
    axes = tissue_panels(ax, [tissue] * len(chosen), 1, ncols)
    for panel, cell, row in zip(axes, chosen, stored.plan.select(chosen).dense(), strict=True):
        scale = ScalarMappable(PowerNorm(0.5, 0, row.max()), cmap)
        tissue.draw(panel, scale.to_rgba(row))
        add_colorbar(panel, scale, "share")
        panel.set_title(literal(adata.obs_names[cell]), loc="left", fontsize="medium")
        if stored.empty[cell]:
            panel.set_title("empty", loc="right", fontsize="small", color="0.35")
        else:
            position = np.transpose([tissue.project(stored.positions[cell])])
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

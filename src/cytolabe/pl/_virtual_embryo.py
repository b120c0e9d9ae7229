"""Genes drawn on the tissue."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .._data.atlas import coordinates_of, slides_of
from .._data.lazy import load_annotations
from .._data.names import as_names
from .._store.projection import projection_param
from ._colors import CHANNELS, STAIN, UNSTAINED, UNSUPPORTED, color_limits
from ._layout import Layout
from ._panels import GivenAxes, add_colorbar, axes_or_figure, check_panels, tissue_panels, title_tissue
from ._patterns import check_same_sites, read_patterns
from ._text import literal
from ._tissue import Tissue, View


def virtual_embryo(
    sites: AnnData,
    genes: str | Iterable[str],
    *,
    measured: AnnData | None = None,
    overlay: bool = False,
    view: View | Sequence[View] = "lateral",
    mirror: bool = False,
    orientation: Sequence[str] | None = None,
    cmap: str | Colormap = STAIN,
    vmin: float | None = None,
    vmax: float | None = None,
    colorbar: bool = True,
    ncols: int = 3,
    layer: str | None = None,
    gene_symbols: str | None = None,
    spatial_key: str | None = None,
    library_key: str | None = None,
    ax: GivenAxes = None,
) -> Axes | Figure:
    """Draw genes on an embryo or a tissue section, anterior left and dorsal up.

    Sites that receive almost no cells are grey. Where sites are too crowded to be told apart, a pixel has the
    mean of their colours; pass a subset of `sites` for a closer look.

    Parameters
    ----------
    sites
        The result of `project_genes`, or an atlas.
    genes
        One gene, or several for a grid.
    measured
        An atlas whose own patterns go to the left of the predicted ones, with their correlation.
    overlay
        Draw up to three genes in one panel, each in its colour.
    view
        `"lateral"`, `"dorsal"`, `"ventral"` or `"3d"`; or several, side by side. Only for 3-D coordinates.
    mirror
        Complete half an embryo with its mirror image.
    orientation
        The coordinates that run to the posterior, across, and to the dorsal side, such as
        `("-x", "z", "y")`; for a section, rightward and upward. By default they are in that order already,
        but y points down if the atlas has an image.
    cmap, vmin, vmax
        The colour scale; by default from each panel's 1st to its 99th percentile.
    colorbar
        Whether to show it.
    ncols
        Panels in a row, where each gene has just one.
    layer, gene_symbols
        The layer of `sites` to draw, and the column of its `var` that names the genes.
    spatial_key, library_key
        The coordinates in `obsm`, and the `obs` column of slides, which are drawn side by side. By default
        those of the mapping, or else `"spatial"` and a single slide.
    ax
        Axes to draw on, one for each panel.

    Returns
    -------
    The Axes of a single panel, or the Figure of several.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> projected = cyl.tl.project_genes(adata, atlas)
    >>> figure = cyl.pl.virtual_embryo(projected, ["pair_rule1", "dv1"], measured=atlas)
    """
    load_annotations(sites)
    names, spatial_key = as_names(genes), spatial_key or projection_param(sites, "spatial_key") or "spatial"
    if overlay and len(names) not in CHANNELS:
        raise ValueError(
            f"An overlay shows up to three genes, not {len(names)}. Name fewer, or set overlay=False."
        )
    groups = [list(range(len(names)))] if overlay else [[gene] for gene in range(len(names))]
    views = as_names(view)
    per_group = len(views) * (1 if measured is None else 2)
    check_panels(ax, len(groups) * per_group)
    coordinates = coordinates_of(sites, spatial_key)
    if measured is not None:
        check_same_sites(measured, coordinates, spatial_key)
    sources = read_patterns(sites, names, measured, layer, gene_symbols)
    slides, _ = slides_of(sites, library_key or projection_param(sites, "library_key"))
    layout = Layout(coordinates, slides, orientation, has_image="spatial" in sites.uns)
    tissues = {each: Tissue(layout, each, mirror=mirror) for each in views}

    panels = list(product(groups, views, sources))
    axes = tissue_panels(ax, [tissues[side] for _, side, _ in panels], per_group if per_group > 1 else ncols)
    for panel, (group, side, patterns) in zip(axes, panels, strict=True):
        values, side_note = patterns.values[:, group].T, side if len(views) > 1 else ""
        norms = [_norm(row[patterns.supported], vmin, vmax) for row in values]
        if overlay:
            colors = _overlay(panel, values, norms, names)
            title_tissue(panel, "", [patterns.source, side_note])
        else:
            (gene,), scale = group, ScalarMappable(norms[0], cmap)
            colors = scale.to_rgba(values[0])
            notes = [patterns.source, patterns.notes[gene], side_note]
            title_tissue(panel, names[gene], notes, style="italic")
            if colorbar:
                add_colorbar(panel, scale)
        colors[~patterns.supported] = UNSUPPORTED
        tissues[side].draw(panel, colors)
    return axes_or_figure(axes)


def _norm(values: np.ndarray, vmin: float | None, vmax: float | None) -> Normalize:
    """An end that is not given comes from the values, and stays on its own side of one that is."""
    (low,), (high,) = color_limits((values if vmin is None else np.maximum(values, vmin))[None])
    if vmax is not None:
        low, high = low if low < vmax else vmax - (abs(vmax) or 1), vmax
    return Normalize(low if vmin is None else vmin, high)


def _overlay(ax: Axes, values: np.ndarray, norms: list[Normalize], names: Iterable[str]) -> np.ndarray:
    """Add the genes' colours as a fluorescence microscope would, and name them in a legend."""
    channels = np.array([to_rgb(color) for color in CHANNELS[len(norms)]])
    levels = np.column_stack([norm(row) for norm, row in zip(norms, values, strict=True)])
    # Squaring mutes the background, which would otherwise wash out the other genes.
    light = np.nan_to_num(np.asarray(levels)).clip(0, 1) ** 2 @ channels
    ax.legend(
        [Patch(color=channel) for channel in channels],
        [literal(name) for name in names],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=3,
        frameon=False,
        handlelength=0.9,
        prop={"style": "italic"},
    )
    return np.column_stack([(UNSTAINED + light).clip(0, 1), np.ones(len(light))])

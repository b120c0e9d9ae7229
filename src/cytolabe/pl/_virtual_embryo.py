"""Genes, labels and the make-up of spots, drawn on the tissue."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .._data.atlas import slides_of
from .._data.coordinates import coordinates_of
from .._data.lazy import load_annotations
from .._data.names import as_names
from .._store.projection import projection_param
from ._canvas import Canvas, View
from ._color_by import colors_of_labels, label_colors, show_legend
from ._colors import (
    CHANNELS,
    SHARED,
    STAIN,
    UNSTAINED,
    UNSUPPORTED,
    UNSUPPORTED_IN_OVERLAY,
    color_limits,
    expression_limits,
)
from ._composition import draw_composition, read_shares
from ._image_canvas import ImageCanvas, image_canvases
from ._layout import Layout, orientation_of
from ._panels import GivenAxes, add_colorbar, axes_or_figure, check_panels, tissue_panels, title_tissue
from ._patterns import Pattern, check_same_sites, read_patterns
from ._text import literal

_LEGEND_INCHES = 1.6


def virtual_embryo(
    sites: AnnData,
    genes: str | Iterable[str] | None = None,
    *,
    measured: AnnData | None = None,
    overlay: bool = False,
    view: View | Sequence[View] = "lateral",
    mirror: bool = False,
    orientation: Sequence[str] | None = None,
    image: bool = True,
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
    """Draw genes, labels or the make-up of spots on an embryo or a tissue section.

    An embryo has its anterior to the left and its dorsal side up. A section lies as squidpy draws it.
    Sites that receive almost no cells are grey. Where sites are too crowded to be told apart, a pixel has the
    mean of their colours; pass a subset of `sites` for a closer look.

    Parameters
    ----------
    sites
        The result of `project_genes` or of `deconvolve`, or an atlas.
    genes
        Genes, cell types of `deconvolve`, or columns of `obs` such as labels; a panel for each. Left out,
        each spot of `deconvolve` is drawn as a pie.
    measured
        An atlas whose own patterns go to the left of the predicted ones, with their correlation. A gene that
        it lacks is drawn alone.
    overlay
        Draw up to three genes in one panel, each in its colour.
    view
        `"lateral"`, `"dorsal"`, `"ventral"` or `"3d"`; or several, side by side. Only for 3-D coordinates.
    mirror
        Complete half an embryo with its mirror image.
    orientation
        The coordinates that run to the posterior, across, and to the dorsal side, such as
        `("-x", "z", "y")`; for a section, rightward and upward. By default they are in that order already,
        but a section's y points down, as in an image.
    image
        Draw over the tissue's image, if `uns["spatial"]` has one and no `orientation` is given.
    cmap, vmin, vmax
        The colour scale; by default from each panel's 1st to its 99th percentile. It is wider for a gene
        that is nearly flat or mostly noise, so that such a gene looks flat.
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
    names = as_names(() if genes is None else genes)
    if overlay and len(names) not in CHANNELS:
        raise ValueError(
            f"An overlay shows up to three genes, not {len(names)}. Name fewer, or set overlay=False."
        )
    views = as_names(view)
    if ax is None and genes is not None:
        check_panels(None, len(views) * (1 if overlay else len(names)))
    spatial_key = spatial_key or projection_param(sites, "spatial_key") or "spatial"
    coordinates = coordinates_of(sites, spatial_key)
    slides, slide_names = slides_of(sites, library_key or projection_param(sites, "library_key"))
    canvases: Sequence[Canvas | ImageCanvas] = []
    if image and orientation is None and list(views) == ["lateral"] and not mirror:
        canvases = image_canvases(sites, coordinates, slides, slide_names)
    if not canvases:
        layout = Layout(coordinates, slides, orientation_of(sites, orientation))
        canvases = [Canvas(layout, each, mirror=mirror) for each in views]

    if genes is None:
        shares = read_shares(sites, layer)
        axes = tissue_panels(ax, canvases, ncols, scale=1.6, margin=_LEGEND_INCHES)
        for panel, canvas in zip(axes, canvases, strict=True):
            draw_composition(panel, canvas, sites, shares)
            title_tissue(panel, "", [canvas.name if len(canvases) > 1 else ""])
        return axes_or_figure(axes)

    if measured is not None:
        check_same_sites(measured, coordinates, spatial_key)
    patterns = read_patterns(sites, names, measured, layer, gene_symbols)
    rows = [_overlaid(patterns)] if overlay else [[[each] for each in own] for own in patterns]
    panels = [(canvas, shown) for row in rows for canvas, shown in product(canvases, row)]
    per_row = len(canvases) * max(map(len, rows))
    has_labels = any(isinstance(shown[0].values, pd.Categorical) for _, shown in panels)
    # Genes that have their measured pattern come first, so that every pair stays side by side.
    paired = {own[0].name for own in patterns if len(own) > 1}
    panels.sort(key=lambda panel: panel[1][0].name not in paired and not overlay)
    axes = tissue_panels(
        ax,
        [canvas for canvas, _ in panels],
        per_row if per_row > 1 else ncols,
        margin=_LEGEND_INCHES * has_labels,
    )
    for panel, (canvas, shown) in zip(axes, panels, strict=True):
        first = shown[0]
        if overlay:
            colors = _overlay(panel, shown, vmin, vmax)
        elif isinstance(first.values, pd.Categorical):
            palette = label_colors(len(first.values.categories), sites.uns.get(f"{first.name}_colors", ()))
            colors, entries = colors_of_labels(first.values, palette)
            show_legend(panel, entries)
        else:
            scale = ScalarMappable(_norm(first, vmin, vmax), cmap)
            colors = scale.to_rgba(first.values)
            if colorbar:
                add_colorbar(panel, scale)
        if not isinstance(first.values, pd.Categorical):
            colors[~first.supported] = UNSUPPORTED_IN_OVERLAY if overlay else UNSUPPORTED
        canvas.draw(panel, colors)
        notes = [first.source, "" if overlay else first.note, canvas.name if len(canvases) > 1 else ""]
        title_tissue(
            panel, "" if overlay else first.name, notes, style="italic" if first.is_gene else "normal"
        )
    return axes_or_figure(axes)


def _overlaid(patterns: list[list[Pattern]]) -> list[list[Pattern]]:
    """All the genes as they were measured, if every one was; and all of them as predicted."""
    if labels := [own[0].name for own in patterns if isinstance(own[0].values, pd.Categorical)]:
        raise ValueError(f"An overlay adds up numbers, and {labels[0]!r} holds labels. Set overlay=False.")
    return [[own[side] for own in patterns] for side in range(-min(map(len, patterns)), 0)]


def _norm(pattern: Pattern, vmin: float | None, vmax: float | None) -> Normalize:
    """An end that is not given comes from the values, and stays on its own side of one that is."""
    values = np.asarray(pattern.values)[None, pattern.supported]
    (low,), (high,) = (
        expression_limits(values, pattern.reliability) if vmin is None else color_limits(values.clip(vmin))
    )
    if vmax is not None:
        low = low if low < vmax else vmax - (abs(vmax) or 1)
    return Normalize(low if vmin is None else vmin, high if vmax is None else vmax)


def _overlay(ax: Axes, patterns: list[Pattern], vmin: float | None, vmax: float | None) -> np.ndarray:
    """Add the genes' colours as a fluorescence microscope would, and name them in a legend."""
    channels = np.array([to_rgb(color) for color in CHANNELS[len(patterns)]])
    levels = np.column_stack([_norm(each, vmin, vmax)(each.values) for each in patterns])
    # Squaring mutes the background, which would otherwise wash out the other genes.
    levels = np.nan_to_num(np.asarray(levels)).clip(0, 1) ** 2
    shared = levels.min(axis=1, keepdims=True)
    light = (levels - shared) @ channels + shared * to_rgb(SHARED[len(patterns)])
    entries = [
        Patch(color=channel, label=literal(each.name))
        for channel, each in zip(channels, patterns, strict=True)
    ]
    if len(patterns) > 1:
        entries.append(Patch(color=SHARED[len(patterns)], label="both" if len(patterns) == 2 else "all"))
    ax.legend(
        handles=entries,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=4,
        columnspacing=1,
        frameon=False,
        handlelength=0.9,
        prop={"style": "italic"},
    )
    return np.column_stack([(UNSTAINED + light).clip(0, 1), np.ones(len(light))])

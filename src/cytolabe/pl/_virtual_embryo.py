"""Genes drawn on the tissue."""

from collections.abc import Iterable, Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .._expression import Expression
from .._genes import as_names, find_genes
from .._sites import coordinates_of, slides_of
from .._slots.atlas import marker_genes, projection_param, supported_sites
from ..transport.scores import pearson
from ._panels import GivenAxes, add_colorbar, axes_or_figure, tissue_panels
from ._text import literal
from ._tissue import STAIN, Tissue, View, slide_offsets

_CHANNELS = {1: ("#00e650",), 2: ("#ff28dc", "#00e650"), 3: ("#ff3c28", "#00e650", "#3c78ff")}
_UNSTAINED = 0.1
_UNSUPPORTED = (0.62, 0.62, 0.62, 1.0)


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

    Sites that receive almost no cells are grey.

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
    names, spatial_key = as_names(genes), spatial_key or projection_param(sites, "spatial_key") or "spatial"
    if overlay and len(names) not in _CHANNELS:
        raise ValueError(
            f"An overlay shows up to three genes, not {len(names)}. Name fewer, or set overlay=False."
        )
    columns, coordinates = find_genes(sites, names, gene_symbols, "sites"), coordinates_of(sites, spatial_key)
    values, supported = Expression.of(sites, layer, False, "sites").dense(columns), supported_sites(sites)
    sources = [(values, supported, [""] * len(names))]
    if measured is not None:
        if not np.array_equal(coordinates_of(measured, spatial_key), coordinates):
            raise ValueError(
                "`measured` has other sites than `sites`. Pass the atlas that the genes were projected on."
            )
        truth = Expression.of(measured, None, "auto", "measured").dense(
            find_genes(measured, names, None, "measured")
        )
        notes = [
            f"predicted, r = {r:.2f}{' (mapped on)' if is_marker else ''}"
            for r, is_marker in zip(pearson(values, truth), marker_genes(sites)[columns], strict=True)
        ]
        sources = [(truth, np.ones_like(supported), ["measured"] * len(names)), (values, supported, notes)]
    slides, _ = slides_of(sites, library_key or projection_param(sites, "library_key"))
    coordinates += slide_offsets(coordinates, slides)[slides]
    views = [view] if isinstance(view, str) else list(view)
    tissues = [
        Tissue(
            coordinates, view=each, mirror=mirror, orientation=orientation, is_image="spatial" in sites.uns
        )
        for each in views
    ]
    groups = [list(range(len(names)))] if overlay else [[gene] for gene in range(len(names))]
    panels = [(group, k, source) for group in groups for k in range(len(views)) for source in sources]
    axes = tissue_panels(ax, [tissues[k] for _, k, _ in panels], len(views) * len(sources), ncols)
    for panel, (group, k, (shown, is_supported, notes)) in zip(axes, panels, strict=True):
        scales = [ScalarMappable(_limits(shown[is_supported, gene], vmin, vmax), cmap) for gene in group]
        words = [
            notes[group[0]].split(",")[0] if overlay else notes[group[0]],
            views[k] if len(views) > 1 else "",
        ]
        if overlay:
            colors = _overlay(panel, shown, scales, names)
        else:
            colors = scales[0].to_rgba(shown[:, group[0]])
            panel.set_title(literal(names[group[0]]), loc="left", fontstyle="italic")
            if colorbar:
                add_colorbar(panel, scales[0])
        panel.set_title(", ".join(filter(None, words)), loc="right", fontsize="small", color="0.35")
        colors[~is_supported] = _UNSUPPORTED
        tissues[k].draw(panel, colors)
    return axes_or_figure(axes)


def _limits(values: np.ndarray, vmin: float | None, vmax: float | None) -> Normalize:
    values = values[np.isfinite(values)]
    low, high, top = np.percentile(values, [1, 99, 100]) if len(values) else np.zeros(3)
    low = low if vmin is None else vmin
    # A rare gene still shows, and the rounding errors of a flat one do not.
    flat = 1e-4 * abs(low)
    high = next((x for x in (high, top) if x > low + flat), low + (abs(low) or 1))
    return Normalize(low, high if vmax is None else vmax)


def _overlay(ax: Axes, values: np.ndarray, scales: list[ScalarMappable], names: Iterable[str]) -> np.ndarray:
    """Add the genes' colours as a fluorescence microscope would, and name them in a legend."""
    channels = np.array([to_rgb(color) for color in _CHANNELS[len(scales)]])
    levels = np.column_stack([scale.norm(column) for scale, column in zip(scales, values.T, strict=True)])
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
    return np.column_stack([(_UNSTAINED + light).clip(0, 1), np.ones(len(light))])

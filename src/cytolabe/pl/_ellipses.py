"""Uncertainty ellipses of fused states, or of positions."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._data.cells import Cells, find_cells
from .._data.columns import obs_column
from .._data.lazy import load_annotations
from .._data.modalities import Data
from .._store.fused_cells import Dims, select_cells
from ..get._covariance import covariance
from ._cell_gaussians import OneCell, check_plane
from ._color_by import color_by
from ._ellipse import Size, draw_ellipses
from ._one_cell import draw_update, state_labels, true_state
from ._panels import BESIDE, finish_panel, make_panels
from ._position_ellipses import position_gaussians
from ._text import literal

_INCHES = (6.4, 4.6)


def ellipses(
    data: Data,
    cells: Cells | None = None,
    *,
    color: str | None = None,
    dims: Dims | None = None,
    level: float | None = None,
    sigmas: float | None = None,
    show_prior: bool = True,
    truth: str | ArrayLike | None = None,
    max_cells: int = 2000,
    fused_key: str = "fused",
    atlas_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prior, each modality and their fusion for one cell, or the fused ellipses of many cells.

    Of mapped cells, draw the ellipses of their positions on the tissue, seen from the side.

    Parameters
    ----------
    data
        Fused or mapped cells.
    cells
        Names, positions or a mask; all by default.
    color
        For many cells, the `obs` column to colour by.
    dims
        The two state axes, counted from 0; the first two by default.
    level, sigmas
        The probability inside each ellipse (0.9 by default), or its radius in standard deviations.
    show_prior
        For one cell, whether to draw the prior. Without it the view closes in on the modalities.
    truth
        For one cell, its true state or an `obsm` key, to mark with a star.
    max_cells
        Of more cells than this, a random sample is drawn, and the title says so.
    fused_key
        The `key_added` of the fusion.
    atlas_key
        The `key_added` of a mapping, to draw positions. By default they are drawn if there is no fusion.
    ax
        Axes to draw on.

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata = cyl.datasets.three_assays()
    >>> cyl.tl.fuse_modalities(adata, noise=adata.uns["noise"], prior=adata.uns["prior"])
    >>> ax = cyl.pl.ellipses(adata, truth="truth")

    The positions of mapped cells:

    >>> adata, atlas = cyl.datasets.simulated_embryo(300)
    >>> cyl.tl.map_to_atlas(adata, atlas, temperature=0.1)
    >>> ax = cyl.pl.ellipses(adata, color="atlas_match")
    """
    size = Size.of(level, sigmas)
    load_annotations(data)
    rows = find_cells(data.obs_names, slice(None) if cells is None else cells)
    if not len(rows) or max_cells < 1:
        raise ValueError("There is no cell to draw: `cells` is empty, or `max_cells` is below 1.")
    if color is not None:
        obs_column(data, color, "color")
    if atlas_key is None and f"{fused_key}_fit_id" not in data.obs and "atlas_fit_id" in data.obs:
        atlas_key = "atlas"
    if len(rows) == 1 and color is None and atlas_key is None:
        cell = OneCell.of(data, rows[0], dims, fused_key)
        state = true_state(data, truth, cell.row, cell.fusion.prior.n_dims)
        return _one_cell(ax, cell, size, show_prior=show_prior, truth=state)

    shown = np.random.default_rng(0).permutation(rows)[:max_cells]
    if atlas_key is None:
        states = select_cells(data, shown, fused_key)[0].mean
        plane = check_plane(dims, states.shape[1])
        means = states[:, plane]
        covariances = covariance(data, cells=shown, dims=plane, fused_key=fused_key)
        (ax,) = make_panels(ax, 1, _INCHES)
        labels = state_labels(plane)
    else:
        (ax, shown, means, covariances) = position_gaussians(data, shown, atlas_key, ax)
        labels = ["", ""]
    colors, handles = color_by(ax, data, color, shown)
    draw_ellipses(ax, means, covariances, size, colors)
    count = f"{len(shown):,}" if len(shown) == len(rows) else f"{len(shown):,} of {len(rows):,}"
    title = f"{size.label} regions of {count} cell{'s' * (len(rows) > 1)}"
    finish_panel(ax, title, labels, handles, ncols=1 + len(handles) // 21, **BESIDE)
    return ax


def _one_cell(
    ax: Axes | None, cell: OneCell, size: Size, *, show_prior: bool, truth: np.ndarray | None
) -> Axes:
    (panel,) = make_panels(ax, 1, _INCHES)
    handles = draw_update(
        panel,
        cell,
        size,
        before=cell.fused([]) if show_prior else None,
        modalities=cell.modalities,
        after=cell.fused(cell.modalities),
        labels=("prior", "fused"),
        truth=truth,
    )
    finish_panel(
        panel, f"{literal(cell.name)}: {size.label} regions", state_labels(cell.dims), handles, **BESIDE
    )
    return panel

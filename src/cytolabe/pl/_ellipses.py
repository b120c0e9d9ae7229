"""Uncertainty ellipses of fused states."""

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba, to_rgba_array
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from .._cells import Cells, find_cells
from .._slots.modalities import Data
from ..get._covariance import covariance
from ..get._one_cell import OneCell, check_plane
from ..get._selection import Dims, select_cells
from ._ellipse import Size, draw_ellipse, draw_ellipses
from ._fusion_style import (
    BESIDE,
    FUSED_COLOR,
    PRIOR_COLOR,
    draw_modality,
    finish_panel,
    mark_truth,
    state_labels,
    true_state,
)
from ._panels import add_colorbar, make_panels
from ._position_ellipses import position_gaussians
from ._text import literal

_MISSING = "0.8"
_MOST_LEGEND_ENTRIES = 60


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
    """
    size = Size.of(level, sigmas)
    rows = find_cells(data.obs_names, slice(None) if cells is None else cells)
    if not len(rows) or max_cells < 1:
        raise ValueError("There is no cell to draw: `cells` is empty, or `max_cells` is below 1.")
    if color is not None and color not in data.obs:
        raise KeyError(f"color={color!r} is not a column of obs, which has {list(data.obs.columns)}.")
    if atlas_key is None and fused_key not in data.uns and "atlas" in data.uns:
        atlas_key = "atlas"
    if len(rows) == 1 and color is None and atlas_key is None:
        cell = OneCell.of(data, rows[0], dims, fused_key)
        state = true_state(data, truth, cell.row, cell.fusion.prior.n_dims)
        return _one_cell(_panel(ax), cell, size, show_prior=show_prior, truth=state)

    shown = np.random.default_rng(0).permutation(rows)[:max_cells]
    if atlas_key is None:
        states = select_cells(data, shown, fused_key)[0].mean
        plane = check_plane(dims, states.shape[1])
        means, covariances = states[:, plane], covariance(data, cells=shown, dims=plane, fused_key=fused_key)
        ax, labels = _panel(ax), state_labels(plane)
    else:
        (ax, shown, means, covariances), labels = position_gaussians(data, shown, atlas_key, ax), ["", ""]
    colors, handles = _colors(ax, data, color, shown)
    draw_ellipses(ax, means, covariances, size, colors)
    count = f"{len(shown):,}" if len(shown) == len(rows) else f"{len(shown):,} of {len(rows):,}"
    finish_panel(
        ax,
        f"{size.label} regions of {count} cells",
        labels,
        handles,
        ncols=1 + len(handles) // 21,
        **BESIDE,
    )
    return ax


def _panel(ax: Axes | None) -> Axes:
    return make_panels(ax, [None], n_columns=1, size=(6.4, 4.6))[0]


def _one_cell(ax: Axes, cell: OneCell, size: Size, *, show_prior: bool, truth: np.ndarray | None) -> Axes:
    handles: list[Artist] = []
    if show_prior and (prior := cell.fused([])):
        handles.append(
            draw_ellipse(ax, *prior, size, color=PRIOR_COLOR, fill=0.05, linestyle="--", label="prior")
        )
    for name in cell.modalities:
        handles += draw_modality(ax, cell, name, size)
    if fused := cell.fused(cell.modalities):
        handles.append(
            draw_ellipse(ax, *fused, size, color=FUSED_COLOR, fill=0.35, linewidth=1.4, label="fused")
        )
    if truth is not None:
        handles.append(mark_truth(ax, truth[cell.dims]))
    finish_panel(
        ax, f"{literal(cell.name)}: {size.label} regions", state_labels(cell.dims), handles, **BESIDE
    )
    return ax


def _colors(ax: Axes, data: Data, column: str | None, rows: np.ndarray) -> tuple[np.ndarray, list[Artist]]:
    """Each cell's colour, and legend entries; numbers get a colour bar instead."""
    if column is None:
        return to_rgba_array(["C0"] * len(rows)), []
    values = data.obs[column]
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        numbers = np.ma.masked_invalid(values.iloc[rows].to_numpy(float, na_value=np.nan))
        scale = ScalarMappable(
            Normalize(numbers.min(), numbers.max()) if numbers.count() else Normalize(0, 1)
        )
        add_colorbar(ax, scale, literal(column))
        return np.where(np.ma.getmaskarray(numbers)[:, None], to_rgba(_MISSING), scale.to_rgba(numbers)), []

    groups = pd.Categorical(values)
    n_groups, palette = len(groups.categories), data.uns.get(f"{column}_colors", ())
    if len(palette) != n_groups:
        named = "tab10" if n_groups <= 10 else "tab20" if n_groups <= 20 else None
        palette = (
            mpl.colormaps[named](np.arange(n_groups))
            if named
            else mpl.colormaps["turbo"](np.linspace(0, 1, n_groups))
        )
    table, codes = to_rgba_array([*palette, _MISSING]), groups.codes[rows]
    names = [*groups.categories, "NA"]
    present = (
        [code for code in (*range(n_groups), -1) if code in codes] if n_groups <= _MOST_LEGEND_ENTRIES else []
    )
    return table[codes], [Patch(color=table[code], label=literal(names[code])) for code in present]

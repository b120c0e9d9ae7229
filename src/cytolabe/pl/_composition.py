"""Draw the make-up of spots."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from .._data.assay import select_matrix
from .._matrix.matrix import Matrix
from ._canvas import Canvas
from ._color_by import label_colors, label_legend
from ._colors import UNSUPPORTED
from ._image_canvas import ImageCanvas

_MOST_TYPES = 100
_MOST_PIES = (
    6000  # a Visium slide; smaller pies cannot be read, so each spot then takes its main type's colour
)
_THINNEST_SLICE = 0.005
_POINTS_ON_AN_ARC = 16


def read_shares(sites: AnnData, layer: str | None) -> np.ndarray:
    """Spots by types, once they are known to be shares."""
    matrix = Matrix(select_matrix(sites, layer, "sites"))
    shares = matrix.dense() if sites.n_vars <= _MOST_TYPES else None
    if shares is None or (shares < 0).any() or (np.abs(shares.sum(axis=1) - 1) > 1e-2).any():
        raise ValueError(
            "Name the genes or the columns of `obs` to draw. Without any, `sites` must hold shares that sum "
            "to 1, as the result of `deconvolve` does."
        )
    return shares


def draw_composition(ax: Axes, canvas: Canvas | ImageCanvas, sites: AnnData, shares: np.ndarray) -> None:
    """A pie for each spot. A spot without counts is grey."""
    palette = label_colors(sites.n_vars, sites.var.get("color", ()))
    is_known = np.isfinite(shares).all(axis=1)
    colors = np.where(is_known[:, None], palette[np.nan_to_num(shares).argmax(axis=1)], UNSUPPORTED)
    has_pies = len(shares) <= _MOST_PIES and not canvas.is_3d
    colors[is_known & has_pies, 3] = 0
    canvas.draw(ax, colors)
    if has_pies:
        drawn, centres, diameters = canvas.dots(ax)
        ax.add_collection(_pies(np.nan_to_num(shares[drawn]), centres, diameters, palette), autolim=False)
    label_legend(ax, sites.var_names, palette)


def _pies(
    shares: np.ndarray, centres: np.ndarray, diameters: np.ndarray, palette: np.ndarray
) -> PolyCollection:
    spots, types = np.nonzero(shares >= _THINNEST_SLICE)
    ends = shares.cumsum(axis=1)[spots, types]
    angles = 2 * np.pi * np.linspace(ends - shares[spots, types], ends, _POINTS_ON_AN_ARC, axis=1)
    arcs = np.stack([np.sin(angles), np.cos(angles)], axis=2) * diameters[spots, None, None] / 2
    slices = centres[spots, None] + np.pad(arcs, ((0, 0), (1, 0), (0, 0)))
    return PolyCollection(
        slices, facecolors=palette[types], linewidths=0, rasterized=len(slices) > _MOST_PIES
    )

"""What the plots of one fused cell share: the look of each source's ellipse, and the true state."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._data.modalities import Data
from .._runtime.options import entry
from ._cell_gaussians import Gaussian, OneCell
from ._colors import FUSED_COLOR, PRIOR_COLOR, modality_colors
from ._ellipse import Size, draw_ellipse
from ._text import literal


def draw_update(
    ax: Axes,
    cell: OneCell,
    size: Size,
    *,
    before: Gaussian | None,
    modalities: list[str],
    after: Gaussian | None,
    labels: tuple[str, str],
    truth: np.ndarray | None,
) -> list[Artist]:
    """What was known `before`, what each of the `modalities` says, and what is known `after` them."""
    handles: list[Artist] = []
    if before:
        handles.append(draw_ellipse(ax, *before, size, PRIOR_COLOR, labels[0], fill=0.05, linestyle="--"))
    for name in modalities:
        if cell.has(name) and (alone := cell.alone(name)):
            label = literal(name) if cell.stands_alone(name) else f"{literal(name)} + prior"
            color = modality_colors(cell.modalities)[name]
            handles.append(draw_ellipse(ax, *alone, size, color, label, fill=0.12, linewidth=1.4))
    if after:
        handles.append(draw_ellipse(ax, *after, size, FUSED_COLOR, labels[1], fill=0.3, linewidth=1.4))
    if truth is not None:
        handles.append(mark_truth(ax, truth[cell.dims]))
    return handles


def true_state(data: Data, truth: str | ArrayLike | None, row: int, n_dims: int) -> np.ndarray | None:
    """A cell's true state, from an `obsm` key or as given."""
    if truth is None:
        return None
    state = (
        np.asarray(entry(data.obsm, "obsm", truth, "truth"))[row]
        if isinstance(truth, str)
        else np.asarray(truth, float)
    )
    if state.shape != (n_dims,):
        raise ValueError(f"`truth` has shape {state.shape}, but a state has {n_dims} axes.")
    return state


def mark_truth(ax: Axes, point: np.ndarray) -> Artist:
    """A star at the true value."""
    return ax.plot(*point, "*", color="crimson", markersize=8, mec="white", mew=0.5, label="truth")[0]


def state_labels(dims: np.ndarray) -> list[str]:
    """Names of state axes, counted from 0 as in `dims`."""
    return [f"state axis {axis}" for axis in dims]

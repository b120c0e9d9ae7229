"""What the plots of a fusion share: colours, the true state's marker, and the look of a panel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._slots.modalities import Data
from ..get._one_cell import OneCell
from ._ellipse import Size, draw_ellipse
from ._text import literal

PRIOR_COLOR, FUSED_COLOR = "0.55", "0.1"
# Places for a legend that keep it clear of the data.
BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 2}
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")  # Okabe and Ito's


def modality_colors(names: Sequence[str]) -> dict[str, str]:
    """One colour for each modality, the same in every plot of a result."""
    return {name: _COLORS[index % len(_COLORS)] for index, name in enumerate(names)}


def true_state(data: Data, truth: str | ArrayLike | None, row: int, n_dims: int) -> np.ndarray | None:
    """A cell's true state, from an `obsm` key or as given."""
    if truth is None:
        return None
    if isinstance(truth, str) and truth not in data.obsm:
        raise KeyError(f"truth={truth!r} is not a key of obsm, which has {list(data.obsm)}.")
    state = np.asarray(data.obsm[truth])[row] if isinstance(truth, str) else np.asarray(truth, float)
    if state.shape != (n_dims,):
        raise ValueError(f"`truth` has shape {state.shape}, but a state has {n_dims} axes.")
    return state


def mark_truth(ax: Axes, point: np.ndarray) -> Artist:
    """A star at the true value."""
    return ax.plot(
        *point,
        "*",
        color="crimson",
        markersize=8,
        markeredgecolor="white",
        markeredgewidth=0.5,
        label="truth",
    )[0]


def draw_modality(ax: Axes, cell: OneCell, name: str, size: Size) -> list[Artist]:
    """The ellipse of one modality, if the cell has it."""
    gaussian = cell.alone(name) if cell.has(name) else None
    if gaussian is None:
        return []
    label = literal(name) if cell.stands_alone(name) else f"{literal(name)} + prior"
    return [
        draw_ellipse(
            ax, *gaussian, size, color=modality_colors(cell.modalities)[name], label=label, linewidth=1.4
        )
    ]


def finish_panel(
    ax: Axes, title: str, labels: Sequence[Any], handles: Sequence[Artist] = (), **legend: Any
) -> None:
    """Title, axis labels, and a legend of `handles`."""
    ax.set_title(title, fontsize="medium")
    ax.set_xlabel(labels[0])
    ax.set_ylabel(labels[1])
    ax.spines[["top", "right"]].set_visible(False)
    if handles:
        # A label is set afterwards because matplotlib leaves out those that begin with an underscore.
        drawn = ax.legend(handles, [" "] * len(handles), **{"fontsize": "small", "frameon": False, **legend})
        for text, handle in zip(drawn.get_texts(), handles, strict=True):
            text.set_text(str(handle.get_label()))


def state_labels(dims: np.ndarray) -> list[str]:
    """Names of state axes, counted from 0 as in `dims`."""
    return [f"state axis {axis}" for axis in dims]

"""Figures of one or more panels."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from ._canvas import Canvas
from ._image_canvas import ImageCanvas
from ._text import literal

GivenAxes = Axes | Sequence[Axes] | np.ndarray | None

# Places for a legend that keep it clear of the data.
ABOVE: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 2}
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}

_MOST_PANELS = 120


def check_panels(ax: GivenAxes, count: int) -> None:
    """Refuse too many panels, or Axes that do not match them."""
    if ax is None and not 0 < count <= _MOST_PANELS:
        raise ValueError(f"This plot would have {count:,} panels. Ask for between 1 and {_MOST_PANELS}.")
    if ax is not None and (given := np.array(ax, object).size) != count:
        raise ValueError(f"This plot has {count} panels, but `ax` holds {given}. Give one Axes for each.")


def make_panels(
    ax: GivenAxes, count: int, size: tuple[float, float], *, n_columns: int = 4, in_3d: Sequence[int] = ()
) -> list[Axes]:
    """The Axes given, or a new figure of `count` panels, each of `size` inches."""
    check_panels(ax, count)
    if ax is not None:
        return list(np.ravel(np.array(ax, object)))
    n_columns = max(1, min(n_columns, count))
    n_rows = -(-count // n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    return [
        figure.add_subplot(n_rows, n_columns, i + 1, projection="3d" if i in in_3d else None)
        for i in range(count)
    ]


def tissue_panels(
    ax: GivenAxes,
    canvases: Sequence[Canvas | ImageCanvas],
    n_columns: int,
    *,
    scale: float = 1,
    margin: float = 0,
) -> list[Axes]:
    """A panel for each canvas, shaped like it, with a `margin` of so many inches for a legend."""
    aspect = max((canvas.aspect for canvas in set(canvases)), default=1)
    width = scale * min(3.8, 3.6 / aspect)
    in_3d = [i for i, canvas in enumerate(canvases) if canvas.is_3d]
    return make_panels(
        ax, len(canvases), (width + 0.5 + margin, width * aspect + 0.5), n_columns=n_columns, in_3d=in_3d
    )


def title_tissue(ax: Axes, name: str, notes: Sequence[str], **style: Any) -> None:
    """A name on the left, and any notes in grey on the right."""
    ax.set_title(literal(name), loc="left", **style)
    ax.set_title(", ".join(filter(None, notes)), loc="right", fontsize="small", color="0.35")


def finish_panel(
    ax: Axes, title: str = "", labels: Sequence[str] = ("", ""), handles: Sequence[Artist] = (), **legend: Any
) -> None:
    """Title, axis labels, and a legend of `handles`."""
    ax.set_title(title, fontsize="medium")
    ax.set(xlabel=labels[0], ylabel=labels[1])
    ax.spines[["top", "right"]].set_visible(False)
    if handles:
        ax.legend(handles=handles, fontsize="small", frameon=False, **legend)


def axes_or_figure(axes: list[Axes]) -> Axes | Figure:
    """What a plot returns: its one Axes, or the Figure of several."""
    return axes[0] if len(axes) == 1 else axes[0].get_figure(root=True)  # type: ignore[return-value]


def add_colorbar(ax: Axes, scale: ScalarMappable, label: str = "") -> None:
    """A slim colour bar that follows the panel's size."""
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.3 if ax.name == "3d" else 1.02, 0.2, 0.022, 0.6)))
    limits = np.array([scale.norm.vmin, scale.norm.vmax], float)
    # Two digits, or as many as tell the ends apart.
    digits = next((n for n in range(2, 7) if f"{limits[0]:.{n}g}" != f"{limits[1]:.{n}g}"), 2)
    bar.set_ticks(list(limits), labels=[f"{float(f'{limit:.{digits}g}'):zg}" for limit in limits])
    bar.set_label(label, fontsize="x-small", labelpad=-8)
    bar.ax.tick_params(labelsize="x-small", length=0, pad=2)
    bar.ax.spines["outline"].set_visible(False)

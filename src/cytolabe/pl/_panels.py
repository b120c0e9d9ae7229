"""Figures of one or more panels."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from ._tissue import Tissue

GivenAxes = Axes | Sequence[Axes] | np.ndarray | None

MOST_PANELS = 120


def make_panels(
    ax: GivenAxes, projections: list[str | None], *, n_columns: int, size: tuple[float, float]
) -> list[Axes]:
    """The Axes given, or a new figure with a panel of `size` inches for each projection."""
    count = len(projections)
    if ax is not None:
        axes = list(np.ravel(np.array(ax, object)))
        if len(axes) != count:
            raise ValueError(
                f"This plot has {count} panels, but `ax` holds {len(axes)}. Give one Axes for each."
            )
        return axes
    if not 0 < count <= MOST_PANELS:
        raise ValueError(f"This plot would have {count:,} panels. Ask for between 1 and {MOST_PANELS}.")
    n_columns = max(1, min(n_columns, count))
    n_rows = -(-count // n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    return [
        figure.add_subplot(n_rows, n_columns, i + 1, projection=kind) for i, kind in enumerate(projections)
    ]


def tissue_panels(
    ax: GivenAxes, tissues: list[Tissue], per_item: int, n_columns: int, *, scale: float = 1
) -> list[Axes]:
    """Panels shaped like the tissue; an item that has several gets a row to itself."""
    aspect = max((tissue.aspect for tissue in tissues), default=1)
    width = scale * min(3.8, 3.6 / aspect)
    projections = ["3d" if tissue.is_3d else None for tissue in tissues]
    size = (width + 0.5, width * aspect + 0.5)
    return make_panels(ax, projections, n_columns=per_item if per_item > 1 else n_columns, size=size)


def axes_or_figure(axes: list[Axes]) -> Axes | Figure:
    """What a plot returns: its one Axes, or the Figure of several."""
    return axes[0] if len(axes) == 1 else axes[0].get_figure(root=True)  # type: ignore[return-value]


def add_colorbar(ax: Axes, scale: ScalarMappable, label: str = "") -> None:
    """A slim colour bar that follows the panel's size."""
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.3 if ax.name == "3d" else 1.02, 0.2, 0.022, 0.6)))
    limits = np.array([scale.norm.vmin, scale.norm.vmax], float)
    bar.set_ticks(list(limits), labels=[f"{limit:.2g}" for limit in limits])
    bar.set_label(label, fontsize="x-small", labelpad=-8)
    bar.ax.tick_params(labelsize="x-small", length=0, pad=2)
    bar.ax.spines["outline"].set_visible(False)

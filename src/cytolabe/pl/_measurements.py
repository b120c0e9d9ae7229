"""One cell's readings, assay by assay."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .._data.cells import find_cells
from .._data.modalities import Data
from .._data.names import as_names
from .._store.fused_cells import Dims
from .._store.fusion import read_fusion
from ._colors import modality_colors
from ._ellipse import Size, draw_ellipse
from ._one_cell import mark_truth, true_state
from ._panels import BELOW, GivenAxes, axes_or_figure, finish_panel, make_panels
from ._raw_readings import Spread, raw_readings
from ._text import literal


def measurements(
    data: Data,
    cell: str | int = 0,
    *,
    modalities: str | Iterable[str] | None = None,
    dims: Dims | None = None,
    level: float | None = None,
    sigmas: float | None = None,
    truth: str | ArrayLike | None = None,
    fused_key: str = "fused",
    ax: GivenAxes = None,
) -> Axes | Figure:
    """Show a cell's readings, the noise of one reading and the uncertainty of their mean, a panel an assay.

    Parameters
    ----------
    data
        Fused cells.
    cell
        A name or a position.
    modalities
        Those to show; all by default.
    dims
        Two of each assay's own axes, counted from 0; the first two by default. An assay with only one axis is
        drawn against its replicates, with bands of the same probability.
    level, sigmas
        The probability inside each ellipse (0.9 by default), or its radius in standard deviations.
    truth
        The cell's true state, or an `obsm` key: a star marks what a perfect assay would read.
    fused_key
        The `key_added` of the fusion.
    ax
        One Axes for each modality.

    Returns
    -------
    The Figure, or the Axes if there is only one.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata = cyl.datasets.three_assays()
    >>> cyl.tl.fuse_modalities(adata, noise=adata.uns["noise"], prior=adata.uns["prior"])
    >>> figure = cyl.pl.measurements(adata, truth="truth")
    """
    size = Size.of(level, sigmas)
    stored = read_fusion(data, fused_key)
    row = find_cells(data.obs_names, cell)[0]
    colors = modality_colors(stored.names)
    names = list(colors if modalities is None else as_names(modalities))
    spreads = [raw_readings(data, stored, name, row, dims) for name in names]
    state = true_state(data, truth, row, stored.fusion.prior.n_dims)
    axes = make_panels(ax, len(names), (3.7, 3.9))
    for panel, name, spread in zip(axes, names, spreads, strict=True):
        target = None if state is None else spread.observation @ state
        count = len(spread.readings)
        labels = [literal(label) for label in spread.labels]
        if not count:
            finish_panel(panel, f"{literal(name)}: no reading")
            continue
        if len(labels) == 1:
            handles = _draw_strip(panel, spread, size, colors[name], target)
            labels = ["replicate", *labels]
        else:
            handles = _draw_plane(panel, spread, size, colors[name], target)
        finish_panel(panel, f"{literal(name)}: {count} reading{'s' * (count > 1)}", labels, handles, **BELOW)

    # Assays that read the same axes share a view, so that their noise can be compared by eye.
    if ax is None and len({(each.observation.tobytes(), len(each.labels)) for each in spreads}) == 1:
        _share_view([panel for panel in axes if panel.has_data()])
    return axes_or_figure(axes)


def _share_view(axes: list[Axes]) -> None:
    corners = [corner for panel in axes for corner in panel.dataLim.get_points()]
    for panel in axes:
        panel.update_datalim(corners)
        panel.autoscale_view()


def _draw_plane(ax: Axes, spread: Spread, size: Size, color: str, target: np.ndarray | None) -> list[Artist]:
    def ellipse(covariance: np.ndarray, label: str, **style: Any) -> Artist:
        return draw_ellipse(ax, spread.mean, covariance, size, color, f"{label}, {size.label}", **style)

    if len(spread.others):
        return [
            _dots(ax, spread.others, 3, "0.75", "other cells"),
            ellipse(spread.noise, "reading", fill=0.5),
        ]
    handles = [
        _dots(ax, spread.readings, 14, color, "readings"),
        ellipse(spread.noise, "noise", fill=0.06, linestyle="--"),
        ellipse(spread.error, "their mean", fill=0.35),
    ]
    return handles if target is None else [*handles, mark_truth(ax, target)]


def _draw_strip(ax: Axes, spread: Spread, size: Size, color: str, target: np.ndarray | None) -> list[Artist]:
    replicates = np.arange(1, len(spread.readings) + 1)
    handles = [_dots(ax, np.column_stack([replicates, spread.readings]), 14, color, "readings")]
    for covariance, opacity, label in ((spread.noise, 0.1, "noise"), (spread.error, 0.35, "their mean")):
        low, high = spread.mean[0] + np.array([-1, 1]) * size.band_sigmas * np.sqrt(covariance[0, 0])
        handles.append(
            ax.axhspan(low, high, color=color, alpha=opacity, linewidth=0, label=f"{label}, {size.label}")
        )
    ax.locator_params(axis="x", integer=True)
    return handles if target is None else [*handles, ax.axhline(target[0], color="crimson", label="truth")]


def _dots(ax: Axes, points: np.ndarray, area: float, color: str, label: str) -> Artist:
    return ax.scatter(points[:, 0], points[:, 1], s=area, color=color, linewidths=0, label=label)

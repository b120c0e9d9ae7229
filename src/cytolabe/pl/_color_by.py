"""Colour cells or sites by a column of `obs`."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.patches import Patch

from .._data.columns import obs_column
from .._data.labels import as_labels
from .._data.modalities import Data
from ._panels import BESIDE, add_colorbar
from ._text import literal

_MISSING = (0.8, 0.8, 0.8, 1.0)
_MOST_LEGEND_ENTRIES = 60
_LEGEND_ROWS = 20


def color_by(ax: Axes, data: Data, key: str | None, rows: np.ndarray) -> tuple[np.ndarray, list[Artist]]:
    """Each cell's colour, and legend entries; numbers get a colour bar instead."""
    if key is None:
        return to_rgba_array(["C0"] * len(rows)), []
    column = obs_column(data, key, "color")
    if (labels := labels_of(column, key)) is not None:
        palette = label_colors(len(labels.categories), data.uns.get(f"{key}_colors", ()))
        return colors_of_labels(labels[rows], palette)
    numbers = np.ma.masked_invalid(column.iloc[rows].to_numpy(float, na_value=np.nan))
    limits = (numbers.min(), numbers.max()) if numbers.count() else (0, 1)
    scale = ScalarMappable(Normalize(*limits), mpl.colormaps["viridis"].with_extremes(bad=_MISSING))
    add_colorbar(ax, scale, literal(key))
    return scale.to_rgba(numbers), []


def labels_of(column: pd.Series, key: str) -> pd.Categorical | None:
    """A column's labels, or None for a quantity. Unused categories stay, since stored colours count them."""
    return pd.Categorical(column) if isinstance(column.dtype, pd.CategoricalDtype) else as_labels(column, key)


def colors_of_labels(labels: pd.Categorical, palette: np.ndarray) -> tuple[np.ndarray, list[Artist]]:
    """Each label's colour, and legend entries for those that occur."""
    table = np.vstack([palette, _MISSING])
    codes = labels.codes % len(table)
    used = np.unique(codes)
    return table[codes], _entries(np.array([*labels.categories, "NA"], object)[used], table[used])


def label_colors(n_labels: int, stored: Sequence[str] = ()) -> np.ndarray:
    """The colours that scanpy stored for the labels, or else those that it would choose."""
    if len(stored) == n_labels:
        return to_rgba_array(list(stored))
    cycle = mpl.rcParams["axes.prop_cycle"].by_key()["color"]
    if n_labels <= len(cycle):
        return to_rgba_array(cycle[:n_labels])
    from scanpy.plotting import palettes  # which takes a second to import

    choices = palettes.default_20, palettes.default_28, palettes.default_102
    palette = next((each for each in choices if len(each) >= n_labels), choices[-1])
    return to_rgba_array(list(np.resize(palette, n_labels)))


def label_legend(ax: Axes, names: Sequence[str], palette: np.ndarray) -> None:
    """Name each colour beside the panel."""
    show_legend(ax, _entries(names, palette))


def show_legend(ax: Axes, entries: list[Artist]) -> None:
    """Put any entries beside the panel."""
    if entries:
        n_columns = -(-len(entries) // _LEGEND_ROWS)
        ax.legend(
            handles=entries, fontsize="small", frameon=False, handlelength=0.9, ncols=n_columns, **BESIDE
        )


def _entries(names: Sequence[str] | np.ndarray, colors: np.ndarray) -> list[Artist]:
    if len(names) > _MOST_LEGEND_ENTRIES:
        return []
    return [Patch(color=color, label=literal(name)) for name, color in zip(names, colors, strict=True)]

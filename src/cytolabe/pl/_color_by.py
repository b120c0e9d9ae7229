"""Colour cells by a column of `obs`."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.patches import Patch

from .._data.modalities import Data
from ._panels import add_colorbar
from ._text import literal

_MISSING = (0.8, 0.8, 0.8, 1.0)
_MOST_LEGEND_ENTRIES = 60


def color_by(ax: Axes, data: Data, column: str | None, rows: np.ndarray) -> tuple[np.ndarray, list[Artist]]:
    """Each cell's colour, and legend entries; numbers get a colour bar instead."""
    if column is None:
        return to_rgba_array(["C0"] * len(rows)), []
    values = data.obs[column]
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        numbers = np.ma.masked_invalid(values.iloc[rows].to_numpy(float, na_value=np.nan))
        limits = (numbers.min(), numbers.max()) if numbers.count() else (0, 1)
        scale = ScalarMappable(Normalize(*limits), mpl.colormaps["viridis"].with_extremes(bad=_MISSING))
        add_colorbar(ax, scale, literal(column))
        return scale.to_rgba(numbers), []

    groups = pd.Categorical(values)
    palette = _palette(len(groups.categories), data.uns.get(f"{column}_colors", ()))
    table, codes = np.vstack([palette, _MISSING]), groups.codes[rows] % (len(palette) + 1)
    if len(palette) > _MOST_LEGEND_ENTRIES:
        return table[codes], []
    names = [*groups.categories, "NA"]
    return table[codes], [Patch(color=table[code], label=literal(names[code])) for code in np.unique(codes)]


def _palette(n_groups: int, stored: Sequence[str]) -> np.ndarray:
    """The colours that scanpy stored for the groups, or else distinct ones."""
    if len(stored) == n_groups:
        return to_rgba_array(list(stored))
    if n_groups > 20:
        return mpl.colormaps["turbo"](np.linspace(0, 1, n_groups))
    return mpl.colormaps["tab10" if n_groups <= 10 else "tab20"](np.arange(n_groups))

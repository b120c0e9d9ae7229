"""What the page shows besides genes: columns of `obs`, and the make-up of spots.

`static/annotations.js` reads them.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.names import as_names
from ..._runtime.options import entry
from ..._store.patterns import holds_shares
from .._color_by import colors_of_labels, label_colors, labels_of
from .._colors import expression_limits
from .._composition import read_shares
from .packing import Store, pack_floats
from .scene import rgb

_MOST_LABELS = 102  # scanpy's longest palette; a column with more is seldom anything but identifiers
_STEPS = 1000  # in a quantity's colour scale, which sets the digits shown


class Annotation(NamedTuple):
    """What the page is told of it, and its values at the sites."""

    description: dict[str, Any]
    values: np.ndarray

    def pack(self, store: Store) -> dict[str, Any]:
        """Hand the values to `store`, and return what the page needs to read them."""
        return {**self.description, "part": store(pack_floats(self.values))}


def read_composition(sites: AnnData, layer: str | None) -> dict[str, Annotation]:
    """The shares of `deconvolve` under their name in the page; nothing for any other object."""
    if not holds_shares(sites):
        return {}
    try:
        shares = read_shares(sites, layer)
    except ValueError:  # a few of the types, or their standard errors, make no pie
        return {}
    description = {
        "kind": "shares",
        "labels": [str(name) for name in sites.var_names],
        "colors": rgb(label_colors(sites.n_vars, sites.var.get("color", ()))),
    }
    name = "Composition"
    while name in sites.obs.columns:
        name += " (shares)"
    return {name: Annotation(description, shares)}


def read_columns(
    holders: Sequence[AnnData], keys: str | Iterable[str] | None, slides: np.ndarray
) -> dict[str, Annotation]:
    """Columns of `obs`, each from the first object that has it. By default, those that vary within a slide.

    One that does not is about the sample, such as a donor's diagnosis, and is not ours to publish.
    """
    holder_of = {key: holder for holder in reversed(holders) for key in holder.obs.columns}
    columns = {}
    for key in holder_of if keys is None else as_names(keys):
        holder = entry(holder_of, "obs", key, "obs")
        column = holder.obs[key]
        if column.dtype == object:  # it may hold anything, such as lists
            column = column.map(lambda value: value if np.isscalar(value) else str(value), na_action="ignore")
        if keys is None and column.groupby(slides).nunique(dropna=False).max() < 2:
            continue
        labels = labels_of(column, str(key))
        if labels is None:
            columns[str(key)] = _quantity(column)
        elif keys is not None or column.nunique() <= _MOST_LABELS:
            columns[str(key)] = _labels(labels, holder.uns.get(f"{key}_colors", ()))
    return columns


def _labels(labels: pd.Categorical, stored_colors: Sequence[str]) -> Annotation:
    # Unsigned, the code of a missing label sorts last.
    _, first, codes = np.unique(labels.codes.astype(np.uint32), return_index=True, return_inverse=True)
    colors, _ = colors_of_labels(labels[first], label_colors(len(labels.categories), stored_colors))
    names = ["NA" if code < 0 else str(labels.categories[code]) for code in labels.codes[first]]
    return Annotation({"kind": "labels", "labels": names, "colors": rgb(colors)}, codes)


def _quantity(column: pd.Series) -> Annotation:
    values = column.to_numpy(float, na_value=np.nan)
    values = np.where(np.isfinite(values), values, np.nan)
    (low,), (high,) = expression_limits(values[None])
    is_whole = np.array_equal(values, values.round(), equal_nan=True)
    step = 1 if is_whole else (high - low) / _STEPS
    return Annotation({"kind": "quantity", "low": low, "high": high, "step": step}, values)

"""Pick cells by name, position or mask."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._runtime.messages import preview

Cells = str | int | slice | Iterable[str] | Iterable[int] | Iterable[bool]


def find_cells(names: pd.Index, cells: Cells) -> np.ndarray:
    """The positions of `cells` among `names`."""
    if isinstance(cells, slice):
        return np.arange(len(names))[cells]
    chosen = np.array([cells] if isinstance(cells, str) or not isinstance(cells, Iterable) else list(cells))
    if chosen.dtype.kind in "biu" or not len(chosen):
        try:
            return np.arange(len(names))[chosen if len(chosen) else []]
        except IndexError as error:
            raise IndexError(
                f"The cells asked for do not fit the {len(names):,} that there are: {error}."
            ) from None
    missing = pd.Index(chosen).difference(names)
    if len(missing):
        raise KeyError(f"No cell is named {preview(missing)}; they are named like {preview(names)}.")
    positions = names.get_indexer_for(chosen)
    if len(positions) > len(chosen):
        repeated = names[names.duplicated()].intersection(chosen)
        raise ValueError(
            f"Several cells are named {preview(repeated)}. Call `obs_names_make_unique()`, or use positions."
        )
    return positions

"""The labels of fused cells."""

import pandas as pd

from .columns import obs_column
from .modalities import Data

_MOST_LABELS = 1000  # each has a covariance, and is tried on every cell


def read_labels(data: Data, key: str, argument: str, where: str = "obs") -> pd.Categorical:
    """A column of `obs` as the labels that occur in it."""
    column = obs_column(data, key, argument, where)
    if pd.api.types.is_float_dtype(column) and (column % 1 > 0).any():
        raise ValueError(
            f"{where}[{key!r}] holds numbers, not labels. Cut them into groups with `pandas.cut`."
        )
    labels = pd.Categorical(column).remove_unused_categories()
    if not 0 < len(labels.categories) <= _MOST_LABELS:
        raise ValueError(
            f"{where}[{key!r}] has {len(labels.categories):,} labels. Name a column of cell types or "
            f"clusters, with 1 to {_MOST_LABELS:,} of them."
        )
    return labels

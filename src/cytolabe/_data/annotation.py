"""The labels of fused cells."""

import pandas as pd

from .columns import obs_column
from .labels import as_labels
from .modalities import Data

_MOST_LABELS = 1000  # each has a covariance, and is tried on every cell


def read_labels(data: Data, key: str, argument: str, where: str = "obs") -> pd.Categorical:
    """A column of `obs` as the labels that occur in it."""
    labels = as_labels(obs_column(data, key, argument, where), key)
    if labels is None:
        raise ValueError(
            f"{where}[{key!r}] holds a quantity, not labels. Make it categorical, as `pandas.cut` does."
        )
    if not 0 < len(labels.categories) <= _MOST_LABELS:
        raise ValueError(
            f"{where}[{key!r}] has {len(labels.categories):,} labels. Name a column of cell types or "
            f"clusters, with 1 to {_MOST_LABELS:,} of them."
        )
    return labels

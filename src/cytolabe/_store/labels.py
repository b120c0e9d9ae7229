"""The slots of labels that were carried from one object to another."""

import numpy as np
import pandas as pd

from .._data.modalities import Data
from .record import all_or_nothing


def write_transfer(
    target: Data,
    key: str,
    name: str,
    values: np.ndarray | pd.Categorical,
    probabilities: np.ndarray | None = None,
) -> None:
    """Store what was carried across the plan: labels with their probabilities, numbers, or an array."""
    with all_or_nothing(target):
        (target.obsm if values.ndim > 1 else target.obs)[f"{key}_label_{name}"] = values
        if probabilities is not None:
            target.obs[f"{key}_confidence_{name}"] = probabilities.max(axis=1)
            target.obsm[f"{key}_probabilities_{name}"] = probabilities

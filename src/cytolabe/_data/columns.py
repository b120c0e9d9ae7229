"""Columns of `obs` that an argument names."""

import numpy as np
import pandas as pd

from .._runtime.messages import preview
from .._runtime.options import entry
from .modalities import Data


def obs_groups(data: Data, column: str | None, argument: str) -> tuple[np.ndarray, pd.Index]:
    """Each row's group, numbered from 0, and the groups' names; without a column, all are one group."""
    if column is None:
        return np.zeros(data.n_obs, int), pd.Index([""])
    codes, names = pd.factorize(entry(data.obs, "obs", column, argument))
    if (codes < 0).any():
        raise ValueError(
            f"obs[{column!r}] ({argument}) is missing for {preview(data.obs_names[codes < 0])}. Fill it in."
        )
    return codes, pd.Index(np.asarray(names)).astype(str)

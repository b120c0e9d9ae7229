"""Columns of `obs` that an argument names."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._runtime.messages import preview
from .._runtime.options import entry

# The columns that `anndata.concat`, Seurat and their users fill when they join objects.
_JOINED_BY = re.compile(
    r"(?i)(batch|slide|library|section|sample|dataset|study|panel|lane|experiment)([_. ]?(id|key|name))?"
    r"|orig.ident"
)
_MOST_JOINED = 200


def obs_columns(data: Any) -> list[str]:
    """The names that `obs_column` finds."""
    names = list(data.obs)
    for modality, adata in getattr(data, "mod", {}).items():
        names += [*adata.obs, *(f"{modality}:{name}" for name in adata.obs)]
    return list(dict.fromkeys(names))


def obs_column(data: Any, key: str, argument: str, where: str = "obs") -> pd.Series:
    """A column of `obs`. A MuData's modalities are looked in too, and `"rna:key"` names one of them."""
    entry(dict.fromkeys(obs_columns(data)), where, key, argument)
    if key in data.obs:
        return data.obs[key]
    found = {}
    for modality, adata in data.mod.items():
        if (name := key.removeprefix(f"{modality}:")) in adata.obs:
            found[modality] = adata.obs[name].reindex(data.obs_names)
    column, *others = found.values()
    for other in others:
        both = (column.notna() & other.notna()).to_numpy()
        if (column.to_numpy(object)[both] != other.to_numpy(object)[both]).any():
            raise ValueError(
                f"The modalities {list(found)} disagree about obs[{key!r}]. Say which one to use, as in "
                f"{argument}='{next(iter(found))}:{key}'."
            )
        if (column.isna() & other.notna()).any():
            column = column.astype(object).combine_first(other.astype(object)).infer_objects()
    return column.reindex(data.obs_names)


def obs_groups(data: Any, key: str | None, argument: str) -> tuple[np.ndarray, pd.Index]:
    """Each row's group, numbered from 0, and the groups' names; without a key, all are one group."""
    if key is None:
        return np.zeros(data.n_obs, int), pd.Index([""])
    codes, names = pd.factorize(obs_column(data, key, argument))
    if (codes < 0).any():
        raise ValueError(
            f"obs[{key!r}] ({argument}) is missing for {preview(data.obs_names[codes < 0])}. Fill it in."
        )
    return codes, pd.Index(np.asarray(names)).astype(str)


def in_tissue(data: Any) -> np.ndarray:
    """False for the spots that Space Ranger found to lie on bare glass."""
    if "in_tissue" not in obs_columns(data):
        return np.ones(data.n_obs, bool)
    codes, flags = pd.factorize(obs_column(data, "in_tissue", "obs"), use_na_sentinel=False)
    return np.array([str(flag).lower() not in ("0", "0.0", "false") for flag in flags], bool)[codes]


def joined_groupings(data: Any) -> list[np.ndarray]:
    """Each row's group, by every column that may name the objects which were joined into this one."""
    keys = [key for key in obs_columns(data) if _JOINED_BY.fullmatch(str(key).rpartition(":")[2])]
    # Modalities may disagree about a column, so each one's own is taken.
    keys = [key for key in keys if key in data.obs or ":" in key]
    codes = [pd.factorize(obs_column(data, key, "obs"), use_na_sentinel=False)[0] for key in keys]
    return [each for each in codes if 0 < each.max() < _MOST_JOINED]

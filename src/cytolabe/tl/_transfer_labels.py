"""Carry annotations across the plan."""

import math
from typing import Literal

import numpy as np
import pandas as pd
from fast_array_utils.conv import to_dense

from .._data.modalities import Data
from .._runtime.memory import check_fits
from .._runtime.options import check_choice
from .._store.labels import write_transfer
from .._store.map import read_map
from .._store.record import slug
from .._transport.plan import Plan

_MOST_LABELS = 5000


def transfer_labels(
    adata: Data, atlas: Data, key: str, *, to: Literal["cells", "sites"] = "cells", atlas_key: str = "atlas"
) -> None:
    """Carry labels, numbers or an array from the sites to the cells, or from the cells to the sites.

    Each is averaged with the plan's weights. Missing values take no part.

    Parameters
    ----------
    adata, atlas
        Mapped cells, and their atlas.
    key
        A column of the source's `obs`, or else a key of its `obsm`. A numeric column counts as numbers.
    to
        `"cells"` reads `atlas` and writes to `adata`; `"sites"` does the reverse.
    atlas_key
        The `key_added` of the mapping.

    Returns
    -------
    Writes, to the receiving object:

    `obs["atlas_label_<key>"]`
        The likeliest label, or the mean number; for an array, this is in `obsm`.
    `obsm["atlas_probabilities_<key>"]`
        For labels, probabilities that sum to 1, in the order of the label's categories.
    `obs["atlas_confidence_<key>"]`
        The largest of them.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> cyl.tl.transfer_labels(adata, atlas, "germ_layer")
    >>> list(adata.obs["atlas_label_germ_layer"].cat.categories)
    ['mesoderm', 'neuroectoderm', 'dorsal ectoderm']
    """
    check_choice("to", to, ("cells", "sites"))
    stored = read_map(adata, atlas_key)
    stored.coordinates(atlas)
    source, target, what = (atlas, adata, "atlas") if to == "cells" else (adata, atlas, "adata")
    labels = None
    if key in source.obs:
        column = source.obs[key]
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
            values = column.to_numpy(float, na_value=np.nan)[:, None]
        else:
            labels = pd.Categorical(column).remove_unused_categories()
            if len(labels.categories) > _MOST_LABELS:
                raise ValueError(
                    f"obs[{key!r}] has over {_MOST_LABELS:,} labels. Use `get.plan` for single rows."
                )
            _check_size(adata, atlas, key, len(labels.categories))
            values = np.where(
                labels.codes[:, None] < 0,
                np.float32(np.nan),
                labels.codes[:, None] == np.arange(len(labels.categories)),
            )
    elif key in source.obsm:
        _check_size(adata, atlas, key, math.prod(source.obsm[key].shape[1:]))
        values = np.asarray(
            to_dense(source.obsm[key]) if hasattr(source.obsm[key], "nnz") else source.obsm[key], float
        )
        values = values.reshape(source.n_obs, -1)
    else:
        raise KeyError(
            f"{key!r} is in neither {what}.obs nor {what}.obsm. To carry it the other way, change `to`."
        )
    if to == "sites":
        values = np.where(stored.empty[:, None], np.nan, values)
    if not np.isfinite(values).any():
        raise ValueError(f"{what} has no value of {key!r} to carry: all are missing.")
    means = _means(stored.plan, values, to)
    if to == "cells":
        means[stored.empty] = np.nan
    name = slug(key)
    if labels is None:
        write_transfer(target, atlas_key, name, means[:, 0] if key in source.obs else means)
    else:
        means = means.clip(0, None)
        means /= means.sum(axis=1, keepdims=True)
        codes = np.where(np.isnan(means[:, 0]), -1, means.argmax(axis=1))
        write_transfer(target, atlas_key, name, pd.Categorical.from_codes(codes, dtype=labels.dtype), means)


def _check_size(adata: Data, atlas: Data, key: str, n_values: int) -> None:
    what = f"The {n_values:,} values of {key!r} for each cell and site"
    check_fits(16 * n_values * (adata.n_obs + atlas.n_obs), what, "Merge labels, or carry fewer columns.")


def _means(plan: Plan, values: np.ndarray, to: str) -> np.ndarray:
    """Weighted means over the rows that have values, which are renormalised among themselves."""
    is_known = np.isfinite(values)
    result = np.full((plan.shape[to == "sites"], values.shape[1]), np.nan)
    patterns, pattern_of = np.unique(np.packbits(is_known, axis=0), axis=1, return_inverse=True)
    for columns in (pattern_of.ravel() == each for each in range(patterns.shape[1])):
        rows = np.flatnonzero(is_known[:, columns.argmax()])
        if to == "cells":
            rows = rows[np.isfinite(plan.potential[rows])]
        if not len(rows):
            continue
        known = values[np.ix_(rows, columns)]
        center = known.mean(axis=0)  # float32 then keeps the digits that differ
        centred = (known - center).astype(np.float32)
        if to == "cells":
            result[:, columns] = (
                Plan(plan.cell_factors, plan.site_factors[rows], plan.potential[rows]).cell_means(centred)
                + center
            )
        else:
            result[:, columns] = plan.select(rows).means_at_sites(centred)[0] + center
    return result

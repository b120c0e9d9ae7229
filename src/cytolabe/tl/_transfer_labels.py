"""Carry annotations between cells and sites."""

import math
from typing import Literal

import numpy as np
from scipy import sparse

from .._data.columns import obs_column, obs_columns
from .._data.labels import as_labels
from .._data.modalities import Data
from .._runtime.memory import check_fits
from .._runtime.options import check_choice
from .._spatial.types.carry import carry
from .._store.annotation import annotate
from .._store.labels import label_slots, number_slots, write_to_sites
from .._store.map import read_map
from .._store.record import add_slots, check_writable

_MOST_LABELS = 5000


def transfer_labels(
    adata: Data,
    atlas: Data,
    key: str,
    *,
    to: Literal["cells", "sites"] = "cells",
    atlas_key: str = "atlas",
    fused_key: str | None = None,
) -> None:
    """Carry labels, numbers or an array from the sites to the cells, or from the cells to the sites.

    Each is averaged with the plan's weights. Missing values take no part.

    Parameters
    ----------
    adata, atlas
        Mapped cells, and their atlas.
    key
        A column of the source's `obs`, or else a key of its `obsm`. Whole numbers that look like
        cluster IDs are labels; other numbers are averaged.
    to
        `"cells"` reads `atlas` and writes to `adata`; `"sites"` does the reverse.
    atlas_key
        The `key_added` of the mapping.
    fused_key
        The `key_added` of a fusion. Labels then come from `atlas` as a fused reference, and no map is needed:
        run `fuse_modalities(adata, reference=atlas)` first. The names below then start with `fused`, and
        `obs["fused_novelty"]` says how unlike the reference each cell is.

    Returns
    -------
    Writes, to the receiving object:

    `obs["atlas_label_<key>"]`
        The likeliest label, or the mean number; for an array, this is in `obsm`.
    `obsm["atlas_probabilities_<key>"]`
        For labels, probabilities that sum to 1, which `get.probabilities` names.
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
    if fused_key is not None:
        if to != "cells":
            raise ValueError("With `fused_key`, labels go from the reference to the query. Leave out `to`.")
        annotate(adata, atlas, key, fused_key)
        return
    stored = read_map(adata, atlas_key)
    stored.coordinates(atlas)
    source = atlas if to == "cells" else adata
    what = "atlas" if to == "cells" else "adata"
    check_writable(adata if to == "cells" else atlas, copy=False)
    labels = None
    if key in obs_columns(source):
        column = obs_column(source, key, "key")
        labels = as_labels(column, key)
        if labels is None:
            values = column.to_numpy(float, na_value=np.nan)[:, None]
        else:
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
        array = source.obsm[key]
        values = np.asarray(array.toarray() if sparse.issparse(array) else array, float).reshape(
            source.n_obs, -1
        )
    else:
        raise KeyError(
            f"{key!r} is in neither {what}.obs nor {what}.obsm. To carry it the other way, change `to`."
        )
    closed = ~np.isfinite(stored.plan.potential)
    values = np.where((closed if to == "cells" else stored.empty)[:, None], np.nan, values)
    if not np.isfinite(values).any():
        raise ValueError(f"{what} has no value of {key!r} to carry: all are missing.")
    means = carry(stored.plan, values, to)
    means[stored.empty if to == "cells" else closed] = np.nan
    if labels is None:
        slots = number_slots(atlas_key, key, means[:, 0] if key in obs_columns(source) else means)
    else:
        means = means.clip(0, None)
        slots = label_slots(atlas_key, key, means / means.sum(axis=1, keepdims=True), labels.dtype)
    if to == "cells":
        add_slots(adata, atlas_key, slots)
    else:
        write_to_sites(atlas, atlas_key, stored.record["fit_id"], slots)


def _check_size(adata: Data, atlas: Data, key: str, n_values: int) -> None:
    what = f"The {n_values:,} values of {key!r} for each cell and site"
    check_fits(16 * n_values * (adata.n_obs + atlas.n_obs), what, "Merge labels, or carry fewer columns.")

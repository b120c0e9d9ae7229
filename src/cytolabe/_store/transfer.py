"""Carry labels, numbers or an array across a stored map."""

import math
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.cell_types import counts_of_a_map, flag_few_cells
from .._data.columns import obs_column, obs_columns
from .._data.labels import as_labels
from .._data.modalities import Data
from .._runtime.memory import check_fits
from .._runtime.messages import logger
from .._runtime.threads import all_cores
from .._spatial.types.carry import carry
from .._spatial.types.cells import Labelled
from .._spatial.types.slides import label_counts, label_points
from .labels import label_colors, label_slots, number_slots
from .map import StoredMap
from .record import Slots

_MOST_LABELS = 5000
_MOST_TYPES = 500  # more labels than this name single cells or clones, which have no profile to fit


def transfer(
    stored: StoredMap, atlas: Data, key: str, to: Literal["cells", "sites"], rng: np.random.Generator
) -> Slots:
    """The slots that the receiving side gets."""
    source = atlas if to == "cells" else stored.data
    what = "atlas" if to == "cells" else "adata"
    if key not in obs_columns(source):
        if key not in source.obsm:
            raise KeyError(
                f"{key!r} is in neither {what}.obs nor {what}.obsm. To carry it the other way, change `to`."
            )
        array = source.obsm[key]
        _check_size(stored, key, math.prod(array.shape[1:]))
        values = np.asarray(array.toarray() if sparse.issparse(array) else array, float)
        return number_slots(stored.key, key, _means(stored, key, values.reshape(source.n_obs, -1), to))

    column = obs_column(source, key, "key")
    labels = as_labels(column, key)
    if labels is None:
        values = column.to_numpy(float, na_value=np.nan)
        return number_slots(stored.key, key, _means(stored, key, values[:, None], to)[:, 0])

    n_labels = len(labels.categories)
    if n_labels > _MOST_LABELS:
        raise ValueError(f"obs[{key!r}] has over {_MOST_LABELS:,} labels. Use `get.plan` for single rows.")
    _check_size(stored, key, n_labels)
    # A reconstruction's cells are its tissue, so their make-up is the right one.
    has_model = stored.record["kind"] == "map" and stored.fitted_format > 1 and n_labels <= _MOST_TYPES
    if to == "sites" and has_model:
        with all_cores():
            found = _site_types(stored, atlas, key, labels, rng)
    else:
        codes = labels.codes[:, None]
        one_hot = np.where(codes < 0, np.float32(np.nan), codes == np.arange(n_labels))
        found = Labelled(_means(stored, key, one_hot, to).clip(0, None), np.ones(1))
    probabilities = found.probabilities / found.probabilities.sum(axis=1, keepdims=True)
    colors = label_colors(source, key, labels.categories)
    return label_slots(stored.key, key, probabilities, labels.dtype, known=found.known, colors=colors)


def _means(stored: StoredMap, key: str, values: np.ndarray, to: Literal["cells", "sites"]) -> np.ndarray:
    """The plan's means. Empty cells and closed sites neither give nor receive."""
    closed = ~np.isfinite(stored.plan.potential)
    values = np.where((closed if to == "cells" else stored.empty)[:, None], np.nan, values)
    if not np.isfinite(values).any():
        raise _all_missing(key, to)
    means = carry(stored.plan, values, to)
    means[stored.empty if to == "cells" else closed] = np.nan
    return means


def _site_types(
    stored: StoredMap, atlas: Data, key: str, labels: pd.Categorical, rng: np.random.Generator
) -> Labelled:
    """From the counts where both sides have them, and otherwise from the points that the map compared."""
    cells = np.flatnonzero((labels.codes >= 0) & ~stored.empty)
    if not len(cells):
        raise _all_missing(key, "sites")
    if shared := counts_of_a_map(stored.data, atlas, labels, stored.record):
        names = shared.names
        n_cells = shared.n_cells
        reference, counts, sites = shared.for_model(rng)
        found = label_counts(reference, counts, stored.sites.slides[sites], rng)
    else:
        present = labels[cells].remove_unused_categories()
        names = present.categories
        types = present.codes.astype(int)
        n_cells = np.bincount(types)
        sites = np.flatnonzero(np.isfinite(stored.plan.potential))
        site_points = stored.plain_plan.site_points(stored.record["temperature"])[sites]
        found = label_points(stored.plain_plan.cell_factors[cells], types, site_points, rng)
    flag_few_cells(names, n_cells)
    if n_unknown := np.count_nonzero(found.known < 0.5):
        logger.info(
            "%d sites fit none of the types in obs[%r], and are left without a label.", n_unknown, key
        )

    probabilities = np.full((atlas.n_obs, len(labels.categories)), np.nan)
    probabilities[sites] = 0
    probabilities[np.ix_(sites, labels.categories.get_indexer(names))] = found.probabilities
    known = np.ones(atlas.n_obs)
    known[sites] = found.known
    return Labelled(probabilities, known)


def _all_missing(key: str, to: str) -> ValueError:
    what = "atlas" if to == "cells" else "adata"
    return ValueError(f"{what} has no value of {key!r} to carry: all are missing.")


def _check_size(stored: StoredMap, key: str, n_values: int) -> None:
    what = f"The {n_values:,} values of {key!r} for each cell and site"
    check_fits(16 * n_values * sum(stored.plan.shape), what, "Merge labels, or carry fewer columns.")

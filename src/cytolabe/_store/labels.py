"""The slots of labels and numbers that were carried from one object to another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._data.lazy import load_annotations
from .._data.modalities import Data
from .._runtime.messages import logger
from .record import Slots, add_slots, check_key, owned_slots, slug, write_record


def label_slots(
    prefix: str,
    key: str,
    probabilities: np.ndarray,
    dtype: pd.CategoricalDtype,
    *,
    known: np.ndarray | float = 1.0,
    colors: np.ndarray | None = None,
) -> dict[str, dict[str, Any]]:
    """The slots of rows x labels `probabilities`, in which a row of NaN has no label.

    `known` is each row's probability of having any of these labels. Below a half, it is left without one.
    """
    name = slug(key)
    largest = probabilities.max(axis=1)
    codes = np.where(np.isnan(largest) | (known < 0.5), -1, probabilities.argmax(axis=1))
    # Subsetting drops unused categories, and a DataFrame in `obsm` cannot be saved with "/" in a column.
    names = np.asarray(dtype.categories)
    uns = {
        f"{prefix}_categories_{name}": names
        if names.dtype.kind in "biuf"
        else names.astype(str).astype(object)
    }
    if colors is not None:
        uns[f"{prefix}_label_{name}_colors"] = colors
    obs = {
        f"{prefix}_label_{name}": pd.Categorical.from_codes(codes, dtype=dtype),
        f"{prefix}_confidence_{name}": largest * known,
    }
    return {"obs": obs, "obsm": {f"{prefix}_probabilities_{name}": probabilities}, "uns": uns}


def label_colors(source: Data, key: str, labels: pd.Index) -> np.ndarray | None:
    """The colours that scanpy keeps for these labels of `source.obs[key]`, if it does."""
    for data in (source, *getattr(source, "mod", {}).values()):
        colors = data.uns.get(f"{key}_colors")
        categories = getattr(getattr(data.obs.get(key), "cat", None), "categories", None)
        if colors is not None and categories is not None and len(colors) == len(categories):
            positions = categories.get_indexer(labels)
            return np.array(colors, object)[positions] if (positions >= 0).all() else None
    return None


def number_slots(prefix: str, key: str, values: np.ndarray) -> Slots:
    """The slot of one number for each row, or of an array."""
    return {"obs" if values.ndim == 1 else "obsm": {f"{prefix}_label_{slug(key)}": values}}


def write_to_sites(atlas: Data, atlas_key: str, fit_id: str, slots: Slots) -> None:
    """Store on the atlas what the map `fit_id` carried there, and remove what an earlier map did."""
    key = f"{atlas_key}_sites"
    check_key(key, atlas)
    if key in atlas.uns and atlas.uns[key]["fit_id"] == fit_id:
        add_slots(atlas, key, slots)
        return
    if owned_slots(atlas, key):
        logger.info("The atlas's labels from an earlier map under %r are removed.", atlas_key)
    write_record(atlas, key, {}, slots, kind="labels", fit_id=fit_id)


def read_probabilities(data: Data, key: str, prefixes: Sequence[str]) -> pd.DataFrame:
    """The probabilities of the labels `key`, under the one of `prefixes` that has any."""
    load_annotations(data)
    name = slug(key)
    found = [prefix for prefix in prefixes if f"{prefix}_probabilities_{name}" in data.obsm]
    if not found:
        stored = [slot for slot in data.obsm if "_probabilities_" in slot]
        raise KeyError(
            f"No labels {key!r} were transferred to this object, which has the probabilities {stored}. Run "
            "`cytolabe.tl.transfer_labels` first, or pass its `atlas_key` or `fused_key`."
        )
    if len(found) > 1:
        raise ValueError(
            f"The labels {key!r} are stored under each of {found}. Choose with `atlas_key` or `fused_key`."
        )
    values = np.array(data.obsm[f"{found[0]}_probabilities_{name}"])
    names = data.uns.get(f"{found[0]}_categories_{name}")
    if names is None:
        names = _names_from_labels(values, data.obs.get(f"{found[0]}_label_{name}"), key)
    return pd.DataFrame(values, index=data.obs_names, columns=pd.Index(list(names)))


def _names_from_labels(probabilities: np.ndarray, labels: pd.Series | None, key: str) -> pd.Index:
    """Name the columns by the rows' labels: format 1 stored no names, and concatenation drops them."""
    n_columns = probabilities.shape[1]
    if labels is not None:
        categorical = pd.Categorical(labels)
        has_label = categorical.codes >= 0
        pairs = np.column_stack([probabilities[has_label].argmax(axis=1), categorical.codes[has_label]])
        columns, codes = np.unique(pairs, axis=0).T
        if len(categorical.categories) == n_columns:
            if np.array_equal(columns, codes):
                return categorical.categories
            if np.array_equal(columns, np.arange(n_columns)) and len(set(codes)) == n_columns:
                return categorical.categories[codes]
    raise ValueError(
        f"The {n_columns} columns of probabilities for {key!r} cannot be named: their names were not stored, "
        "and the labels that are left do not tell them all. Run `cytolabe.tl.transfer_labels` again."
    )

"""Tell a column of labels from a column of quantities."""

import re

import numpy as np
import pandas as pd

from .._runtime.messages import logger

# Whole numbers alone cannot tell cluster 7 from 7 cells, so the words of a column's name come first.
_QUANTITY_WORDS = re.compile(r"counts?|totals?|sum|umis?|reads|depth|area|volume|size|age|detected")
_LABEL_WORDS = re.compile(
    r"(sub)?(clusters?|class|types?)|leiden|louvain|kmeans|labels?|ids?|domain|niche|region"
)
_ALWAYS_FEW = 10  # distinct values; a large object may have up to twice the root of its size
_MOST_SINGLE_SHARE = 0.1  # of the distinct values, that occur only once


def as_labels(column: pd.Series, key: str) -> pd.Categorical | None:
    """The column's labels, without unused ones; `None` if it holds a quantity."""
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        values = column.dropna().to_numpy(float)
        if not (np.isfinite(values).all() and np.array_equal(values, values.round())):
            return None
        are_ids = _are_ids(values, key)
        logger.info(
            "The whole numbers in obs[%r] are taken for %s.", key, "labels" if are_ids else "a quantity"
        )
        if not are_ids:
            return None
        ids = np.unique(column.dropna().to_numpy(np.int64))
        return pd.Categorical.from_codes(pd.Index(ids).get_indexer(column), ids)
    return pd.Categorical(column).remove_unused_categories()


def _are_ids(values: np.ndarray, key: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", key)]
    if words[:1] in (["n"], ["num"], ["number"]):
        return False
    for word in reversed(words):  # the last word says what the column is: a cluster's size, a size's class
        if _LABEL_WORDS.fullmatch(word) or _QUANTITY_WORDS.fullmatch(word):
            return bool(_LABEL_WORDS.fullmatch(word))
    # Clusters are few and each is repeated, while a quantity's tails hold values that occur once.
    _, repeats = np.unique(values, return_counts=True)
    are_few = len(repeats) <= max(_ALWAYS_FEW, 2 * len(values) ** 0.5)
    n_single = np.count_nonzero(repeats == 1)
    return bool(are_few and n_single <= max(1, _MOST_SINGLE_SHARE * len(repeats)))

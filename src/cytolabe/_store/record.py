"""What every stored result has: a record in `uns` with a format version, and a fit id on each cell."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.lazy import load_annotations

FORMAT_VERSION = 1


def digest(*arrays: np.ndarray) -> str:
    """A short id of numeric arrays' contents, the same in every process."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:16]


def slug(name: str) -> str:
    """A user's name as it appears in slot names, which h5ad, zarr and SpatialData all accept."""
    return re.sub(r"[^\w.-]", "_", name)


def check_key(key: str) -> None:
    """Refuse a `key_added` that h5ad, zarr or SpatialData could not store."""
    if not isinstance(key, str) or not key.replace("_", "").replace("-", "").replace(".", "").isalnum():
        raise ValueError(f"key_added={key!r} cannot be saved. Use only letters, digits, '_', '-' and '.'.")


@contextmanager
def all_or_nothing(data: Any) -> Iterator[None]:
    """Undo what was written to `obs`, `obsm` and `uns` if an error or an interrupt cuts the writing short."""
    obs, obsm, uns = data.obs.copy(deep=False), dict(data.obsm), data.uns.copy()
    try:
        yield
    except BaseException:
        data.obs, data.obsm, data.uns = obs, obsm, uns
        raise


def write_record(data: Any, key: str, record: Mapping[str, Any], *, fit_id: str) -> None:
    """Store `record` in `data.uns[key]` and mark every cell as belonging to this fit."""
    data.obs[f"{key}_fit_id"] = pd.Categorical.from_codes(np.zeros(data.n_obs, np.int8), [fit_id])
    data.uns[key] = {**record, "format_version": FORMAT_VERSION, "fit_id": fit_id}


def read_record(data: Any, key: str, *, made_by: str) -> Mapping[str, Any]:
    """Return `data.uns[key]`, once it is known to describe every cell of `data`."""
    load_annotations(data)
    record = data.uns.get(key)
    fit_ids = data.obs.get(f"{key}_fit_id")
    if fit_ids is not None and fit_ids.nunique(dropna=False) > 1:
        raise ValueError(
            f"These cells come from different fits (see obs['{key}_fit_id']), as after concatenation. "
            f"Run `cytolabe.tl.{made_by}` on the combined cells."
        )
    if not isinstance(record, Mapping) or "format_version" not in record:
        raise KeyError(
            f"No result in uns[{key!r}]. Run `cytolabe.tl.{made_by}` first, "
            "or pass the key that was given to it as `key_added`."
        )
    if record["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"uns[{key!r}] has format version {record['format_version']}, and this cytolabe reads up to "
            f"{FORMAT_VERSION}. Upgrade cytolabe."
        )
    if fit_ids is None or (fit_ids != record["fit_id"]).any():
        raise ValueError(
            f"uns[{key!r}] does not describe these cells: obs['{key}_fit_id'] is missing or names another "
            f"fit. Run `cytolabe.tl.{made_by}` again."
        )
    return record


def check_writable(data: Any, *, copy: bool) -> None:
    """The write comes last, so say now that it would fail."""
    if data.isbacked and not isinstance(data, AnnData) and (copy or data.is_view):
        raise ValueError(
            "A backed MuData cannot be copied, nor a view of it written to. Pass the whole object without "
            "`copy`, or read it without `backed`."
        )
    if data.isbacked and data.is_view and not copy:
        raise ValueError(
            "A view of a backed AnnData cannot be written to. Pass `copy=True` to get these cells in memory, "
            "or open the file with `anndata.experimental.read_lazy`."
        )


def copy_of(data: Any) -> Any:
    """An independent object in memory."""
    return data.to_memory(copy=True) if isinstance(data, AnnData) and data.isbacked else data.copy()

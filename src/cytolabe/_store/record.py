"""A stored result: a record in `uns` that names its kind and owns its slots, and a fit id on each cell."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.lazy import load_annotations
from .format_1 import kind_and_slots

FORMAT_VERSION = 2

Kind: TypeAlias = Literal["map", "reconstruction", "fusion", "labels"]
# Values by name, for each place: "obs", "obsm", "uns", "var", or the `var_of` a modality.
Slots: TypeAlias = Mapping[str, Mapping[str, Any]]

_MADE_BY = {
    "map": "map_to_atlas",
    "reconstruction": "reconstruct_tissue",
    "fusion": "fuse_modalities",
    "labels": "transfer_labels",
}


def write_record(
    data: Any, key: str, record: Mapping[str, Any], slots: Slots, *, kind: Kind, fit_id: str
) -> None:
    """Store a result under `key`, in place of any earlier one and of all that was derived from that."""
    fit_ids = pd.Categorical.from_codes(np.zeros(data.n_obs, np.int8), [fit_id])
    slots = {**slots, "obs": {f"{key}_fit_id": fit_ids, **slots.get("obs", {})}}
    header = {"format_version": FORMAT_VERSION, "kind": kind, "fit_id": fit_id}
    outdated = owned_slots(data, key)
    with _all_or_nothing(data):
        _write(data, slots)
        for place, names in outdated.items():
            table = _tables(data).get(place, {})
            for name in set(names).intersection(table.keys()).difference(slots.get(place, ())):
                del table[name]
        data.uns[key] = {**record, **header, "slots": _listed({}, slots)}


def add_slots(data: Any, key: str, slots: Slots) -> None:
    """Store what a later call derived from the result under `key`, so that it goes when that is replaced."""
    record = _record(data, key)
    with _all_or_nothing(data):
        _write(data, slots)
        data.uns[key] = {**record, "slots": _listed(record["slots"], slots)}


def read_record(data: Any, key: str, *kinds: Kind) -> Mapping[str, Any]:
    """The record under `key`, once it is known to be of one of `kinds` and to describe every cell."""
    load_annotations(data)
    record = _record(data, key)
    made_by = f"`cytolabe.tl.{_MADE_BY[kinds[0]]}`"
    fit_ids = data.obs.get(f"{key}_fit_id")
    if fit_ids is not None and fit_ids.nunique(dropna=False) > 1:
        raise ValueError(
            f"These cells come from different fits (see obs['{key}_fit_id']), as after concatenation. "
            f"Run {made_by} on the combined cells."
        )
    if not record:
        raise KeyError(
            f"No result in uns[{key!r}]. Run {made_by} first, "
            "or pass the key that was given to it as `key_added`."
        )
    if record["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"uns[{key!r}] has format version {record['format_version']}, and this cytolabe reads up to "
            f"{FORMAT_VERSION}. Upgrade cytolabe."
        )
    if record["kind"] not in kinds:
        raise KeyError(f"uns[{key!r}] is not a result of {made_by}, but a {record['kind']}.")
    if fit_ids is None or (fit_ids != record["fit_id"]).any():
        raise ValueError(
            f"uns[{key!r}] does not describe these cells: obs['{key}_fit_id'] is missing or names another "
            f"fit. Run {made_by} again."
        )
    return record


def owned_slots(data: Any, key: str) -> dict[str, list[str]]:
    """The names that the record under `key` owns, by place; none if there is no record."""
    return {place: list(names) for place, names in _record(data, key).get("slots", {}).items()}


def var_of(data: Any, modality: str) -> str:
    """The place of a modality's `var`; for an AnnData, of its own."""
    return "var" if isinstance(data, AnnData) else f"var.{slug(modality)}"


def check_key(key: str, data: Any = None) -> None:
    """Refuse a `key_added` that could not be saved, or under which `data` keeps something of the user's."""
    if not isinstance(key, str) or not re.fullmatch(r"[\w.-]*[^\W_][\w.-]*", key):
        raise ValueError(f"key_added={key!r} cannot be saved. Use only letters, digits, '_', '-' and '.'.")
    if data is not None and key in data.uns and not _record(data, key):
        raise ValueError(
            f"uns[{key!r}] holds something that cytolabe did not write. Remove it, or pass another "
            "`key_added`."
        )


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


def digest(*arrays: np.ndarray) -> str:
    """A short id of numeric arrays' contents, the same in every process."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:16]


def slug(name: str) -> str:
    """A user's name as it appears in slot names, which h5ad, zarr and SpatialData all accept."""
    return re.sub(r"[^\w.-]", "_", name)


def _record(data: Any, key: str) -> Mapping[str, Any]:
    """The record under `key` with its kind and slots, whatever its format; empty if there is none."""
    record = data.uns.get(key)
    if not isinstance(record, Mapping) or not {"format_version", "fit_id"} <= record.keys():
        return {}
    if record["format_version"] == 1 and "kind" not in record:
        return {**record, **kind_and_slots(record, key, _tables(data))}
    return record


def _tables(data: Any) -> dict[str, Any]:
    """Every place that a record may own slots in."""
    modalities = getattr(data, "mod", {"": data})
    variables = {var_of(data, name): adata.var for name, adata in modalities.items()}
    return {"obs": data.obs, "obsm": data.obsm, "uns": data.uns, **variables}


def _write(data: Any, slots: Slots) -> None:
    for place, values in slots.items():
        for name, value in values.items():
            _tables(data)[place][name] = value  # looked up anew, as the first write turns a view into a copy


def _listed(earlier: Mapping[str, Any], slots: Slots) -> dict[str, np.ndarray]:
    names = {
        place: dict.fromkeys([*earlier.get(place, ()), *slots.get(place, ())]) for place in {*earlier, *slots}
    }
    return {place: np.array(list(names[place]), object) for place in sorted(names) if names[place]}


@contextmanager
def _all_or_nothing(data: Any) -> Iterator[None]:
    """Undo what was written if an error or an interrupt cuts the writing short."""
    obs = data.obs.copy(deep=False)
    obsm = dict(data.obsm)
    uns = data.uns.copy()
    variables = [(adata, adata.var.copy(deep=False)) for adata in getattr(data, "mod", {"": data}).values()]
    try:
        yield
    except BaseException:
        data.obs = obs
        data.obsm = obsm
        data.uns = uns
        for adata, var in variables:
            adata.var = var
        raise

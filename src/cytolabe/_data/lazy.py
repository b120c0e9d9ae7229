"""Objects from `anndata.experimental.read_lazy`, whose annotations are on disk as well as their matrices."""

from collections.abc import Mapping
from typing import Any

from anndata.experimental.backed import Dataset2D

from .._runtime.tasks import is_dask


def load_annotations(data: Any) -> None:
    """Read `uns` and the tables into memory, with the same values; the matrices stay on disk."""
    for each in getattr(data, "mod", {}).values():
        load_annotations(each)
    if on_disk := [name for name in ("obs", "var") if isinstance(getattr(data, name, None), Dataset2D)]:
        for name in (*on_disk, "uns"):
            setattr(data, name, _loaded(getattr(data, name)))
        data.obsm.update(
            {key: table.to_memory() for key, table in data.obsm.items() if isinstance(table, Dataset2D)}
        )


def _loaded(value: Any) -> Any:
    if isinstance(value, Dataset2D):
        return value.to_memory()
    if isinstance(value, Mapping):
        return {key: _loaded(each) for key, each in value.items()}
    return value.compute() if is_dask(value) else value

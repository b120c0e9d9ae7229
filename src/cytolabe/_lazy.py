"""Objects from `anndata.experimental.read_lazy`, whose annotations are on disk as well as their matrices."""

from typing import Any

import pandas as pd

from ._tasks import compute


def load_annotations(data: Any) -> None:
    """Read `obs`, `var` and `uns` into memory, with the same values; the matrices stay on disk."""
    for each in getattr(data, "mod", {}).values():
        load_annotations(each)
    on_disk = [name for name in ("obs", "var") if not isinstance(getattr(data, name), pd.DataFrame)]
    for name in on_disk:
        setattr(data, name, getattr(data, name).to_memory())
    if on_disk:
        (data.uns,) = compute([dict(data.uns)])

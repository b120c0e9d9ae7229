"""Write an AnnData to a zarr store, a few columns at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from anndata import AnnData
from anndata.io import write_elem

from .._runtime.files import drafted

# A chunk is 4 MiB, and one gene is read without touching most of the others.
_CHUNK_COLUMNS = 128
_CHUNK_ROWS = 8192


def whole_chunks(n_columns: int, most: int) -> list[slice]:
    """Runs of at most `most` columns that split no chunk, if one fits."""
    width = most // _CHUNK_COLUMNS * _CHUNK_COLUMNS or most
    return [slice(start, start + width) for start in range(0, n_columns, width)]


@contextmanager
def streamed(adata: AnnData, store: str | PathLike, layers: Sequence[str]) -> Iterator[dict[str | None, Any]]:
    """Lend arrays on disk to fill, by layer and under `None` for `X`; then save the rest and attach them.

    The store appears only once it is whole.
    """
    import dask.array

    path = Path(store).expanduser().absolute()
    if path.exists():
        raise FileExistsError(f"{path} exists already. Remove it, or choose another `store`.")
    names = {None: "X"} | {layer: f"layers/{layer}" for layer in layers}
    with drafted(path) as draft:
        root = zarr.open_group(draft, mode="w", zarr_format=2)  # which every version of anndata reads
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(root, "layers", {})
        yield {
            layer: root.create_array(
                name,
                shape=adata.shape,
                dtype=np.float32,
                chunks=(min(adata.n_obs, _CHUNK_ROWS), min(adata.n_vars, _CHUNK_COLUMNS)),
                attributes={"encoding-type": "array", "encoding-version": "0.2.0"},
            )
            for layer, name in names.items()
        }
        adata.strings_to_categoricals()
        for name, value in {
            "obs": adata.obs,
            "var": adata.var,
            "obsm": dict(adata.obsm),
            "uns": dict(adata.uns),
        }.items():
            write_elem(root, name, value)
        zarr.consolidate_metadata(draft)
    arrays = {layer: dask.array.from_zarr(str(path), name) for layer, name in names.items()}
    adata.X = arrays.pop(None)
    adata.layers.update(arrays)

"""Fusion of cells on disk: its time and peak memory, and what learning on a sample costs in accuracy."""

from pathlib import Path

import anndata as ad
import h5py
import mudata as md
import numpy as np
import pandas as pd
import zarr
from scipy import sparse

WIDTHS = {"rna": 2000, "protein": 200}
BLOCK = 20_000


def simulate_block(rng: np.random.Generator) -> dict[str, sparse.csr_matrix]:
    """Cells with 40 programs that both assays see; about 400 genes and 150 proteins are detected in each."""
    programs, block = rng.standard_normal((BLOCK, 40), np.float32), {}
    for (name, width), level in zip(WIDTHS.items(), (-2.2, 0.7), strict=True):
        logs = programs @ rng.normal(0, 0.1, (40, width)) + rng.normal(level, 1.2, width)
        block[name] = sparse.csr_matrix(
            rng.poisson(np.exp(logs + rng.normal(0, 0.3, (BLOCK, 1)))), dtype="f4"
        )
    return block


def append_cells(group: h5py.Group | zarr.Group, block: sparse.csr_matrix, n_cells: int) -> None:
    """Write `X` as repeats of a block. One more molecule here and there makes every cell differ."""
    rng = np.random.default_rng(0)
    for start in range(0, n_cells, BLOCK):
        part = block[: n_cells - start].copy()
        part.data += rng.integers(8, size=part.nnz, dtype=np.uint8) == 0
        if start:
            ad.io.sparse_dataset(group["X"]).append(part)
        else:
            ad.io.write_elem(group, "X", part, dataset_kwargs={"indptr_dtype": np.int64})


def write_files(folder: Path, n_cells: int) -> None:
    """The same cells as a MuData in `cells.h5mu`, and as one AnnData of two feature types in `cells.zarr`."""
    block = simulate_block(np.random.default_rng(0))
    obs = pd.DataFrame(index=[f"cell{row}" for row in range(n_cells)])
    var = {name: pd.DataFrame(index=[f"{name}{i}" for i in range(width)]) for name, width in WIDTHS.items()}
    md.MuData({name: ad.AnnData(obs=obs, var=var[name]) for name in WIDTHS}).write_h5mu(folder / "cells.h5mu")
    with h5py.File(folder / "cells.h5mu", "a") as file:
        for name in WIDTHS:
            append_cells(file["mod"][name], block[name], n_cells)

    types = np.repeat(["Gene Expression", "Antibody Capture"], list(WIDTHS.values()))
    ad.AnnData(obs=obs, var=pd.concat(var.values()).assign(feature_types=types)).write_zarr(
        folder / "cells.zarr"
    )
    store = zarr.open_group(folder / "cells.zarr", use_consolidated=False)
    append_cells(store, sparse.hstack(list(block.values()), format="csr"), n_cells)
    zarr.consolidate_metadata(folder / "cells.zarr")

"""Fusion of cells on disk: its time and peak memory, and what learning on a sample costs in accuracy."""

import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import anndata as ad
import h5py
import mudata as md
import numpy as np
import pandas as pd
import zarr
from scipy import sparse

import cytolabe as cyl
from cytolabe._fusion.learned.sensor import constants

from ..fusion.data import fused, load, split_in_halves
from ..fusion.neighbours import nearest, neighbour_purity
from ..measure import command_line, peak_memory, show, timed

WIDTHS = {"rna": 2000, "protein": 200}
BLOCK = 20_000


def simulate_block(rng: np.random.Generator) -> dict[str, sparse.csr_matrix]:
    """Cells with 40 programs that both assays see; about 400 genes and 150 proteins are detected in each."""
    programs = rng.standard_normal((BLOCK, 40), np.float32)
    block = {}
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


def from_disk(_: Path, n_cells: int = 1_000_000) -> None:
    """The default call. Peak memory includes opening the file, and the result."""
    readers = {
        "backed h5mu": lambda folder: md.read_h5mu(folder / "cells.h5mu", backed=True),
        "read_lazy zarr": lambda folder: ad.experimental.read_lazy(folder / "cells.zarr"),
    }

    def open_and_fuse(read, folder: Path) -> tuple[float, int]:
        data = read(folder)
        return timed(partial(cyl.tl.fuse_modalities, data))[0], data.obsm["X_fused"].shape[1]

    cyl.tl.fuse_modalities(cyl.datasets.simulated_embryo(n_proteins=10)[0])  # compiles
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), n_cells)
        for name, read in readers.items():
            _, peak, (seconds, n_axes) = peak_memory(partial(open_and_fuse, read, Path(folder)))
            rows.append({"input": name, "state axes": n_axes, "seconds": seconds, "peak GiB": peak / 2**30})
    show(f"Fusion of {n_cells:,} cells x (2,000 genes + 200 proteins) from disk", rows)


def sample_sizes(folder: Path) -> None:
    """Coverage is that of 90% regions, fitted on half of the counts, for the other half."""
    counts, labels = load(folder, "cite_liu", whole=True)
    half, other_half = split_in_halves(counts, 0)
    rows = []
    for size in (2500, constants.SAMPLE_CELLS, len(labels)):
        with mock.patch.object(constants, "SAMPLE_CELLS", size):
            seconds, result = timed(partial(fused, counts))
            fit = fused(half)
        coverage = (cyl.get.predictive_level(fit, fused(other_half, reference=fit)) < 0.9).mean()
        rows.append(
            {
                "cells learned from": size,
                "seconds": seconds,
                "neighbour purity": neighbour_purity(nearest(result.obsm["X_fused_scaled"]), labels),
                **{f"coverage, {name}": share for name, share in coverage.items()},
            }
        )
    show(f"Sensors learned on a sample of cite_liu's {len(labels):,} cells", rows)


PARTS = {"from-disk": from_disk, "subsample": sample_sizes}

if __name__ == "__main__":
    arguments = command_line(PARTS, __doc__).parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.data)

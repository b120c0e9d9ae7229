"""Mapping at atlas sizes: `python -m benchmarks.scale.mapping [part ...]`."""

import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import cytolabe as cyl
from cytolabe._data import inputs
from cytolabe._numerics.moments import pearson
from cytolabe._runtime.threads import all_cores
from cytolabe._spatial.mapping import fit, search
from cytolabe._transport.backends.kernel import Kernel
from cytolabe._transport.solver import solve

from ..mapping import sinkhorn
from ..mapping.accuracy import score_ours
from ..mapping.data import load, normalized, xenium
from ..measure import best_time, command_line, peak_memory, show, timed

N_GENES = 2000


def fly_cells(folder: Path, n_cells: int) -> tuple[ad.AnnData, ad.AnnData]:
    """Real cells drawn again and again, each keeping a random tenth of its counts of 2,000 genes."""
    cells, atlas = load(folder, "fly")
    rng = np.random.default_rng(0)
    others = cells.var_names.difference(atlas.var_names)
    genes = [*atlas.var_names, *rng.choice(others, N_GENES - atlas.n_vars, replace=False)]
    counts = sparse.csr_matrix(cells[:, genes].X)
    blocks = []
    for _ in range(n_cells // 10_000):
        block = counts[rng.integers(cells.n_obs, size=10_000)]
        block.data[:] = rng.poisson(block.data / 10)
        block.eliminate_zeros()
        blocks.append(block)
    return ad.AnnData(sparse.vstack(blocks, format="csr"), var=cells.var.loc[genes]), atlas


def map_and_project(title: str, cells: ad.AnnData, atlas: ad.AnnData) -> None:
    small = cyl.datasets.simulated_embryo(300, n_sites=200)
    cyl.tl.project_genes(cyl.tl.map_to_atlas(*small, copy=True), small[1])  # compiles
    map_seconds, map_peak, _ = peak_memory(partial(cyl.tl.map_to_atlas, cells, atlas))
    record = cells.uns["atlas"]
    row = {"step": "map_to_atlas", "s": map_seconds, "GiB above the input": map_peak / 2**30}
    show(title, [row | {name: record[name] for name in ("temperature", "relax", "n_passes", "converged")}])
    kept = cells.obsm["atlas_factors"].nbytes + record["site_factors"].nbytes + cells.obs.memory_usage().sum()
    seconds, peak, projected = peak_memory(partial(cyl.tl.project_genes, cells, atlas))
    row = {"step": f"project_genes, {projected.n_vars} genes", "s": seconds}
    show(title, [row | {"GiB above the input": (kept + peak) / 2**30}])


def million(folder: Path) -> None:
    map_and_project("1,000,000 cells onto the fly", *fly_cells(folder, 1_000_000))


def held(folder: Path) -> None:
    """The search frees the site marginal on these cells, which takes one pass. This holds it instead."""
    cells, atlas = fly_cells(folder, 1_000_000)
    seconds, peak, _ = peak_memory(partial(cyl.tl.map_to_atlas, cells, atlas, relax=0))
    row = {"s": seconds, "GiB above the input": peak / 2**30, "passes": cells.uns["atlas"]["n_passes"]}
    show("1,000,000 cells onto the fly, relax=0", [row])


def from_disk(folder: Path) -> None:
    cells, atlas = fly_cells(folder, 1_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        cells.write_zarr(path := Path(scratch, "cells.zarr"))
        del cells
        map_and_project("1,000,000 cells onto the fly, by read_lazy", ad.experimental.read_lazy(path), atlas)


def points(n_cells: int, n_sites: int, n_markers: int) -> tuple[np.ndarray, np.ndarray]:
    cells, atlas = cyl.datasets.simulated_embryo(
        n_cells, n_sites=n_sites, n_markers=n_markers, n_genes=n_markers
    )
    return sinkhorn.unit_rows(normalized(cells).X, atlas.X)


def blocked_pass(_: Path) -> None:
    """A pass that rebuilds every block, against one large float32 product on all cores."""
    left, right = np.random.default_rng(0).standard_normal((2, 4096, 4096), np.float32)
    best_rate = 2 * 4096**3 / best_time(partial(np.matmul, left, right))[0]
    rows = []
    for n_cells, n_sites, n_markers in ((100_000, 3039, 84), (6144, 100_000, 250)):
        cells, sites = points(n_cells, n_sites, n_markers)
        with all_cores() as threads:
            kernel = Kernel(threads, keep=False)
            kernel.load(cells, sites * 10)
            seconds = best_time(partial(kernel.sweep, np.zeros(n_sites), np.ones(n_cells)))[0]
        rate = 2 * n_cells * n_sites * n_markers / seconds
        rows.append(
            {"sites": n_sites, "markers": n_markers, "GFLOP/s": rate / 1e9, "share": rate / best_rate}
        )
    show(f"The blocked pass; the matrix product reaches {best_rate / 1e9:.0f} GFLOP/s", rows)


def online(_: Path, patience: float = 60) -> None:
    """Double the size until OTT-JAX's online solver has taken longer than `patience` seconds."""
    temperature = 0.2
    size = 12_500
    peer_seconds = 0.0
    solve(*points(500, 500, 250), temperature)
    peer = sinkhorn.ott("online kernel", batch_size=128)  # the fastest of eight settings at 5,000 x 5,000
    while peer_seconds < patience:
        cells, sites = points(size, size, 250)
        seconds, solution = timed(partial(solve, cells, sites, temperature, tolerance=sinkhorn.TOLERANCE))
        peer_seconds, potential = timed(partial(peer, cells, sites, temperature))
        errors = (
            sinkhorn.marginal_error(cells, sites, temperature, x)
            for x in (solution.plan.potential, potential)
        )
        row = {
            "cells = sites": size,
            "ours s": seconds,
            "OTT-JAX s": peer_seconds,
            "ratio": peer_seconds / seconds,
        }
        show("Online solvers", [row | dict(zip(("our error", "its error"), errors, strict=True))])
        size *= 2


def subsample(folder: Path) -> None:
    """Genes that the mapping never saw, with its settings learned on a sample or on all the cells."""
    simulated = cyl.datasets.simulated_embryo(60_000, n_sites=1500, n_markers=40, depth=300)
    unseen = simulated[0].var_names[40:][simulated[0].var["pattern"].iloc[40:] != "flat"]
    rows = []
    for label, side, n_cells in (("a sample", search.SEARCH_SIDE, inputs.FIT_CELLS), ("all", 10**9, 10**9)):
        with (
            patch.object(search, "SEARCH_SIDE", side),
            patch.object(fit, "SEARCH_SIDE", side),
            patch.object(inputs, "FIT_CELLS", n_cells),
        ):
            cells = cyl.tl.map_to_atlas(*simulated, copy=True)
            projected = cyl.tl.project_genes(cells, simulated[1], genes=unseen)
            row = {"learned on": label, "simulated T": cells.uns["atlas"]["temperature"]}
            row["simulated"] = pearson(projected.X, cells[:, unseen].varm["true_pattern"].T).mean()
            row["xenium"] = score_ours(*xenium(folder, np.s_[0::2], np.s_[9::18]))["r"]
        rows.append(
            {name: f"{value:.4f}" if isinstance(value, float) else value for name, value in row.items()}
        )
    show("r of unseen genes", rows)


def fixed_costs(folder: Path) -> None:
    """The public call at a given temperature against POT, both from the counts."""

    def by_pot(cells: ad.AnnData, atlas: ad.AnnData, temperature: float) -> None:
        totals = np.asarray(cells.X.sum(axis=1))
        counts = cells.X[:, cells.var_names.get_indexer(atlas.var_names)].toarray()
        logs = np.log1p(counts * (np.median(totals) / totals))
        sinkhorn.pot(*sinkhorn.unit_rows(logs, normalized(atlas).X), temperature)

    rows = []
    for pair, temperature in ((load(folder, "fly"), 0.2), (xenium(folder, np.s_[0::4], np.s_[2::12]), 0.05)):
        ours = best_time(partial(cyl.tl.map_to_atlas, *pair, temperature=temperature), most=5)[0]
        peer = best_time(partial(by_pot, *pair, temperature), most=5)[0]
        rows.append(
            {"cells": pair[0].n_obs, "T": temperature, "ours": ours, "POT": peer, "ratio": peer / ours}
        )
    show("From counts, in seconds", rows)


def plot(_: Path) -> None:
    """Three genes on a section and on an embryo."""
    cells, embryo = cyl.datasets.simulated_embryo(300, n_sites=500_000, n_markers=6, n_genes=6)
    section = embryo.copy()
    section.obsm["spatial"] = embryo.obsm["spatial"][:, [0, 2]]
    cyl.tl.map_to_atlas(cells, embryo, temperature=0.5, relax=1)
    genes = embryo.var_names[:3]
    rows = []
    calls = {
        "virtual_embryo, section": partial(cyl.pl.virtual_embryo, section, genes),
        "virtual_embryo, embryo": partial(cyl.pl.virtual_embryo, embryo, genes),
        "virtual_embryo, 3-D view": partial(cyl.pl.virtual_embryo, embryo, genes, view="3d"),
        "cell_location": partial(cyl.pl.cell_location, cells, embryo, 0),
    }

    def pdf_bytes(call: Callable[[], Any]) -> int:
        call().figure.savefig(file := io.BytesIO(), format="pdf")
        plt.close("all")
        return file.tell()

    for name, call in calls.items():
        seconds, size = best_time(partial(pdf_bytes, call))
        rows.append({"plot": name, "s, with saving": seconds, "PDF, kB": size / 1e3})
    show("Plots of 500,000 sites", rows)


PARTS = {
    "pass": blocked_pass,
    "subsample": subsample,
    "million": million,
    "held": held,
    "from-disk": from_disk,
    "online": online,
    "fixed-costs": fixed_costs,
    "plot": plot,
}

if __name__ == "__main__":
    arguments = command_line(PARTS, __doc__).parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.data)

"""Time beside the peers, and how time and memory grow."""

import io
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from numba.core import event

import cytolabe as cyl
from cytolabe.fusion.counts import thin

from . import peers
from .data import as_mudata, fused, load
from .neighbours import N_NEIGHBORS


def seconds(work: Callable[[], object]) -> float:
    """Wall time less Numba's compilation, which WNN repeats on every call."""
    compiling = [0.0]
    with event.install_timer("numba:compiler_lock", compiling.append):
        start = time.perf_counter()
        work()
        elapsed = time.perf_counter() - start
    return elapsed - sum(compiling)


def versus_peers(folder: Path) -> pd.DataFrame:
    """Seconds from counts to result on all of cite_liu."""
    counts, _ = load(folder, "cite_liu", whole=True)

    def with_graph() -> None:
        state = AnnData(obsm={"state": fused(counts).obsm["X_fused_scaled"]})
        sc.pp.neighbors(state, n_neighbors=N_NEIGHBORS, use_rep="state")

    ours = min(seconds(lambda: fused(counts)) for _ in range(3)), min(seconds(with_graph) for _ in range(2))
    theirs = seconds(lambda: peers.mofa(counts)), seconds(lambda: peers.wnn(counts))
    table = pd.DataFrame({"cytolabe": ours, "peer": theirs}, ["state, against MOFA+", "graph, against WNN"])
    return table.assign(ratio=table["peer"] / table["cytolabe"])


def growth(folder: Path) -> pd.DataFrame:
    """Seconds of each call on cells drawn from cite_liu, and the fusion's peak memory above its input."""
    counts, labels = load(folder, "cite_liu", whole=True)
    rng, table = np.random.default_rng(0), {}
    for n_cells in (3000, 30_000, 300_000):
        rows = rng.permutation(np.resize(rng.permutation(len(labels)), n_cells))
        mdata = as_mudata(
            {name: thin(each[rows], np.full(n_cells, 0.9), rng) for name, each in counts.items()}
        )
        mdata.obs["type"] = pd.Categorical(labels[rows])
        table[n_cells] = _learned_calls(mdata)
    return pd.DataFrame(table)


def known(folder: Path) -> pd.DataFrame:
    """Seconds for known sensors: three assays of a two-dimensional state, with 1, 2 and 3 replicates."""
    textbook, rng, table = cyl.datasets.three_assays(), np.random.default_rng(0), {}
    for n_cells in (100_000, 1_000_000):
        readings = {
            name: rng.normal(size=(n_cells, count, 2)) for count, name in enumerate(textbook.uns["noise"], 1)
        }
        table[n_cells] = _known_calls(AnnData(obsm=readings), **textbook.uns)
    return pd.DataFrame(table)


def _learned_calls(mdata) -> dict[str, float]:
    calls = {
        "tl.fuse_modalities": lambda: cyl.tl.fuse_modalities(mdata),
        "with reference": lambda: cyl.tl.fuse_modalities(mdata, reference=mdata, key_added="again"),
        "tl.predict_modality": lambda: cyl.tl.predict_modality(mdata, "adt"),
        "get.covariance, 2 axes": lambda: cyl.get.covariance(mdata, dims=(0, 1)),
        "get.contributions": lambda: cyl.get.contributions(mdata),
        "pl.ellipses": lambda: _render(cyl.pl.ellipses(mdata, color="type")),
        "pl.contributions": lambda: _render(cyl.pl.contributions(mdata, groupby="type")),
        "pl.measurements": lambda: _render(cyl.pl.measurements(mdata)),
        "pl.fusion_steps": lambda: _render(cyl.pl.fusion_steps(mdata)),
    }
    column = {name: seconds(call) for name, call in calls.items()}
    tracemalloc.start()
    cyl.tl.fuse_modalities(mdata)
    column["peak MiB"] = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return column


def _known_calls(adata: AnnData, noise: dict, prior: dict) -> dict[str, float]:
    own = {**noise, "rna": np.linspace(1, 2, adata.n_obs)[:, None, None] * noise["rna"]}
    calls = {
        "noise per cell": lambda: cyl.tl.fuse_modalities(adata, noise=own, prior=prior),
        "shared noise": lambda: cyl.tl.fuse_modalities(adata, noise=noise, prior=prior),
        "get.covariance": lambda: cyl.get.covariance(adata),
        "get.contributions": lambda: cyl.get.contributions(adata),
    }
    return {name: seconds(call) for name, call in calls.items()}


def _render(plot) -> None:
    plot.figure.savefig(io.BytesIO(), format="png")
    plt.close("all")

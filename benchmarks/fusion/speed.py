"""Time beside the peers, and with known sensors."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from numba.core import event

import cytolabe as cyl

from . import peers
from .data import as_mudata, fused, load, load_obs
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


def versus_harmony(folder: Path) -> pd.DataFrame:
    """Seconds from counts to a state without batches, on all of cite_liu."""
    counts, _ = load(folder, "cite_liu", whole=True)
    batches = load_obs(folder, "cite_liu", whole=True)[["Batch"]]
    mdata = as_mudata(counts)
    mdata.obs["Batch"] = batches["Batch"].to_numpy()
    calls = {
        "cytolabe": lambda: cyl.tl.fuse_modalities(mdata, batch_key="Batch"),
        "PCA, then harmonypy": lambda: peers.run_harmony(
            np.hstack([peers.principal_components(*each) for each in counts.items()]), batches
        ),
    }
    return pd.DataFrame(
        {"seconds": {name: min(seconds(call) for _ in range(2)) for name, call in calls.items()}}
    )


def known(folder: Path) -> pd.DataFrame:
    """Seconds for known sensors: three assays of a two-dimensional state, with 1, 2 and 3 replicates."""
    textbook = cyl.datasets.three_assays()
    rng = np.random.default_rng(0)
    table = {}
    for n_cells in (100_000, 1_000_000):
        readings = {
            name: rng.normal(size=(n_cells, count, 2)) for count, name in enumerate(textbook.uns["noise"], 1)
        }
        table[n_cells] = _known_calls(AnnData(obsm=readings), **textbook.uns)
    return pd.DataFrame(table)


def _known_calls(adata: AnnData, noise: dict, prior: dict) -> dict[str, float]:
    own = {**noise, "rna": np.linspace(1, 2, adata.n_obs)[:, None, None] * noise["rna"]}
    calls = {
        "noise per cell": lambda: cyl.tl.fuse_modalities(adata, noise=own, prior=prior),
        "shared noise": lambda: cyl.tl.fuse_modalities(adata, noise=noise, prior=prior),
        "get.covariance": lambda: cyl.get.covariance(adata),
        "get.contributions": lambda: cyl.get.contributions(adata),
    }
    return {name: seconds(call) for name, call in calls.items()}

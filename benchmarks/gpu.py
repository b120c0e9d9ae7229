"""One solve on a GPU against OTT-JAX and POT on the same card: `python -m benchmarks.gpu`."""

import argparse
import os
from collections.abc import Callable
from functools import partial

import cupy as cp
import numpy as np

import cytolabe as cyl
from cytolabe._transport.solver import solve

from .mapping.sinkhorn import marginal_error, ott, pot, unit_rows
from .measure import best_time, show


def ours(cells: np.ndarray, sites: np.ndarray, temperature: float) -> np.ndarray:
    return solve(cells, sites, temperature, device="cuda").plan.potential


def pot_on_gpu(cells: np.ndarray, sites: np.ndarray, temperature: float) -> np.ndarray:
    import torch

    return pot(torch.as_tensor(cells).cuda(), torch.as_tensor(sites).cuda(), temperature)


def free_memory() -> None:
    import torch

    torch.cuda.empty_cache()
    cp.get_default_memory_pool().free_all_blocks()


def measure(name: str, solver: Callable, cells: np.ndarray, sites: np.ndarray, temperature: float) -> dict:
    row = {"solver": name, "T": temperature}
    run = partial(solver, cells, sites)
    free_memory()
    try:
        row["seconds"], potential = best_time(partial(run, temperature), warm_up=partial(run, 10.0))
    except RuntimeError as error:  # both libraries' out-of-memory errors
        row["note"] = str(error)[:40]
    else:
        row["held GiB"] = cp.get_default_memory_pool().total_bytes() / 2**30 if solver is ours else np.nan
        row["L1 error"] = marginal_error(cells, sites, temperature, potential, cp)
    print(row, flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="cells, and sites")
    parser.add_argument("--temperatures", type=float, nargs="+", default=[0.2, 0.05])
    parser.add_argument("--only", nargs="+", help="solvers to run, by the start of their names")
    arguments = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.92"
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    cyl.settings.progress = False
    adata, atlas = cyl.datasets.simulated_embryo(
        arguments.size, n_sites=arguments.size, n_markers=250, n_genes=250
    )
    counts = adata.X.toarray()
    cells, sites = unit_rows(np.log1p(counts * (2000 / counts.sum(axis=1, keepdims=True))), atlas.X)
    seconds, _ = best_time(lambda: cyl.tl.map_to_atlas(adata, atlas, temperature=0.05, device="cuda"))
    print(f"map_to_atlas at T = 0.05, with {os.cpu_count()} CPU cores for the rest: {seconds:.1f} s")
    solvers = {
        "cytolabe": ours,
        "POT": pot_on_gpu,
        # JAX goes last, as it keeps the memory that it takes.
        **{f"OTT-JAX {mode}": ott(mode, check_every=5) for mode in ("kernel", "cost", "online")},
    }
    rows = []
    for name, solver in solvers.items():
        if not arguments.only or name.startswith(tuple(arguments.only)):
            rows += [
                measure(name, solver, cells, sites, temperature) for temperature in arguments.temperatures
            ]
    card = cp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    show(f"{arguments.size:,} x {arguments.size:,}, 250 markers, on {card}", rows)


if __name__ == "__main__":
    main()

"""Times, as ratios within one run."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt

import cytolabe as cyl
from cytolabe._transport.solver import solve

from ..measure import best_time, show, timed
from .data import load, normalized, xenium
from .peers import PEERS
from .sinkhorn import TOLERANCE, marginal_error, ott, pot, unit_rows


def limit(cells: np.ndarray, sites: np.ndarray, passes: int) -> float:
    """One matrix product, and `passes` reads of its result by BLAS's matrix-vector product."""
    matrix = np.empty((len(cells), len(sites)), np.float32)
    product, _ = best_time(lambda: np.matmul(cells, sites.T, out=matrix), budget=0.5, most=5)
    reads, _ = best_time(lambda: [matrix @ matrix[0] for _ in range(passes)], budget=0.5, most=5)
    return product + reads


def solver(folder: Path) -> None:
    """One solve from unit rows, and the public call from counts."""
    pairs = (
        load(folder, "fly"),
        xenium(folder, np.s_[0::4], np.s_[2::12]),
        xenium(folder, np.s_[0::2], np.s_[1::2]),
    )
    peers = {"POT": pot, "OTT-JAX": ott("cost", check_every=5)}
    rows = []
    for adata, atlas in pairs:
        cells, sites = unit_rows(normalized(adata)[:, atlas.var_names].X.toarray(), normalized(atlas).X)
        for temperature in (0.2, 0.05):
            problem = cells, sites, temperature
            seconds, solution = best_time(partial(solve, *problem, tolerance=TOLERANCE))
            row = {
                "size": f"{len(cells)} x {len(sites)}",
                "T": temperature,
                "ours": seconds,
                "passes": solution.passes,
            }
            errors = [marginal_error(*problem, solution.plan.potential)]
            for name, peer in peers.items():
                if name == "OTT-JAX" and temperature < 0.2 and len(cells) * len(sites) > 1e8:
                    continue  # it trails POT on the smaller problems, and here takes many minutes
                row[name], potential = best_time(
                    partial(peer, *problem), warm_up=partial(peer, cells, sites, 10.0)
                )
                errors.append(marginal_error(*problem, potential))
            fastest = min(row.get(name, np.inf) for name in peers)
            public, _ = best_time(partial(cyl.tl.map_to_atlas, adata, atlas, temperature=temperature), most=5)
            row |= {
                "speed-up": fastest / seconds,
                "over the limit": seconds / limit(cells, sites, solution.passes),
            }
            rows.append(
                row | {"public call": public, "its speed-up": fastest / public, "worst error": max(errors)}
            )
            print(rows[-1], flush=True)
    show("One solve, in seconds", rows)


def whole_call(folder: Path) -> None:
    """From counts to a plan on the fly."""
    cells, atlas = load(folder, "fly")
    ours, _ = best_time(lambda: cyl.tl.map_to_atlas(cells, atlas, copy=True))
    rows = [{"method": "cytolabe, with its search", "seconds": ours}]
    for name in ("50 nearest cells", "moscot, linear, epsilon 0.1", "novoSpaRc", "Tangram"):
        run = partial(PEERS[name], cells, atlas)
        seconds, _ = timed(run) if name == "Tangram" else best_time(run)
        rows.append({"method": name, "seconds": seconds, "times ours": seconds / ours})
    show("The whole call on the fly", rows)


def interfaces(folder: Path) -> None:
    """What users call after mapping; plots are drawn in full."""
    cells, atlas = load(folder, "fly")
    cyl.tl.map_to_atlas(cells, atlas)
    projected = cyl.tl.project_genes(cells, atlas)

    def drawn(plot: object, *arguments: object) -> None:
        plot(*arguments).figure.canvas.draw()
        plt.close("all")

    atlas.obs["half"] = atlas.obsm["spatial"][:, 2] > 0
    cells.obs["tenth"] = np.arange(cells.n_obs) % 10
    spots = cells[::2].copy()
    calls = {
        "tl.map_to_atlas": lambda: cyl.tl.map_to_atlas(cells, atlas),
        "tl.transfer_labels": lambda: cyl.tl.transfer_labels(cells, atlas, "half"),
        "tl.assign_cells": lambda: cyl.tl.assign_cells(cells, atlas),
        "tl.deconvolve, 649 spots": lambda: cyl.tl.deconvolve(cells, spots, "tenth"),
        "tl.place_cells": lambda: cyl.tl.place_cells(cells, cells, atlas),
        "tl.rank_spatial_genes": lambda: cyl.tl.rank_spatial_genes(cells, atlas),
        "tl.rank_markers": lambda: cyl.tl.rank_markers(cells, atlas, n_markers=20),
        "tl.positional_information": lambda: cyl.tl.positional_information(cells, atlas),
        "tl.group_genes": lambda: cyl.tl.group_genes(projected),
        "get.similar_genes": lambda: cyl.get.similar_genes(projected, "eve"),
        "get.likely_sites": lambda: cyl.get.likely_sites(cells),
        "tl.project_genes, 8,924 genes": lambda: cyl.tl.project_genes(cells, atlas),
        "get.plan": lambda: cyl.get.plan(cells),
        "pl.virtual_embryo, 3 genes": lambda: drawn(cyl.pl.virtual_embryo, projected, ["eve", "ftz", "twi"]),
        "pl.cell_location": lambda: drawn(cyl.pl.cell_location, cells, atlas, 0),
        "pl.temperature": lambda: drawn(cyl.pl.temperature, cells),
        "pl.marker_fit": lambda: drawn(cyl.pl.marker_fit, cells),
    }
    show(
        "On the fly", [{"call": name, "seconds": best_time(call, most=2)[0]} for name, call in calls.items()]
    )

"""Mapping in linear time, on real counts: `python -m benchmarks.scale.linear [part ...]`."""

import resource
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

import cytolabe as cyl

from ..measure import best_time, command_line, peak_memory, show
from .sections import PEERS, Pair, labelled_section, with_a_rare_type

N_MANY_GENES = 20_000


def product_seconds(*sizes: int) -> float:
    """The time of one float32 matrix product of these three sizes, from that of a large square one."""
    square = np.ones((4096, 4096), np.float32)
    return best_time(lambda: square @ square, most=3)[0] * float(np.prod(sizes, dtype=float)) / 4096**3


def warm_up(section: ad.AnnData) -> Pair:
    """Import and compile, on a pair just large enough to be sampled."""
    pair = Pair.grown(section[:17_000], 1)
    cyl.tl.map_to_atlas(pair.cells, pair.atlas, temperature=0.2)
    cyl.tl.project_genes(pair.cells, pair.atlas)
    return pair


def measured(call: Callable[[], Any]) -> tuple[dict[str, float], Any]:
    start = time.process_time()
    seconds, peak, result = peak_memory(call)
    return {"s": seconds, "CPU s": time.process_time() - start, "GiB": peak / 2**30}, result


def whole_job(pair: Pair, **options: Any) -> float:
    """Map, project every gene, and score the unseen ones."""
    cyl.tl.map_to_atlas(pair.cells, pair.atlas, **options)
    return pair.score(cyl.tl.project_genes(pair.cells, pair.atlas)[:, pair.unseen].X)


def facts(pair: Pair) -> dict[str, Any]:
    record = pair.cells.uns["atlas"]
    return {name: record[name] for name in ("relax", "marginal_error", "sampling_error")}


def against_peers(section: ad.AnnData, copies: int = 4) -> None:
    """The default call and a projection, from counts. A peer runs once before, on a small pair."""
    small = warm_up(section)
    pair = Pair.grown(section, copies)
    unit = product_seconds(pair.cells.n_obs, *pair.atlas.shape)
    costs, r = measured(partial(whole_job, pair))
    rows = [{"method": "cytolabe", "r": f"{r:.4f}", **costs, **facts(pair)}]
    unseen = pair.cells.var_names.get_indexer(pair.unseen)
    for name, peer in PEERS.items():
        try:
            peer(small)
        except ImportError as error:
            print(f"{name} was not run: {error}")
            continue
        costs, predicted = measured(partial(peer, pair))
        rows.append({"method": name, "r": f"{pair.score(predicted[:, unseen]):.4f}", **costs})
    show(f"{pair.cells.n_obs:,} onto as many", [row | {"products": row["s"] / unit} for row in rows])


def against_exact(section: ad.AnnData, copies: int = 2) -> None:
    """What is concluded from sampled pairs and from all, with one type thinned to a cell in a thousand."""
    section, rare = with_a_rare_type(section)
    rows = []
    for name, options in {"sampled": {}, "exact": {"tolerance": 1e-4}}.items():
        pair = Pair.grown(section, copies)
        r = whole_job(pair, **options)
        cells = pair.cells
        cyl.tl.transfer_labels(cells, pair.atlas, "type")
        is_right = cells.obs["atlas_label_type"].astype(str) == cells.obs["type"].astype(str)
        is_rare = cells.obs["type"] == rare
        # The copies are alike, so a position counts within its copy.
        step = cells.uns["step"]
        offsets = cells.obsm["X_atlas"] - cells.obsm["spatial"]
        offsets[:, 0] = (offsets[:, 0] + step / 2) % step - step / 2
        some = np.arange(0, cells.n_obs, cells.n_obs // 2000)
        true_sites = KDTree(pair.atlas.obsm["spatial"]).query(cells.obsm["spatial"][some])[1]
        sets = cyl.get.likely_sites(cells, cells=some, mass=0.9)
        scores = {
            "r": r,
            "labels right": is_right.mean(),
            "of the rare type": is_right[is_rare].mean(),
            "its probability": np.asarray(cyl.get.probabilities(cells, "type")[rare])[is_rare].mean(),
            "median error, um": np.median(np.linalg.norm(offsets, axis=1)),
            "coverage": sets[np.arange(len(some)), true_sites].mean(),
            "share of sites": sets.mean(),
        }
        rows.append({"pairs": name, **{key: f"{value:.4f}" for key, value in scores.items()}, **facts(pair)})
    show(f"{pair.cells.n_obs:,} onto as many", rows)


def _steps(pair: Pair) -> dict[str, Callable[[], Any]]:
    both = pair.cells, pair.atlas

    def draw() -> None:
        cyl.pl.cell_location(*both, 0).figure.canvas.draw()
        plt.close("all")

    return {
        "tl.map_to_atlas": partial(cyl.tl.map_to_atlas, *both, relax=0),
        "tl.project_genes": partial(cyl.tl.project_genes, *both),
        "tl.transfer_labels": partial(cyl.tl.transfer_labels, *both, "type"),
        "tl.rank_spatial_genes": partial(cyl.tl.rank_spatial_genes, *both),
        "tl.assign_cells": partial(cyl.tl.assign_cells, *both),
        "get.likely_sites, 100 cells": partial(cyl.get.likely_sites, pair.cells, cells=np.arange(100)),
        "pl.cell_location": draw,
    }


def growth(section: ad.AnnData, copies: int = 10) -> None:
    """Every tool, on the section's halves and on many copies of them."""
    for step in _steps(warm_up(section)).values():
        step()
    small, large = (_steps(Pair.grown(section, count)) for count in (1, copies))
    rows = []
    for name in small:
        before = measured(small[name])[0]["CPU s"]
        costs = measured(large[name])[0]
        rows.append({"call": name, "CPU s, 1 copy": before, **costs, "growth": costs["CPU s"] / before})
    show(f"{copies} times the cells and the sites", rows)


def million(section: ad.AnnData, copies: int = 55) -> None:
    """`GiB in all` is the whole process's peak in that step, inputs and earlier results included."""
    warm_up(section)
    pair = Pair.grown(section, copies)
    rows = []
    results = []
    for name, step in list(_steps(pair).items())[:3]:
        costs, result = measured(step)
        results.append(result)
        rows.append(
            {"call": name, **costs, "GiB in all": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}
        )
    r = pair.score(results[1][:, pair.unseen].X)
    show(f"{pair.cells.n_obs:,} onto as many: r {r:.4f}, {facts(pair)}", rows)


def many_genes(section: ad.AnnData, copies: int = 1) -> None:
    """The section's genes again and again, each time with a sixth of their counts."""
    warm_up(section)
    pair = Pair.grown(section, copies)
    rng = np.random.default_rng(0)
    counts = sparse.hstack([pair.cells.X] * (N_MANY_GENES // section.n_vars + 1), "csr")[:, :N_MANY_GENES]
    is_copy = counts.indices >= section.n_vars
    counts.data[is_copy] = rng.binomial(counts.data[is_copy].astype(int), 1 / 6)
    counts.eliminate_zeros()
    cells = ad.AnnData(counts)
    cells.var_names = [*section.var_names, *(f"copy{k}" for k in range(section.n_vars, N_MANY_GENES))]
    cyl.tl.map_to_atlas(cells, pair.atlas, temperature=0.13, smooth=0.15, denoise=False)
    costs, _ = measured(partial(cyl.tl.project_genes, cells, pair.atlas))
    dense = product_seconds(cells.n_obs, pair.atlas.n_obs, N_MANY_GENES)
    row = {"non-zeros": counts.nnz / np.prod(counts.shape), **costs, "dense product s": dense}
    show(f"{N_MANY_GENES:,} genes of {cells.n_obs:,} cells", [row | {"speed-up": dense / costs["s"]}])


PARTS = {
    "peers": against_peers,
    "exact": against_exact,
    "growth": growth,
    "million": million,
    "genes": many_genes,
}

if __name__ == "__main__":
    parser = command_line(PARTS, __doc__)
    parser.add_argument("--copies", type=int, help="of the section; each part has a number of its own")
    arguments = parser.parse_args()
    plt.switch_backend("Agg")
    options = {"copies": arguments.copies} if arguments.copies else {}
    for part in arguments.parts:
        PARTS[part](labelled_section(arguments.data), **options)

"""How well each method predicts atlas genes that it was never given."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from anndata import AnnData

import cytolabe as cyl
from cytolabe._numerics.moments import pearson

from ..measure import show
from .data import NAMES, load, normalized
from .peers import PEERS


def folds(cells: AnnData, atlas: AnnData) -> Iterator[tuple[AnnData, AnnData, np.ndarray, np.ndarray]]:
    """Both sides without every fifth atlas gene, and those genes' normalised values on both sides."""
    cell_values, site_values = normalized(cells), normalized(atlas)
    for fold in range(5):
        genes = atlas.var_names[fold::5]
        kept = (side[:, ~side.var_names.isin(genes)].copy() for side in (cells, atlas))
        yield *kept, cell_values[:, genes].X.toarray(), site_values[:, genes].X.toarray()


def score_peer(peer: Callable, cells: AnnData, atlas: AnnData) -> float:
    scores = []
    for kept_cells, kept_atlas, values, truth in folds(cells, atlas):
        plan = peer(kept_cells, kept_atlas)
        scores.extend(pearson(plan.T @ values / plan.sum(axis=0)[:, None], truth))
    return float(np.mean(scores))


def score_ours(cells: AnnData, atlas: AnnData, **options: object) -> tuple[float, float, float]:
    """The score with and without smoothing, and the one that the call itself reports."""
    smoothed, plain, reported = [], [], []
    for mapped, kept_atlas, values, truth in folds(cells, atlas):
        cyl.tl.map_to_atlas(mapped, kept_atlas, **options)
        hidden = AnnData(values, obs=mapped.obs, obsm=dict(mapped.obsm), uns=mapped.uns)
        for scores, smooth in ((smoothed, "auto"), (plain, 0)):
            scores.extend(
                pearson(cyl.tl.project_genes(hidden, kept_atlas, smooth=smooth, normalize=False).X, truth)
            )
        reported.append(mapped.uns["atlas"]["held_out_r"])
    return np.mean(smoothed), np.mean(plain), np.mean(reported)


def ours(folder: Path) -> None:
    rows: dict[str, dict] = {}
    for name in NAMES:
        default, quantile = (
            score_ours(*load(folder, name), cost=cost) for cost in ("correlation", "quantile")
        )
        labels = "default call", "default call, not smoothed", "(its own held_out_r)", "quantile cost"
        for label, score in zip(labels, (*default, quantile[0]), strict=True):
            rows.setdefault(label, {"method": label})[name] = score
    show("Held-out r of cytolabe", list(rows.values()))


def peers(folder: Path) -> None:
    for label, peer in PEERS.items():
        show(
            "Held-out r",
            [{"method": label, **{name: score_peer(peer, *load(folder, name)) for name in NAMES}}],
        )


def published(folder: Path) -> None:
    """The fit to the very markers that were mapped on, which is what the seqspace study reports."""
    cells, atlas = load(folder, "fly")
    shuffled = normalized(cells)[:, atlas.var_names].copy()
    shuffled.X = np.random.default_rng(0).permuted(shuffled.X, axis=0)
    rows = []
    for temperature in (0.4, 0.2, 0.1, 0.07, 0.05, 0.025):
        for each in (cells, shuffled):
            cyl.tl.map_to_atlas(each, atlas, cost="quantile", temperature=temperature)
        rows.append(
            {
                "T": temperature,
                "bits per cell": cells.obs["atlas_entropy"].mean(),
                "in-sample r": cells.uns["atlas"]["in_sample_r"],
                "of shuffled cells": shuffled.uns["atlas"]["in_sample_r"],
            }
        )
    show("The quantile cost on the fly", rows)

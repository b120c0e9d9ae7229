"""How well each method predicts atlas genes that it was never given."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial import KDTree
from scipy.stats import spearmanr

import cytolabe as cyl
from cytolabe._matrix.blocks import dense
from cytolabe._numerics.moments import pearson
from cytolabe._spatial.tissue import Tissue

from ..measure import show
from .data import NAMES, load, normalized
from .predictors import PREDICTORS, Task

_N_FOLDS = 5
_MOST_SHARED = 400  # genes, beyond which most have no pattern to predict
_N_PATTERNED = 200  # genes that are scored then
_PEER_SMOOTHING = (0, 0.3, 0.5, 0.7, 0.85)


class Fold(NamedTuple):
    """The cells, the atlas without some genes, and those genes' normalised values on both sides."""

    cells: AnnData
    atlas: AnnData
    values: pd.DataFrame
    truth: np.ndarray


def folds(cells: AnnData, atlas: AnnData) -> Iterator[Fold]:
    """Leave out every fifth of the genes that vary on both sides, or of the most patterned of very many."""
    cell_values = normalized(cells).to_df()
    site_values = normalized(atlas).to_df()
    is_varying = site_values.columns.isin(cell_values.columns[cell_values.std() > 0]) & (
        site_values.std() > 0
    )
    scored = site_values.columns[is_varying]
    if len(scored) > _MOST_SHARED:
        near = KDTree(atlas.obsm["spatial"]).query(atlas.obsm["spatial"], 7)[1][:, 1:]
        values = site_values[scored].to_numpy()
        scored = scored[np.argsort(-pearson(values, values[near].mean(axis=1)))[:_N_PATTERNED]]
    for fold in range(_N_FOLDS):
        genes = scored[fold::_N_FOLDS]
        kept = atlas[:, ~atlas.var_names.isin(genes)].copy()
        yield Fold(cells.copy(), kept, cell_values[genes], site_values[genes].to_numpy())


def score_genes(cells: AnnData, atlas: AnnData, **options: object) -> pd.DataFrame:
    """Each held-out gene's scores."""
    tables = []
    for mapped, kept, values, truth in folds(cells, atlas):
        genes = values.columns
        has_counts = (dense(kept.X) % 1 == 0).all()
        cyl.tl.map_to_atlas(mapped, kept, **options)
        projected = cyl.tl.project_genes(mapped, kept, genes=genes, level=0.9, counts=bool(has_counts))
        plain = cyl.tl.project_genes(mapped, kept, genes=genes, correct=False)
        r = pearson(projected.X, truth)
        as_cells = (truth - truth.mean(axis=0)) / truth.std(axis=0) * values.std().to_numpy()
        as_cells += values.mean().to_numpy()
        is_covered = (projected.layers["lower"] <= as_cells) & (as_cells <= projected.layers["upper"])
        scores = {
            "r": r,
            "r of the plain mean": pearson(plain.X, truth),
            "r that the map expected": mapped.uns["atlas"]["blend"]["held_out_r"],
            "slope": r * truth.std(axis=0) / (projected.X.std(axis=0) + 1e-12),
            "coverage of 90% intervals": is_covered.mean(axis=0),
            "reliability": projected.var["atlas_reliability"],
        }
        if has_counts:
            counts = dense(atlas[:, genes].X).astype(np.float32)
            scores["r with raw counts"] = pearson(projected.X, counts)
            scores["r of predicted counts"] = pearson(projected.layers["counts"], counts)
        tables.append(pd.DataFrame(scores))
    return pd.concat(tables)


def score_ours(cells: AnnData, atlas: AnnData, **options: object) -> pd.Series:
    """The summary of `score_genes`."""
    table = score_genes(cells, atlas, **options)
    summary = table.drop(columns="reliability").mean()
    summary["slope"] = table["slope"].median()
    summary["Spearman of reliability and r"] = spearmanr(table["reliability"], table["r"])[0]
    return summary


def ours(folder: Path) -> None:
    table = pd.DataFrame({name: score_ours(*load(folder, name)) for name in NAMES})
    show("Held-out genes", table.reset_index(names="cytolabe").to_dict("records"))


def tasks(cells: AnnData, atlas: AnnData) -> Iterator[tuple[Task, np.ndarray]]:
    """Each fold as a peer gets it, with the markers that cytolabe would choose; and the truth."""
    for mapped, kept, values, truth in folds(cells, atlas):
        cyl.tl.map_to_atlas(mapped, kept, temperature=1, store_plan=False)
        yield Task(cells, kept, mapped.uns["atlas"]["markers"].index, values.to_numpy()), truth


def score_peer(name: str, cells: AnnData, atlas: AnnData) -> tuple[float, float]:
    """Its mean r at the setting that is best on the scored genes: as it is, and with our best smoothing."""
    tissue = Tissue.even(np.asarray(atlas.obsm["spatial"], float))
    smoothers = [tissue.smoother(share) for share in _PEER_SMOOTHING]
    scores = [
        [[pearson(smoother @ each, truth) for smoother in smoothers] for each in PREDICTORS[name](task)]
        for task, truth in tasks(cells, atlas)
    ]
    by_smoothing = np.concatenate(scores, axis=2).mean(axis=2).max(axis=0)
    return by_smoothing[0], by_smoothing.max()


def peer(method: str, folder: Path) -> None:
    scores = {name: score_peer(method, *load(folder, name)) for name in NAMES}
    table = pd.DataFrame(scores, ["as it is", "smoothed"])
    show("Held-out r", table.reset_index(names=method).to_dict("records"))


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

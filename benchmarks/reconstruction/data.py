"""The tissues that methods reconstruct, and how a reconstruction is scored."""

from itertools import product
from pathlib import Path

import anndata as ad
import numpy as np
import scanpy as sc
from scipy.spatial import KDTree
from scipy.stats import spearmanr

from cytolabe._numerics.moments import pearson

from ..mapping.data import load, normalized

TISSUES = ("bdtnp", "fly")
MARKER_COUNTS = (0, 1, 2, 4, 8)


def with_components(cells: ad.AnnData) -> ad.AnnData:
    """Normalised cells, with the peers' input: 30 principal components of up to 1,000 variable genes."""
    cells = normalized(cells)
    if cells.n_vars > 1000:
        sc.pp.highly_variable_genes(cells, n_top_genes=1000)
    sc.pp.pca(cells, 30)
    return cells


def embryo(folder: Path, name: str, *, step: int = 3) -> tuple[ad.AnnData, ad.AnnData]:
    """The "fly" cells or the "bdtnp" atlas's own rows, and every `step`th site of that atlas."""
    cells, atlas = load(folder, "fly")
    atlas = atlas[::step].copy()
    if name == "bdtnp":
        cells = ad.AnnData(np.random.default_rng(0).permutation(atlas.X), var=atlas.var[[]])
    return cells, atlas


def intestine(folder: Path) -> tuple[ad.AnnData, ad.AnnData]:
    sites = ad.AnnData(np.empty((7, 0), np.float32), obsm={"spatial": np.arange(7.0)[:, None]})
    return ad.read_h5ad(folder / "intestine" / "cells.h5ad"), sites


def draw_markers(atlas: ad.AnnData, count: int, draw: int) -> list[str]:
    return list(np.random.default_rng([count, draw]).choice(atlas.var_names, count, replace=False))


def held_out_r(plan: np.ndarray, cells: ad.AnnData, atlas: ad.AnnData, markers: list[str]) -> float:
    """Mean r of the other markers, from normalised cells; with no marker, that of the best mirror image."""
    others = atlas.var_names.difference(markers)
    predicted = plan.T @ cells[:, others].X / np.maximum(plan.sum(axis=0), 1e-30)[:, None]
    images = [slice(None)] if markers else mirror_images(atlas.obsm["spatial"])
    return max(float(pearson(predicted[image], atlas[:, others].X).mean()) for image in images)


def mirror_images(coordinates: np.ndarray) -> list[np.ndarray]:
    """The half embryo's sites as they are, head to tail, back to belly, and both."""
    centred = coordinates - coordinates.mean(axis=0)
    return [KDTree(centred).query(centred * [x, 1, z])[1] for x, z in product((1, -1), repeat=2)]


def zone_order(plan: np.ndarray, cells: ad.AnnData) -> float:
    """|Spearman| between each cell's expected site and its published zone."""
    expected = plan @ np.arange(plan.shape[1]) / plan.sum(axis=1)
    return abs(float(spearmanr(expected, cells.obs["zone"].astype(int)).statistic))

"""The pairs of cells and atlas that methods are scored on."""

from pathlib import Path

import anndata as ad
import numpy as np

from cytolabe._matrix.blocks import dense

NAMES = ("fly", "osmfish", "starmap", "xenium", "hippocampus", "pdac")


def load(folder: Path, name: str) -> tuple[ad.AnnData, ad.AnnData]:
    if name == "xenium":
        return xenium(folder, np.s_[0::18], np.s_[9::18])
    return ad.read_h5ad(folder / name / "cells.h5ad"), ad.read_h5ad(folder / name / "atlas.h5ad")


def xenium(folder: Path, cells: slice, sites: slice) -> tuple[ad.AnnData, ad.AnnData]:
    """Two disjoint samples of one section, so that the cells' true positions are known."""
    section = ad.read_h5ad(folder / "xenium" / "section.h5ad")
    return section[cells].copy(), section[sites].copy()


def normalized(adata: ad.AnnData) -> ad.AnnData:
    """A dense copy, with counts scaled to the median total and logged; anything else as it is."""
    values = np.ascontiguousarray(dense(adata.X))
    if (values == values.round()).all():
        totals = values.sum(axis=1, keepdims=True)
        values = np.log1p(values * (np.median(totals) / np.maximum(totals, 1)))
    return ad.AnnData(values.astype(np.float32), obs=adata.obs[[]], var=adata.var[[]], obsm=dict(adata.obsm))

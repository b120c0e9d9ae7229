"""Time and memory."""

import resource
from argparse import Namespace

import anndata as ad
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import cytolabe as cyl
from cytolabe._numerics.moments import pearson

from ..mapping import peers
from ..measure import best_time, show, timed
from .data import draw_markers, embryo


def fly(arguments: Namespace) -> None:
    """Whole calls from raw counts; novoSpaRc with its tutorial's settings."""
    import novosparc  # noqa: F401  # so that the import is not timed

    cells, atlas = embryo(arguments.data, "fly", step=1)
    sites = atlas[:, draw_markers(atlas, 2, 0)].copy()
    ours = best_time(lambda: cyl.tl.reconstruct_tissue(cells, sites))[0]
    theirs = timed(lambda: peers.novosparc(cells, sites))[0]
    show("The fly, two markers", [{"cytolabe, s": ours, "novoSpaRc, s": theirs, "ratio": theirs / ours}])


def scale(arguments: Namespace) -> None:
    """Simulated sheets without markers. The peak is the whole process's, so run this part by itself."""
    rows = []
    for n_cells, shape in [(1_000, (16, 10)), (10_000, (40, 25)), (100_000, (125, 80))]:
        cells = _sheet(n_cells, np.array(shape) / shape[0])
        sites = cyl.geometry.grid(*shape)
        seconds = timed(lambda: cyl.tl.reconstruct_tissue(cells, sites))[0]  # noqa: B023
        r = np.abs(pearson(cells.obsm["X_atlas"], cells.obsm["truth"]))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows.append(
            {
                "cells": n_cells,
                "sites": sites.n_obs,
                "s": seconds,
                "peak GiB": peak,
                "r of x": r[0],
                "r of y": r[1],
            }
        )
    show("Simulated sheets of 2,000 genes", rows)


def _sheet(n_cells: int, sides: np.ndarray, n_genes: int = 2000) -> ad.AnnData:
    """Sparse counts of genes that each peak at one spot."""
    rng = np.random.default_rng(0)
    truth = rng.random((n_cells, 2)) * sides
    peaks = rng.random((n_genes, 2)) * sides
    blocks = [
        sparse.csr_array(
            rng.poisson(0.02 + np.exp(-40 * cdist(some, peaks, "sqeuclidean"))), dtype=np.float32
        )
        for some in np.array_split(truth, n_cells // 1000)
    ]
    return ad.AnnData(sparse.vstack(blocks), obsm={"truth": truth})

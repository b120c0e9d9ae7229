"""Peers' whole calls. Each takes cells and an atlas as users hold them, and returns a cells x sites plan."""

import contextlib
import io
from collections.abc import Callable
from functools import partial

import numpy as np
from anndata import AnnData

from .data import normalized
from .sinkhorn import unit_rows


def tangram(cells: AnnData, atlas: AnnData, markers: list[str] | None = None) -> np.ndarray:
    """Its defaults."""
    import tangram as tg

    cells = normalized(cells)
    atlas = normalized(atlas)
    tg.pp_adatas(cells, atlas, markers, gene_to_lowercase=False)
    return tg.map_cells_to_space(cells, atlas, verbose=False).X


def novosparc(cells: AnnData, atlas: AnnData, *, alpha: float = 0.8, epsilon: float = 5e-3) -> np.ndarray:
    """Its tutorial's settings, with the cells' graph on 30 principal components."""
    import novosparc
    from sklearn.decomposition import PCA

    cells = normalized(cells)
    atlas = normalized(atlas)
    tissue = novosparc.cm.Tissue(cells, atlas.obsm["spatial"])
    with contextlib.redirect_stdout(io.StringIO()):
        components = PCA(min(30, cells.n_vars - 1), random_state=0).fit_transform(cells.X)
        tissue.setup_smooth_costs(components, verbose=False)
        if atlas.n_vars:
            tissue.setup_linear_cost(cells.var_names.get_indexer(atlas.var_names), atlas.X)
        tissue.reconstruct(alpha_linear=alpha, epsilon=epsilon, verbose=False)
    return tissue.gw


def moscot(cells: AnnData, atlas: AnnData, *, epsilon: float) -> np.ndarray:
    """Its linear problem on the same unit rows as our correlation cost, where it scores best."""
    from moscot.problems.space import MappingProblem

    atlas = normalized(atlas)
    cells = normalized(cells)[:, atlas.var_names].copy()
    cells.X, atlas.X = unit_rows(cells.X, atlas.X)
    with contextlib.redirect_stdout(io.StringIO()):
        problem = MappingProblem(cells, atlas).prepare(sc_attr=None, joint_attr={"attr": "X"})
        problem = problem.solve(alpha=0, epsilon=epsilon)
    return np.asarray(next(iter(problem.solutions.values())).transport_matrix).T


def nearest_cells(cells: AnnData, atlas: AnnData) -> np.ndarray:
    """Each site's 50 nearest cells, by the cosine of standardised markers."""
    cell_rows, site_rows = unit_rows(normalized(cells)[:, atlas.var_names].X.toarray(), normalized(atlas).X)
    similarity = cell_rows @ site_rows.T
    return (similarity >= np.partition(similarity, -50, axis=0)[-50]).astype(np.float32)


PEERS: dict[str, Callable[[AnnData, AnnData], np.ndarray]] = {
    "50 nearest cells": nearest_cells,
    **{
        f"moscot, linear, epsilon {epsilon}": partial(moscot, epsilon=epsilon) for epsilon in (0.03, 0.1, 0.2)
    },
    "novoSpaRc": novosparc,
    "Tangram": tangram,
}

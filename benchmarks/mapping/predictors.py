"""Peers that predict unmeasured genes. Each yields its prediction, sites by genes, at several settings."""

import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.linalg import orth
from scipy.stats import zscore
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from sklearn.preprocessing import normalize

from cytolabe._numerics.moments import group_means

from . import peers
from .data import normalized


@dataclass(frozen=True)
class Task:
    """Cells, an atlas, the markers that they share, and the cells' values of the genes to predict."""

    cells: AnnData
    atlas: AnnData
    markers: pd.Index
    values: np.ndarray

    @cached_property
    def standardised(self) -> tuple[np.ndarray, np.ndarray]:
        """The markers of the cells and of the sites."""
        sides = (normalized(side)[:, self.markers].X.toarray() for side in (self.cells, self.atlas))
        return tuple(np.nan_to_num(zscore(side)) for side in sides)


def kernel_ridge(task: Task) -> Iterator[np.ndarray]:
    """On every cell, with the kernel exp(sharpness (cosine - 1))."""
    cells, sites = map(normalize, task.standardised)
    mean = task.values.mean(axis=0)
    for sharpness, penalty in product((1.5, 3, 5), (1, 3, 10)):
        model = KernelRidge(alpha=penalty, kernel="rbf", gamma=sharpness / 2)
        yield model.fit(cells, task.values - mean).predict(sites) + mean


def nearest_cells(task: Task) -> Iterator[np.ndarray]:
    yield from _neighbour_means(*task.standardised, task.values)


def harmony(task: Task) -> Iterator[np.ndarray]:
    """Harmony on the joint principal components, then the nearest cells."""
    import harmonypy

    joint = np.vstack(task.standardised)
    sides = pd.DataFrame({"side": ["cells"] * task.cells.n_obs + ["sites"] * task.atlas.n_obs})
    for n_components in (15, 30):
        components = PCA(min(n_components, joint.shape[1]), random_state=0).fit_transform(joint)
        corrected = harmonypy.run_harmony(components, sides, "side", verbose=False, ncores=1).Z_corr
        yield from _neighbour_means(*np.vsplit(np.asarray(corrected), [task.cells.n_obs]), task.values)


def spage(task: Task) -> Iterator[np.ndarray]:
    """SpaGE (Abdelaal et al. 2020) has no package, so this is our implementation of the published method.

    Both sides are projected onto the cells' principal vectors that agree with the sites', and a site takes a
    weighted mean of its nearest cells there: 50 in the paper.
    """
    cells, sites = task.standardised
    for n_vectors in (15, 30, 50):
        pca = PCA(min(n_vectors, cells.shape[1]), random_state=0)
        cell_axes = orth(pca.fit(cells).components_.T)
        site_axes = orth(pca.fit(sites).components_.T)
        rotation, cosines, _ = np.linalg.svd(cell_axes.T @ site_axes, full_matrices=False)
        vectors = (cell_axes @ rotation)[:, cosines > 0.3]
        index = NearestNeighbors(metric="cosine").fit(cells @ vectors)
        all_distances, nearest = index.kneighbors(sites @ vectors, 150)
        for k in (50, 150):
            distances = all_distances[:, :k]
            is_alike = distances < 1
            weights = is_alike * (1 - distances / (is_alike * distances + 1e-12).sum(axis=1, keepdims=True))
            weights /= weights.sum(axis=1, keepdims=True) + 1e-12
            yield np.einsum("sk,skg->sg", weights, task.values[nearest[:, :k]])


def tacco(task: Task) -> Iterator[np.ndarray]:
    """Each site's shares of clusters of the cells, times the clusters' means.

    Its defaults are made for sharp labels. Many clusters and more entropy often predict genes better.
    """
    import tacco as tc

    logs = normalized(task.cells).X
    components = PCA(min(30, logs.shape[1] - 1), random_state=0).fit_transform(logs)
    cells = task.cells[:, task.markers].copy()
    atlas = task.atlas[:, task.markers].copy()
    sharp = product((20, 60), ({}, {"bisections": 0}))
    soft = product((60, 300), [{"bisections": 0, "epsilon": epsilon} for epsilon in (0.02, 0.06)])
    for n_clusters, options in (*sharp, *soft):
        clusters = KMeans(n_clusters, n_init=1, random_state=0).fit_predict(components)
        cells.obs["cluster"] = pd.Categorical(clusters)
        with contextlib.redirect_stdout(io.StringIO()):
            shares = tc.tl.annotate(atlas, cells, "cluster", assume_valid_counts=True, verbose=0, **options)
        shares = shares.reindex(index=atlas.obs_names, columns=range(n_clusters))
        yield shares.fillna(0).to_numpy() @ group_means(task.values, clusters)


def tangram(task: Task) -> Iterator[np.ndarray]:
    """Its own `project_genes` sums over the cells, so a site that receives more of them has more."""
    plan = peers.tangram(task.cells, task.atlas, list(task.markers))
    yield plan.T @ task.values


def plan_means(plans: list[Callable[[AnnData, AnnData], np.ndarray]], task: Task) -> Iterator[np.ndarray]:
    for make_plan in plans:
        plan = make_plan(task.cells, task.atlas[:, task.markers])
        yield plan.T @ task.values / plan.sum(axis=0)[:, None]


def _neighbour_means(cells: np.ndarray, sites: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
    for k in (25, 50, 150):
        yield KNeighborsRegressor(k).fit(normalize(cells), values).predict(normalize(sites))


PREDICTORS: dict[str, Callable[[Task], Iterator[np.ndarray]]] = {
    "kernel-ridge": kernel_ridge,
    "nearest-cells": nearest_cells,
    "harmony": harmony,
    "spage": spage,
    "tacco": tacco,
    "tangram": tangram,
    "moscot": partial(plan_means, [partial(peers.moscot, epsilon=epsilon) for epsilon in (0.03, 0.1, 0.2)]),
    "novosparc": partial(plan_means, [peers.novosparc]),
}

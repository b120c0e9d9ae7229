"""Cell-type composition of 55 um pseudo-spots."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.optimize import nnls
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import cytolabe as cyl

from ..measure import show, timed
from .data import normalized, xenium


def pseudo_spots(folder: Path, n_types: int = 15) -> tuple[AnnData, AnnData, np.ndarray]:
    """Half of the cells with model-labelled types; the other half binned into spots; their true shares."""
    cells, others = xenium(folder, np.s_[0::2], np.s_[1::2])
    pca = PCA(30, random_state=0).fit(normalized(cells).X)
    clusters = KMeans(n_types, n_init=3, random_state=0).fit(pca.transform(normalized(cells).X))
    cells.obs["type"] = pd.Categorical(clusters.labels_)
    squares, spot = np.unique(others.obsm["spatial"] // 55, axis=0, return_inverse=True)
    members = sparse.csr_matrix((np.ones(others.n_obs, np.float32), (spot, np.arange(others.n_obs))))
    truth = members @ np.eye(n_types)[clusters.predict(pca.transform(normalized(others).X))]
    spots = AnnData(members @ others.X, var=others.var[[]], obsm={"spatial": squares * 55.0})
    return cells, spots, truth / truth.sum(axis=1, keepdims=True)


def least_squares(cells: AnnData, spots: AnnData) -> np.ndarray:
    profiles = cells.to_df().groupby(cells.obs["type"], observed=True).mean().to_numpy()
    return np.array([nnls(profiles.T, counts)[0] for counts in spots.X.toarray()])


def tangram(cells: AnnData, spots: AnnData) -> np.ndarray:
    """By cluster, with the density of counts, as its tutorial has it for spots."""
    import tangram as tg

    cells, spots = cells.copy(), spots.copy()
    tg.pp_adatas(cells, spots, gene_to_lowercase=False)
    mapped = tg.map_cells_to_space(cells, spots, mode="clusters", cluster_label="type", verbose=False)
    return (mapped.X.T * mapped.obs["cluster_density"].to_numpy())[
        :, np.argsort(mapped.obs["type"].astype(int))
    ]


def by_plan(cells: AnnData, spots: AnnData) -> np.ndarray:
    mapped, spots = cyl.tl.map_to_atlas(cells, spots, density="counts", copy=True), spots.copy()
    cyl.tl.transfer_labels(mapped, spots, "type", to="sites")
    return spots.obsm["atlas_probabilities_type"]


METHODS = {
    "tl.deconvolve": lambda cells, spots: cyl.tl.deconvolve(cells, spots, "type").X,
    "labels carried by the plan": by_plan,
    "non-negative least squares": least_squares,
    "Tangram": tangram,
}


def composition(folder: Path) -> None:
    cells, spots, truth = pseudo_spots(folder)
    rng = np.random.default_rng(0)
    other_assay = spots.copy()
    efficiency = np.minimum(rng.lognormal(-1, 0.7, spots.n_vars), 1)
    other_assay.X = sparse.csr_matrix(
        rng.binomial(spots.X.toarray().astype(int), efficiency), dtype=np.float32
    )
    rows = []
    for name, method in METHODS.items():
        row = {"method": name}
        for label, each in (("same assay", spots), ("genes thinned unequally", other_assay)):
            row["seconds"], amounts = timed(lambda method=method, each=each: method(cells, each))
            shares = np.nan_to_num(amounts / amounts.sum(axis=1, keepdims=True))
            row[f"{label}: misplaced share"] = np.abs(shares - truth).sum(axis=1).mean() / 2
            row[f"{label}: RMSE"] = np.sqrt(((shares - truth) ** 2).mean())
        rows.append(row)
    show(f"Composition of {spots.n_obs} spots", rows)

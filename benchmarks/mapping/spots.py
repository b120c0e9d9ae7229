"""Cell-type composition of spots whose true cells are known."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.optimize import nnls
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import cytolabe as cyl

from ..measure import show
from .data import load, normalized, xenium

KEY = "cell_type"
TACCO_SETTINGS = {
    "default": {},
    "4 centres": {"multi_center": 4},
    "10 centres": {"multi_center": 10},
    "even prior": {"annotation_prior": "even"},
}


class Spots(NamedTuple):
    cells: AnnData
    spots: AnnData
    true_cells: pd.DataFrame


def xenium_squares(folder: Path, n_types: int = 15) -> Spots:
    """Half of the cells with model-labelled types, and the other half binned into squares of 55 um."""
    cells, others = xenium(folder, np.s_[0::2], np.s_[1::2])
    pca = PCA(30, random_state=0).fit(normalized(cells).X)
    clusters = KMeans(n_types, n_init=3, random_state=0).fit(pca.transform(normalized(cells).X))
    cells.obs[KEY] = pd.Categorical(clusters.labels_.astype(str))
    others.obs[KEY] = clusters.predict(pca.transform(normalized(others).X)).astype(str)
    return pooled(cells, others, others.obsm["spatial"] // 55)


def pooled(cells: AnnData, section: AnnData, groups: np.ndarray) -> Spots:
    spot = np.unique(groups, axis=0, return_inverse=True)[1].ravel()
    members = sparse.csr_matrix((np.ones(section.n_obs, np.float32), (spot, np.arange(section.n_obs))))
    spots = AnnData(sparse.csr_matrix(members @ section.X), var=section.var[[]])
    return Spots(cells, spots, pd.crosstab(spot, section.obs[KEY].to_numpy(str)))


def random_spots(cells: AnnData, section: AnnData, n_spots: int = 250, size: int = 6) -> Spots:
    members = np.random.default_rng(0).integers(section.n_obs, size=n_spots * size)
    return pooled(cells, section[members], np.arange(len(members)) // size)


def cortex(folder: Path) -> Spots:
    cells, spots = load(folder, "cortex_spots")
    return Spots(cells, spots, spots.obsm.pop("true_cells"))


def designs(folder: Path) -> dict[str, Spots]:
    cells, section = load(folder, "preoptic")
    neurons = section[section.obs[KEY].isin(["Excitatory", "Inhibitory"])]
    return {
        "Xenium": xenium_squares(folder),
        "cortex": cortex(folder),
        "preoptic": random_spots(cells, section),
        "neurons only": random_spots(cells, neurons),
        "STARmap": random_spots(*load(folder, "starmap")),
    }


def shared_genes(cells: AnnData, tissue: AnnData) -> list[AnnData]:
    """Copies of both, with sparse counts of the same genes."""
    genes = cells.var_names.intersection(tissue.var_names)
    return [
        ad.AnnData(
            sparse.csr_matrix(each[:, genes].X, dtype=np.float32),
            obs=each.obs.copy(),
            var=pd.DataFrame(index=genes),
        )
        for each in (cells, tissue)
    ]


def tacco_annotation(cells: AnnData, tissue: AnnData, **settings: Any) -> pd.DataFrame:
    """Each type's share of each site's counts."""
    import tacco

    cells, tissue = shared_genes(cells, tissue)
    cells.obs[KEY] = cells.obs[KEY].astype(str).astype("category")
    if settings.get("annotation_prior") == "even":
        settings["annotation_prior"] = pd.Series(1.0, cells.obs[KEY].cat.categories)
    return tacco.tl.annotate(tissue, cells, KEY, verbose=0, **settings).reindex(tissue.obs_names)


def tacco_cells(cells: AnnData, spots: AnnData, **settings: Any) -> pd.DataFrame:
    """TACCO gives shares of RNA, which are divided by each type's counts per cell."""
    counts = shared_genes(cells, spots)[0].X.sum(axis=1)
    sizes = pd.Series(np.asarray(counts).ravel()).groupby(cells.obs[KEY].to_numpy(str)).mean()
    return tacco_annotation(cells, spots, **settings) / sizes


def least_squares(cells: AnnData, spots: AnnData) -> pd.DataFrame:
    cells, spots = shared_genes(cells, spots)
    profiles = cells.to_df().groupby(cells.obs[KEY].to_numpy(str)).mean()
    return pd.DataFrame([nnls(profiles.T, counts)[0] for counts in spots.X.toarray()], columns=profiles.index)


def ours(cells: AnnData, spots: AnnData) -> pd.DataFrame:
    return cyl.tl.deconvolve(cells, spots, KEY).to_df()


def as_shares(amounts: pd.DataFrame, types: pd.Index) -> np.ndarray:
    values = amounts.reindex(columns=types, fill_value=0).to_numpy(float)
    return values / values.sum(axis=1, keepdims=True)


def misplaced(amounts: pd.DataFrame, true_cells: pd.DataFrame) -> float:
    """The share of a spot's cells that get the wrong type."""
    types = amounts.columns.union(true_cells.columns)
    return np.nanmean(np.abs(as_shares(amounts, types) - as_shares(true_cells, types)).sum(axis=1)) / 2


def composition(folder: Path) -> None:
    methods: dict[str, Callable[[AnnData, AnnData], pd.DataFrame]] = {
        "tl.deconvolve": ours,
        **{f"TACCO, {name}": partial(tacco_cells, **each) for name, each in TACCO_SETTINGS.items()},
        "non-negative least squares": least_squares,
    }
    cases = designs(folder)
    rows = []
    for name, method in methods.items():
        row: dict[str, Any] = {"method": name}
        for design, (cells, spots, true_cells) in reversed(cases.items()):  # the small ones compile
            start = time.process_time()
            amounts = method(cells, spots)
            row["CPU seconds on Xenium"] = time.process_time() - start
            row[design] = misplaced(amounts, true_cells)
        rows.append(row)
    show("The share of cells given the wrong type", rows)
    show("Errors, where a type has or is given 5% of a spot", [coverage(*item) for item in cases.items()])


def coverage(design: str, case: Spots) -> dict[str, Any]:
    result = cyl.tl.deconvolve(case.cells, case.spots, KEY)
    truth = as_shares(case.true_cells, result.var_names)
    matters = np.maximum(truth, result.X) > 0.05
    is_covered = np.abs(result.X - truth) <= 2 * result.layers["standard_error"]
    return {"spots": design, "within two standard errors": is_covered[matters].mean()}

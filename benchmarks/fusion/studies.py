"""Studies with batches, missing assays, wrong pairs, bulk samples and few replicates."""

from collections.abc import Callable
from pathlib import Path

import mudata as md
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats
from sklearn.neighbors import KNeighborsClassifier

import cytolabe as cyl

from . import peers
from .data import Counts, as_mudata, fused, load, load_obs
from .neighbours import mixing, nearest, neighbour_purity

FLAGGED = 0.7


def batches(folder: Path) -> pd.DataFrame:
    """Purity and mixing of batches. Only the first design helped to choose the defaults."""
    designs = {
        "cite_liu": ("cite_liu", 0, ["Batch"]),
        "cite_liu, other cells": ("cite_liu", 1, ["Batch"]),
        "cite_liu, by donor too": ("cite_liu", 1, ["Batch", "Donor"]),
        "snare_cortex": ("snare_cortex", 0, ["batch"]),
    }
    table = {}
    for design, (name, first, keys) in designs.items():
        counts, labels = load(folder, name, first=first)
        obs = load_obs(folder, name, first=first)[keys]
        candidates = {
            "cytolabe, batches left in": [fused(counts).obsm["X_fused_scaled"]],
            "cytolabe": [_corrected(counts, obs)],
            "Harmony": peers.harmony(counts, obs),
        }
        for method, states in candidates.items():
            table[design, method] = max(
                (_scores(each, labels, obs[keys[-1]]) for each in states), key=lambda each: each["purity"]
            )
    return pd.DataFrame(table).T


def sorted_lanes(folder: Path) -> pd.DataFrame:
    """The share of a sorted lane's cells that keep their type, beside the whole of batch B3 of cite_liu."""
    counts, labels = load(folder, "cite_liu", first=1)
    batch = load_obs(folder, "cite_liu", first=1)["Batch"].to_numpy()
    half = np.random.default_rng(0).random(len(labels)) < 0.5
    table = {}
    for prefix, source in (("NK", "B3"), ("T_Vd2", "B3"), ("Mono", "B1"), ("T_Vd2", "B2"), ("NK", "B2")):
        is_sorted = np.char.startswith(labels, prefix)
        lane = is_sorted & (batch == source) & (half | (source != "B3"))
        cells = lane | (batch == "B3")
        some = {name: matrix[cells] for name, matrix in counts.items()}
        obs = pd.DataFrame({"lane": lane[cells].astype(str)})

        def kept(state, lane=lane[cells], is_sorted=is_sorted[cells]):
            return KNeighborsClassifier(15).fit(state[~lane], is_sorted[~lane]).predict(state[lane]).mean()

        table[prefix, source] = {
            "batches left in": kept(fused(some).obsm["X_fused_scaled"]),
            "cytolabe": kept(_corrected(some, obs)),
            "Harmony": max(map(kept, peers.harmony(some, obs))),
        }
    return pd.DataFrame(table).T


def new_batch(folder: Path) -> pd.DataFrame:
    """Batch B2 of cite_liu, read with a fit of B1 and B3."""
    counts, labels = load(folder, "cite_liu", first=1)
    batch = load_obs(folder, "cite_liu", first=1)["Batch"].to_numpy(str)
    is_new = batch == "B2"
    reference, query = (
        as_mudata({name: x[cells] for name, x in counts.items()}) for cells in (~is_new, is_new)
    )
    reference.obs["batch"] = batch[~is_new]
    query.obs["batch"] = batch[is_new]
    cyl.tl.fuse_modalities(reference, batch_key="batch")
    order = np.argsort(is_new, kind="stable")
    table = {}
    for key in (None, "batch"):
        cyl.tl.fuse_modalities(query, reference=reference, batch_key=key)
        state = np.vstack([reference.obsm["X_fused_scaled"], query.obsm["X_fused_scaled"]])
        table[f"batch_key={key}"] = _scores(state, labels[order], is_new[order])
    return pd.DataFrame(table).T


def mosaics(folder: Path) -> pd.DataFrame:
    """Half of the cells lack protein: their purity, and the share of their neighbours that have it."""
    table = {}
    for name in ("cite_wang", "teaseq"):
        counts, labels = load(folder, name)
        lacking = np.random.default_rng(0).random(len(labels)) < 0.5
        whole = as_mudata(counts)
        mdata = md.MuData({"rna": whole["rna"], "adt": whole["adt"][~lacking].copy()})
        neighbours = nearest(cyl.tl.fuse_modalities(mdata, copy=True).obsm["X_fused_scaled"])
        alone = nearest(fused(counts, modalities="rna").obsm["X_fused_scaled"])
        table[name] = {
            "purity": neighbour_purity(neighbours, labels, lacking),
            "purity, RNA alone": neighbour_purity(alone, labels, lacking),
            "neighbours with protein": (~lacking)[neighbours[lacking]].mean(),
        }
    return pd.DataFrame(table).T


def wrong_pairs(folder: Path) -> pd.DataFrame:
    """The protein rows of some of cite_wang's cells are shuffled, or are those of empty droplets."""
    counts, labels = load(folder, "cite_wang")
    droplets = md.read_h5mu(folder / "fusion" / "droplets.h5mu")
    empty = sparse.csr_array(droplets["adt"].X)[(droplets.obs["droplet"] == "empty").to_numpy()]
    rng = np.random.default_rng(0)
    table = {"RNA alone": _judge(lambda: fused(counts, modalities="rna"), labels, labels)}
    for share in (0.25, 0.5, 0.75, 1.0):
        partner = np.arange(len(labels))
        cells = np.flatnonzero(rng.random(len(labels)) < share)
        partner[cells] = rng.permutation(cells)
        shuffled = {**counts, "adt": counts["adt"][partner]}
        table[f"{share:.0%} shuffled"] = _judge(lambda each=shuffled: fused(each), labels, labels[partner])
    table["empty droplets"] = _judge(lambda: fused({**counts, "adt": empty[: len(labels)]}), labels, labels)
    return pd.DataFrame(table).T


def bulk(folder: Path) -> pd.DataFrame:
    """Bulk tumours: the purity of subtypes, and the share that is flagged."""
    tumours = md.read_h5mu(folder / "fusion" / "tcga_breast.h5mu")
    labels = np.asarray(tumours.obs["subtype"], str)
    table = {}
    for case, names in (("all assays", None), ("first assay alone", next(iter(tumours.mod)))):
        result = cyl.tl.fuse_modalities(tumours, names, copy=True)
        table[case] = {
            "purity": neighbour_purity(nearest(result.obsm["X_fused_scaled"]), labels),
            "flagged": (result.obs["fused_conflict"] > FLAGGED).mean(),
        }
    return pd.DataFrame(table).T


def replicates(folder: Path) -> pd.DataFrame:
    """How often the 90% region holds a state of three axes, in 600 samples, with noise from replicates."""
    rng = np.random.default_rng(0)
    table = {}
    for n_samples, n_replicates in ((1, 5), (3, 3), (6, 3)):
        for n_assays in (1, 2, 3):
            distances = []
            for readings in rng.normal(size=(600 // n_samples, n_assays, n_samples, n_replicates, 3)):
                adata = AnnData(obsm={f"assay{n}": (1 + n / 2) * each for n, each in enumerate(readings)})
                cyl.tl.fuse_modalities(adata)
                error = adata.obsm["X_fused"]
                distances += list(
                    np.einsum("ni,nij,nj->n", error, np.linalg.inv(cyl.get.covariance(adata)), error)
                )
            table[f"{n_samples} x {n_replicates}", n_assays] = np.mean(distances < stats.chi2.ppf(0.9, 3))
    return pd.Series(table).unstack()


def _corrected(counts: Counts, obs: pd.DataFrame) -> np.ndarray:
    mdata = as_mudata(counts)
    mdata.obs[list(obs)] = obs.to_numpy()
    cyl.tl.fuse_modalities(mdata, batch_key=list(obs))
    return mdata.obsm["X_fused_scaled"]


def _scores(state: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    neighbours = nearest(state)
    return {
        "purity": neighbour_purity(neighbours, labels),
        "mixing": mixing(neighbours, labels, np.asarray(groups, str)),
    }


def _judge(fuse: Callable[[], md.MuData], labels: np.ndarray, partners: np.ndarray) -> dict[str, float]:
    try:
        result = fuse()
    except ValueError:
        return {"refused": 1}
    flagged = pd.Series(result.obs["fused_conflict"].to_numpy() > FLAGGED)
    return {
        "refused": 0,
        "purity": neighbour_purity(nearest(result.obsm["X_fused_scaled"]), labels),
        "flagged, paired with another type": flagged[labels != partners].mean(),
        "flagged, others": flagged[labels == partners].mean(),
    }

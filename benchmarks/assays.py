"""Panels, and the forms that assays come in: `python -m benchmarks.assays [part ...]`."""

from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

import cytolabe as cyl

from .fusion.neighbours import nearest, neighbour_purity
from .measure import command_line, show

LINEAGE_MARKERS = """CD3 CD4 CD8 CD14 CD16 CD19 CD56 CD45RA CD45RO CD27 CD25 CD127 HLA-DR CD11c CD62L CD38
    CD161 CD20 CD123 CD57"""
PARTIAL_SHARE = 0.4


def with_values(adata: ad.AnnData, values: np.ndarray) -> ad.AnnData:
    return ad.AnnData(values.astype(np.float32), obs=adata.obs[[]], var=adata.var[[]])


def counts_of(adata: ad.AnnData) -> np.ndarray:
    return sparse.csr_array(adata.X).toarray().astype(float)


def centred_logs(counts: np.ndarray) -> np.ndarray:
    logged = np.log1p(counts / 3)
    return logged - logged.mean(axis=1, keepdims=True)


def normalised_logs(counts: np.ndarray, total: float) -> np.ndarray:
    return np.log1p(counts * total / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def purity_of(data: ad.AnnData | md.MuData, labels: pd.Series, **options) -> float:
    cyl.tl.fuse_modalities(data, **options)
    return neighbour_purity(nearest(data.obsm["X_fused_scaled"]), labels.to_numpy(str))


def designs(mdata: md.MuData, is_partial: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """A name, a modality, and which of its values go unmeasured."""
    rng = np.random.default_rng(1)
    partial = is_partial[:, None]
    third = np.arange(mdata["adt"].n_vars) % 3
    is_marker = mdata["adt"].var_names.isin(LINEAGE_MARKERS.split())
    yield f"{is_marker.sum()} of {len(third)} antibodies", "adt", partial & ~is_marker
    yield "two overlapping panels", "adt", np.where(partial, third == 0, third == 1)
    yield "scattered antibodies", "adt", partial & (rng.random(mdata["adt"].shape) < 0.3)
    if mdata["rna"].n_vars <= 1000:
        yield "a quarter of the genes", "rna", partial & (rng.random(mdata["rna"].n_vars) > 0.25)


def r_squared(predicted: np.ndarray, truth: np.ndarray, gaps: np.ndarray) -> float:
    """Over the gaps, against each feature's mean there."""
    means = (truth * gaps).sum(axis=0) / np.maximum(gaps.sum(axis=0), 1)
    return 1 - ((predicted - truth)[gaps] ** 2).sum() / ((truth - means)[gaps] ** 2).sum()


def ridge(inputs: np.ndarray, truth: np.ndarray, gaps: np.ndarray) -> float:
    """Trained on the true values of the cells that have each feature."""
    predicted = np.zeros_like(truth)
    patterns, pattern = np.unique(gaps.T, axis=0, return_inverse=True)
    for number, rows in enumerate(patterns):
        columns = pattern == number
        if rows.any():
            fit = RidgeCV(np.geomspace(0.1, 1e4, 12)).fit(inputs[~rows], truth[~rows][:, columns])
            predicted[np.ix_(rows, columns)] = fit.predict(inputs[rows])
    return r_squared(predicted, truth, gaps)


def ridge_peers(mdata: md.MuData, name: str, truth: np.ndarray, gaps: np.ndarray) -> dict[str, float]:
    """From the features that all cells have, with and without their depth, and 30 PCs of the other assay."""
    shared = counts_of(mdata[name])[:, ~gaps.any(axis=0)]
    if not shared.size:
        return {}
    if name == "adt":
        other = normalised_logs(counts_of(mdata["rna"]), 1e4)
        normalised = centred_logs(shared)
    else:
        other = centred_logs(counts_of(mdata["adt"]))
        normalised = normalised_logs(shared, np.median(shared.sum(axis=1)))
    inputs = scale(np.hstack([normalised, PCA(30, random_state=0).fit_transform(other)]))
    depth = scale(np.log1p(shared.sum(axis=1, keepdims=True)))
    return {
        "ridge": ridge(inputs, truth, gaps),
        "ridge with depth": ridge(np.hstack([inputs, depth]), truth, gaps),
    }


def panels(folder: Path) -> None:
    liu = md.read_h5mu(folder / "fusion" / "cite_liu.h5mu")
    studies = {
        "cite_liu": liu[np.flatnonzero(liu.obs["Batch"] == "B2")[::3]].copy(),
        "teaseq": md.read_h5mu(folder / "fusion" / "teaseq.h5mu"),
    }
    rows = []
    for study, whole in studies.items():
        labels = whole.obs["cell_type"].to_numpy(str)
        is_partial = np.random.default_rng(0).random(whole.n_obs) < PARTIAL_SHARE
        for design, name, gaps in designs(whole, is_partial):
            counts = counts_of(whole[name])
            mdata = md.MuData({**whole.mod, name: with_values(whole[name], np.where(gaps, np.nan, counts))})
            cyl.tl.fuse_modalities(mdata)
            predicted = cyl.tl.predict_modality(mdata, name)
            truth = (
                centred_logs(counts)
                if name == "adt"
                else normalised_logs(counts, predicted.uns["target_sum"])
            )
            is_inside = (predicted.layers["lower"] <= truth) & (truth <= predicted.layers["upper"])
            neighbours = nearest(mdata.obsm["X_fused_scaled"])
            foreign = (is_partial[neighbours] != is_partial[:, None]).mean()
            rows.append(
                {
                    "study": study,
                    "design": design,
                    "purity": neighbour_purity(neighbours, labels),
                    "mixing": foreign / (2 * is_partial.var()),
                    "coverage": is_inside[gaps].mean(),
                    "R2": r_squared(predicted.X, truth, gaps),
                    **ridge_peers(whole, name, truth, gaps),
                }
            )
    show("Features that some cells lack", rows)


def forms(folder: Path) -> None:
    teaseq = md.read_h5mu(folder / "fusion" / "teaseq.h5mu")
    counts = counts_of(teaseq["rna"])
    per_length = counts / np.random.default_rng(0).lognormal(0, 0.7, counts.shape[1])
    ambient = 0.02 * np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    found = {
        "counts": counts,
        "CPM": np.expm1(normalised_logs(counts, 1e6)),
        "log-normalised": normalised_logs(counts, 1e4),
        "less 2% of ambient RNA": np.maximum(counts - ambient, 0),
        "TPM": np.expm1(normalised_logs(per_length, 1e6)),
        "scaled": scale(normalised_logs(counts, 1e4)),
    }
    labels = teaseq.obs["cell_type"]
    rows = [
        {"values": form, "purity": purity_of(md.MuData({"rna": with_values(teaseq["rna"], values)}), labels)}
        for form, values in found.items()
    ]
    show("The RNA of teaseq in several forms", rows)


def kinds(folder: Path) -> None:
    labelled = {
        "fusion/tcga_breast.h5mu": ["subtype"],
        "fusion/p22_brain.h5mu": ["RNA_clusters", "ATAC_clusters"],
        "fusion/patchseq.h5mu": ["rna_family"],
        "osmfish/atlas.h5ad": ["cluster"],
        "starmap/atlas.h5ad": ["cell_type"],
        "preoptic/atlas.h5ad": ["cell_type"],
    }
    rows = []
    for path, keys in labelled.items():
        data = md.read_h5mu(folder / path) if path.endswith("h5mu") else ad.read_h5ad(folder / path)
        rows += [{"data": path, "labels": key, "purity": purity_of(data, data.obs[key])} for key in keys]
    show("Bulk samples, components, measurements and gene panels", rows)


PARTS = {"panels": panels, "forms": forms, "kinds": kinds}

if __name__ == "__main__":
    arguments = command_line(PARTS, __doc__).parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.data)

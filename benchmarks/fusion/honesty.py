"""Whether the covariances, intervals and conflict scores mean what they say."""

from pathlib import Path

import numpy as np
import pandas as pd
from fast_array_utils.conv import to_dense
from mudata import MuData
from scipy import sparse
from sklearn.metrics import r2_score, roc_auc_score

import cytolabe as cyl

from .data import LABELLED, as_mudata, fused, load, split_in_halves


def calibration(folder: Path) -> pd.DataFrame:
    """How often a 90% region fitted on half of the counts holds the other half, by depth quintile."""
    table = {}
    for name in (*LABELLED, "patchseq"):
        counts, _ = load(folder, name, whole=True)
        coverages = {modality: [] for modality in counts}
        for seed in range(5):
            first, second = split_in_halves(counts, seed)
            fit = fused(first)
            levels = cyl.get.predictive_level(fit, fused(second, reference=fit))
            for modality, matrix in counts.items():
                quintile = pd.qcut(
                    pd.Series(matrix.sum(axis=1), levels.index).rank(method="first"), 5, range(1, 6)
                )
                held = (levels[modality].dropna() < 0.9).groupby(quintile, observed=False)
                coverages[modality].append(held.mean())
        for modality, draws in coverages.items():
            table[name, modality] = {
                **pd.DataFrame(draws).mean(),
                "lowest": np.min(draws),
                "highest": np.max(draws),
            }
    return pd.DataFrame(table).T


def overconfidence(folder: Path) -> pd.DataFrame:
    """Dimensions found in Poisson noise, and the confidence that comes of splitting RNA in two."""
    table = {}
    for name in LABELLED:
        counts, _ = load(folder, name)
        rng = np.random.default_rng(0)
        rna = counts["rna"]
        noise = {modality: _poisson_like(matrix, rng) for modality, matrix in counts.items()}
        first, second = split_in_halves({"rna": rna}, 0)
        whole = fused({"rna": rna})
        options = {"n_dims": whole.obsm["X_fused"].shape[1], "robust": False}
        splits = {
            "counts split": {"rna_a": first["rna"], "rna_b": second["rna"]},
            "genes split": {"rna_a": rna[:, ::2], "rna_b": rna[:, 1::2]},
        }
        table[name] = {
            "dimensions in noise": fused(noise).obsm["X_fused"].shape[1],
            "bits, whole": _bits(whole),
            **{f"{case}, as many axes": _bits(fused(each, **options)) for case, each in splits.items()},
            **{f"{case}, all axes": _bits(fused(each, robust=False)) for case, each in splits.items()},
        }
    return pd.DataFrame(table).T


def conflict(folder: Path) -> pd.DataFrame:
    """AUROC of the conflict score for 5% of cells that were spoilt with a cell of another type."""
    table = {}
    for name in LABELLED:
        counts, labels = load(folder, name)
        rng = np.random.default_rng(0)
        other = list(counts)[1]
        spoilt = rng.permutation(len(labels)) < len(labels) // 20
        partner = np.arange(len(labels))
        partner[spoilt] = [rng.choice(np.flatnonzero(labels != label)) for label in labels[spoilt]]
        cases = {
            "swapped": {**counts, other: counts[other][partner]},
            "doublets": {
                key: matrix + sparse.diags_array(1.0 * spoilt) @ matrix[partner]
                for key, matrix in counts.items()
            },
        }
        table[name] = {
            case: roc_auc_score(spoilt, fused(each).obs["fused_conflict"]) for case, each in cases.items()
        }
    return pd.DataFrame(table).T


def missing(folder: Path) -> pd.DataFrame:
    """Protein predicted for the 30% of cells that lack it: R squared, and the coverage of 90% intervals."""
    table = {}
    for name in LABELLED[:3]:
        counts, _ = load(folder, name)
        whole = as_mudata(counts)
        lacking = np.random.default_rng(0).random(whole.n_obs) < 0.3
        mdata = MuData({"rna": whole["rna"], "adt": whole["adt"][~lacking].copy()})
        cyl.tl.fuse_modalities(mdata)
        predicted = cyl.tl.predict_modality(mdata, "adt", cells=whole.obs_names[lacking])
        truth = np.log1p(to_dense(counts["adt"][lacking]) / 3)
        truth -= truth.mean(axis=1, keepdims=True)
        table[name] = {
            "R squared": r2_score(truth, predicted.X, multioutput="variance_weighted"),
            "coverage": np.mean((predicted.layers["lower"] <= truth) & (truth <= predicted.layers["upper"])),
        }
    return pd.DataFrame(table).T


def _poisson_like(matrix: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
    """Counts with the same depths and feature totals, and no biology."""
    profile = matrix.sum(axis=0, dtype=float) / matrix.sum(dtype=float)
    depths = np.array_split(matrix.sum(axis=1), 20)
    return sparse.vstack(
        [sparse.csr_array(rng.poisson(np.outer(each, profile))) for each in depths], format="csr"
    )


def _bits(result: MuData) -> float:
    """What a cell's readings tell about its state: half the log ratio of prior to posterior volume."""
    prior = np.linalg.slogdet(result.uns["fused"]["prior"]["covariance"])[1]
    return (
        np.mean(prior - np.linalg.slogdet(cyl.get.covariance(result, cells=slice(2000)))[1]) / 2 / np.log(2)
    )

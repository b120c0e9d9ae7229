"""Neighbour purity and prediction of held-out features, beside the peers."""

from pathlib import Path

import mudata as md
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import normalize, scale

import cytolabe as cyl
from cytolabe._fusion.learned.sensor.thinning import thin

from . import peers
from .data import LABELLED, fused, load, thin_some_cells
from .neighbours import nearest, neighbour_purity

SEEDS = range(3)


def purity(folder: Path) -> pd.DataFrame:
    """Neighbour purity of all cells."""
    table = {}
    for name in LABELLED:
        counts, labels = load(folder, name)
        rna, other = (peers.principal_components(*each) for each in counts.items())

        def best(*embeddings, labels=labels):
            return max(neighbour_purity(nearest(each), labels) for each in embeddings)

        ours = [best(fused(counts, rng=seed).obsm["X_fused_scaled"]) for seed in range(5)]
        factors = peers.mofa(counts)
        table[name] = {
            "cytolabe": ours[0],
            "cytolabe, lowest of 5 seeds": min(ours),
            "cytolabe, RNA alone": best(fused(counts, modalities="rna").obsm["X_fused_scaled"]),
            "cytolabe, protein or ATAC alone": best(
                fused(counts, modalities=list(counts)[1]).obsm["X_fused_scaled"]
            ),
            "RNA alone": best(rna, normalize(rna)),
            "protein or ATAC alone": best(other, normalize(other)),
            "PCs concatenated": best(np.hstack([rna, other]), np.hstack([normalize(rna), normalize(other)])),
            "muon WNN": neighbour_purity(peers.wnn(counts), labels),
            "MOFA+": best(factors, normalize(factors)),
        }
    return pd.DataFrame(table)


def patchseq(folder: Path) -> pd.DataFrame:
    """Neighbour purity on Patch-seq, which had no part in choosing the defaults."""
    mdata = md.read_h5mu(folder / "fusion" / "patchseq.h5mu")
    labels = np.asarray(mdata.obs["rna_family"], str)
    rna = peers.principal_components("rna", sparse.csr_array(mdata["rna"][mdata.obs_names].X))
    ephys = scale(mdata["ephys"][mdata.obs_names].X.astype(float))
    embeddings = {
        "cytolabe": cyl.tl.fuse_modalities(mdata, copy=True).obsm["X_fused_scaled"],
        "RNA alone": normalize(rna),
        "electrophysiology alone": normalize(ephys),
        "those two concatenated": np.hstack([normalize(rna), normalize(ephys)]),
    }
    return pd.DataFrame(
        {"patchseq": {key: neighbour_purity(nearest(each), labels) for key, each in embeddings.items()}}
    )


def thinned(folder: Path) -> pd.DataFrame:
    """Neighbour purity of the cells that kept 3% of one modality's counts, in three draws."""
    table = {}
    for name in LABELLED[:3]:
        counts, labels = load(folder, name)
        for seed in SEEDS:
            degraded, cells = thin_some_cells(counts, seed)
            ours = neighbour_purity(nearest(fused(degraded).obsm["X_fused_scaled"]), labels, cells)
            theirs = neighbour_purity(peers.wnn(degraded), labels, cells)
            table[name, seed] = {"cytolabe": ours, "muon WNN": theirs, "difference": ours - theirs}
    return pd.DataFrame(table).T


def held_out(folder: Path) -> pd.DataFrame:
    """Cross-validated R squared of every fifth gene and protein, from a state fitted without them."""
    table = {}
    for name in LABELLED:
        counts, _ = load(folder, name)
        hidden = {modality: np.arange(matrix.shape[1]) % 5 == 0 for modality, matrix in counts.items()}
        kept = {modality: matrix[:, ~hidden[modality]] for modality, matrix in counts.items()}
        result = fused(kept)
        states = {key: result.obsm[key] for key in ("X_fused", "X_fused_scaled")}
        states["X_fused, first 20 axes"] = states["X_fused"][:, :20]
        states["MOFA+"] = peers.mofa(kept)
        for modality in counts.keys() - {"atac"}:
            cases = {modality: counts[modality]}
            if modality == "rna":
                cases["rna, even depth"] = _at_even_depth(counts[modality])
            for case, matrix in cases.items():
                targets = peers.most_variable(peers.normalized(modality, matrix)[:, hidden[modality]], 200)
                table[name, case] = {method: _r_squared(state, targets) for method, state in states.items()}
    return pd.DataFrame(table).T.sort_index()


def _at_even_depth(counts: sparse.csr_array) -> sparse.csr_array:
    """Log-normalised values still depend on depth, which a state can predict without knowing any biology."""
    totals = counts.sum(axis=1)
    return thin(counts, np.minimum(np.quantile(totals, 0.05) / totals, 1), np.random.default_rng(0))


def _r_squared(state: np.ndarray, targets: np.ndarray) -> float:
    ridge = RidgeCV(np.geomspace(0.01, 1e5, 15), alpha_per_target=True)
    folds = KFold(5, shuffle=True, random_state=0)
    return r2_score(targets, cross_val_predict(ridge, state.astype(float) / state.std(), targets, cv=folds))

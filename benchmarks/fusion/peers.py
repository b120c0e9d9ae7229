"""The methods compared against: each modality alone, concatenated PCs, muon's WNN, MOFA+ and Harmony."""

import contextlib
import io
import tempfile

import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from .data import Counts, as_mudata
from .neighbours import N_NEIGHBORS


def normalized(name: str, counts: sparse.csr_array) -> np.ndarray | sparse.csr_array:
    """CLR for protein, log TF-IDF for ATAC, and log counts per median total for RNA."""
    if name == "adt":
        logged = np.log1p(counts.toarray())
        return logged - logged.mean(axis=1, keepdims=True)
    totals = np.maximum(counts.sum(axis=1), 1)
    scaled = counts * (np.median(totals) / totals)[:, None]
    if name == "atac":
        scaled = scaled * (counts.shape[0] / np.maximum((counts > 0).sum(axis=0), 1))
    return sparse.csr_array(scaled, dtype=np.float32).log1p()


def most_variable(values: np.ndarray | sparse.csr_array, count: int = 2000) -> np.ndarray:
    values = sparse.csr_array(values)
    variance = values.power(2).mean(axis=0) - values.mean(axis=0) ** 2
    return values[:, np.sort(np.argsort(-variance)[:count])].toarray()


def principal_components(name: str, counts: sparse.csr_array) -> np.ndarray:
    values = normalized(name, counts)
    values = values if name == "atac" else most_variable(values)
    return PCA(min(30, values.shape[1] - 1), random_state=0).fit_transform(values)


def wnn(counts: Counts) -> np.ndarray:
    """Each cell's neighbours in the weighted nearest-neighbour graph."""
    import muon

    mdata = as_mudata(counts)
    for name, adata in mdata.mod.items():
        adata.obsm["X_pca"] = normalize(principal_components(name, counts[name]))
        sc.pp.neighbors(adata, n_neighbors=N_NEIGHBORS, use_rep="X_pca")
        adata.obsp["distances"] = sparse.csr_matrix(adata.obsp["distances"])  # muon fails on sparse arrays
    muon.pp.neighbors(mdata, n_neighbors=N_NEIGHBORS)
    graph = mdata.obsp["distances"]
    rows = zip(
        np.split(graph.indices, graph.indptr[1:-1]), np.split(graph.data, graph.indptr[1:-1]), strict=True
    )
    return np.array(
        [
            cells[cells != cell][np.argsort(distances[cells != cell])][:N_NEIGHBORS]
            for cell, (cells, distances) in enumerate(rows)
        ]
    )


def mofa(counts: Counts) -> np.ndarray:
    """Twenty factors from up to 2,000 normalised features of each modality."""
    import muon

    mdata = as_mudata({name: most_variable(normalized(name, matrix)) for name, matrix in counts.items()})
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        muon.tl.mofa(mdata, n_factors=20, use_var=None, use_float32=True, outfile=f"{folder}/model.hdf5")
    return mdata.obsm["X_mofa"]


def run_harmony(components: np.ndarray, batches: pd.DataFrame) -> np.ndarray:
    import harmonypy

    return harmonypy.run_harmony(components, batches, list(batches), verbose=False).Z_corr


def harmony(counts: Counts, batches: pd.DataFrame) -> list[np.ndarray]:
    """Corrected PCs side by side: each modality's as they are or of unit length, and likewise the result."""
    components = [principal_components(*each) for each in counts.items()]
    results = [
        run_harmony(np.hstack(each), batches) for each in (components, list(map(normalize, components)))
    ]
    return [*results, *map(normalize, results)]

"""The labelled data sets, and the ways they are degraded."""

from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
from scipy import sparse

import cytolabe as cyl
from cytolabe._fusion.learned.sensor.thinning import thin

LABELLED = ("cite_liu", "cite_wang", "teaseq", "snare_cortex")

Counts = dict[str, sparse.csr_array]


def load(folder: Path, name: str, *, whole: bool = False, first: int = 0) -> tuple[Counts, np.ndarray]:
    """Each modality's counts, aligned by cell name, and the authors' cell types."""
    mdata = md.read_h5mu(folder / "fusion" / f"{name}.h5mu")
    cells = mdata.obs_names[_rows(name, whole, first)]
    if name == "patchseq":
        return {"rna": sparse.csr_array(mdata["rna"][cells].X)}, np.asarray(mdata.obs["rna_family"], str)
    counts = {modality: sparse.csr_array(adata[cells].X) for modality, adata in mdata.mod.items()}
    return counts, np.asarray(mdata.obs.loc[cells, "cell_type"], str)


def load_obs(folder: Path, name: str, *, whole: bool = False, first: int = 0) -> pd.DataFrame:
    """The annotations of the cells that `load` gives."""
    return md.read_h5mu(folder / "fusion" / f"{name}.h5mu").obs.iloc[_rows(name, whole, first)].astype(str)


def _rows(name: str, whole: bool, first: int) -> slice:
    return slice(first, None, 4 if name == "cite_liu" and not whole else 1)


def as_mudata(matrices: dict) -> md.MuData:
    modalities = {name: ad.AnnData(matrix) for name, matrix in matrices.items()}
    for name, adata in modalities.items():
        adata.var_names = [f"{name}{column}" for column in range(adata.n_vars)]
    return md.MuData(modalities)


def fused(counts: Counts, **options) -> md.MuData:
    mdata = as_mudata(counts)
    cyl.tl.fuse_modalities(mdata, **options)
    return mdata


def thin_some_cells(counts: Counts, seed: int) -> tuple[Counts, np.ndarray]:
    """In each of two modalities, another 15% of the cells keep 3% of their counts."""
    rng = np.random.default_rng(seed)
    n_cells = counts["rna"].shape[0]
    hit = rng.permutation(n_cells)[: 2 * int(0.15 * n_cells)].reshape(2, -1)
    thinned = {
        name: thin(matrix, np.where(np.isin(np.arange(n_cells), cells), 0.03, 1), rng)
        for (name, matrix), cells in zip(counts.items(), hit, strict=True)
    }
    return thinned, np.isin(np.arange(n_cells), hit)


def split_in_halves(counts: Counts, seed: int) -> tuple[Counts, Counts]:
    rng = np.random.default_rng(seed)
    first = {name: thin(matrix, np.full(matrix.shape[0], 0.5), rng) for name, matrix in counts.items()}
    return first, {name: counts[name] - half for name, half in first.items()}

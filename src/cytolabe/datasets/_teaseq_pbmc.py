"""Blood cells measured by TEA-seq."""

from os import PathLike
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from ._download import fetch
from ._modalities import combine

_BASE_URL = (
    "https://raw.githubusercontent.com/PYangLab/Matilda/3125eb6e1a7c4e8b496c42dbfd8c5dc5350516c8/data/TEAseq/"
)
_FILES = {
    "train_rna.h5": "9900d20e98ed95161c6014fa5d29b129cc0c56a20375fe82c00fe2c48410839e",
    "train_adt.h5": "c271c755a4eb8a2bfa249f0cde001bee22e5b2ac87ed215e2e03c751a0b29905",
    "train_cty.csv": "9ef102307223cdbafe74f985c4d3026d10a4ded7089d6e0e3f1cef8dcc8211bc",
}


def teaseq_pbmc(folder: str | PathLike | None = None, *, base_url: str = _BASE_URL) -> MuData:
    """Human blood cells (PBMCs), each with its RNA and its surface proteins, measured by TEA-seq.

    The cells are from Swanson et al. (2021), as distributed with Matilda. The download is 2.8 MB.

    Parameters
    ----------
    folder
        Where the three files are, or are to be saved; by default `fusion/teaseq` in the folder that the
        environment variable `CYTOLABE_DATA` names, or else in the user's cache.
    base_url
        Where to download missing files from, such as a mirror.

    Returns
    -------
    Counts of 9,855 genes (`rna`) and 46 antibodies (`adt`) in 1,262 cells, with the published labels in
    `obs["cell_type"]`.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> mdata = cyl.datasets.teaseq_pbmc()
    >>> mdata["rna"].shape, mdata["adt"].shape
    ((1262, 9855), (1262, 46))
    """
    rna_file, adt_file, labels_file = fetch("fusion/teaseq", base_url, _FILES, folder)
    mdata = combine({"rna": _read_assay(rna_file), "adt": _read_assay(adt_file)})
    mdata.obs["cell_type"] = pd.Categorical(pd.read_csv(labels_file)["x"])
    return mdata


def _read_assay(path: Path) -> AnnData:
    with h5py.File(path) as file:
        cells, features = (list(file["matrix"][key].asstr()[:]) for key in ("barcodes", "features"))
        counts = sparse.csr_matrix(file["matrix/data"][:].T, dtype=np.float32)
    return AnnData(counts, obs=pd.DataFrame(index=cells), var=pd.DataFrame(index=features))

"""Nuclei of the mouse cortex, measured by SNARE-seq."""

import os
from os import PathLike
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem
from scipy import sparse

from ._download import fetch

_BASE_URL = "https://raw.githubusercontent.com/PeterZZQ/scMoMaT/dbd954de4b1be415cdea543baf2856df0fda6992/data/real/MOp_5batches/"
_FILES = {
    "GxC1.npz": "44e48e6243954feafe0541f33b6b116093ca1ed4a25fc2f3ca146d89d1ab1bab",
    "genes.txt": "9d722d1d281f5ff152dc8a1fb257fec883b8aa28ea3f4f79783d0595dd8b4833",
    "meta_c1.csv": "05ea13be8042f66ee51516ccf9fd28ca43972498a69748a9e89b5b1ca280b037",
}
_SUBFOLDER = "fusion/snare_cortex"
_COLUMNS = {"Batch": "batch", "Ident": "ident", "cluster (remapped)": "cell_type"}


def snare_cortex(folder: str | PathLike | None = None, *, base_url: str = _BASE_URL) -> AnnData:
    """The RNA of nuclei from the adult mouse cortex, measured by SNARE-seq, to map onto `xenium_brain`.

    The nuclei are from Chen et al. (2019), as distributed with scMoMaT. The download is 3 MB. Nothing is
    downloaded if `CYTOLABE_DATA` names a folder with the benchmarks' `fusion/snare_cortex.h5mu`, which holds
    the same data, and no `folder` is given.

    Parameters
    ----------
    folder
        Where the three files are, or are to be saved; by default `fusion/snare_cortex` in the folder that
        the environment variable `CYTOLABE_DATA` names, or else in the user's cache.
    base_url
        Where to download missing files from, such as a mirror.

    Returns
    -------
    UMI counts of 1,677 genes in 10,309 nuclei. `obs` has each one's library in `batch`, the authors' cluster
    in `ident`, and scMoMaT's broader type in `cell_type`, where `"Mis"` stands for miscellaneous nuclei.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.datasets.snare_cortex().shape
    (10309, 1677)
    """
    if folder is None and (data_folder := os.environ.get("CYTOLABE_DATA")):
        converted = Path(data_folder, f"{_SUBFOLDER}.h5mu").expanduser()
        if converted.exists():
            return _read_converted(converted)
    counts_file, genes_file, cells_file = fetch(_SUBFOLDER, base_url, _FILES, folder)
    cells = pd.read_csv(cells_file, index_col=0)[list(_COLUMNS)].rename(columns=_COLUMNS)
    return AnnData(
        sparse.csr_matrix(sparse.load_npz(counts_file).T, dtype=np.float32),
        obs=cells.astype("category"),
        var=pd.DataFrame(index=genes_file.read_text().split()),
    )


def _read_converted(path: Path) -> AnnData:
    with h5py.File(path) as file:
        adata = read_elem(file["mod/rna"])
        adata.obs = read_elem(file["obs"])[list(_COLUMNS.values())]
    return adata

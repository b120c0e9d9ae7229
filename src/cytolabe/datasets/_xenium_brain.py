"""A Xenium section."""

from os import PathLike

import numpy as np
import pandas as pd
from anndata import AnnData

from ._download import fetch

_BASE_URL = "https://raw.githubusercontent.com/drighelli/SpatialExperiment/3f497acdd98cedbb7e712b59f56bc8fbf9eacfd7/inst/extdata/10xXenium/"
_FILES = {
    "cell_feature_matrix.h5": "c46affded533ee3802a8136ab61b51868831a9cd07226121f5426c81bccde12d",
    "cells.csv.gz": "9fbeb446c201e12802808ae58d027daaeb7b90051a09c3d4c74bcf46aec253f2",
}
_FEWEST_COUNTS = 20


def xenium_brain(folder: str | PathLike | None = None, *, base_url: str = _BASE_URL) -> AnnData:
    """Part of a coronal section of the mouse brain, with cortex and hippocampus, measured by Xenium.

    The section is from 10x Genomics. The download is 4.6 MB, from an unmerged pull request to the
    SpatialExperiment repository. That address may not last, so keep your copy of the files.

    Parameters
    ----------
    folder
        Where the two files are, or are to be saved; by default `xenium` in the folder that the
        environment variable `CYTOLABE_DATA` names, or else in the user's cache.
    base_url
        Where to download missing files from, such as a mirror.

    Returns
    -------
    Counts of 248 genes, without control probes, in the 36,362 cells that have 20 counts or more.
    `obsm["spatial"]` is in micrometres.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.datasets.xenium_brain().shape
    (36362, 248)
    """
    import scanpy as sc  # takes seconds

    counts_file, cells_file = fetch("xenium", base_url, _FILES, folder)
    adata = sc.read_10x_h5(counts_file)
    cells = pd.read_csv(cells_file, dtype={"cell_id": str}).set_index("cell_id").loc[adata.obs_names]
    adata.obsm["spatial"] = np.array(cells[["x_centroid", "y_centroid"]], order="C")
    return adata[np.ravel(adata.X.sum(axis=1)) >= _FEWEST_COUNTS].copy()

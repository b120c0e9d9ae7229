"""The intestinal villus."""

from os import PathLike

import pandas as pd
from anndata import AnnData

from ._count_table import read_counts
from ._download import fetch

_BASE_URL = "https://raw.githubusercontent.com/rajewsky-lab/novosparc/a3c9f3d76e59c7a601cfcd0e211630e2458d79a3/novosparc/datasets/intestine/"
_FILES = {
    "dge.tsv.gz": "1dcc550ee7018b9f1f82f579d42df1862c3dc96d400825c5e6d789143ea00a87",
    "zones.tsv": "8c08e2d290faa6dbac7ca9c4f6d9e2293978735ff8410eb842500595c83fb21b",
}


def intestine(folder: str | PathLike | None = None, *, base_url: str = _BASE_URL) -> AnnData:
    """Enterocytes of the mouse small intestine, from the crypt to the tip of the villus.

    The cells are from Moor et al. (2018), as distributed with novoSpaRc. The download is 3.5 MB.

    Parameters
    ----------
    folder
        Where the two files are, or are to be saved; by default `intestine` in the folder that the
        environment variable `CYTOLABE_DATA` names, or else in the user's cache.
    base_url
        Where to download missing files from, such as a mirror.

    Returns
    -------
    UMI counts of 27,998 genes in 1,383 cells. `obs["zone"]` runs from 0, the crypt, to 6, the tip; the
    authors inferred it from landmark genes.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.datasets.intestine().shape
    (1383, 27998)
    """
    counts_file, zones_file = fetch("intestine", base_url, _FILES, folder)
    adata = read_counts(counts_file, has_header=True)
    # The files go together row by row. Joined by their barcodes, the zones match no marker, so neither
    # list of barcodes is trusted.
    adata.obs_names = [f"cell{cell}" for cell in range(adata.n_obs)]
    adata.obs["zone"] = pd.read_csv(zones_file, sep="\t")["zone"].to_numpy()
    return adata

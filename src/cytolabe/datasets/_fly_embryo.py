"""The fly embryo."""

from os import PathLike

import numpy as np
import pandas as pd
from anndata import AnnData

from ._count_table import read_counts
from ._download import fetch

_BASE_URL = "https://raw.githubusercontent.com/dream-sctc/Data/7710e8ff2168e0d0ee0578cecfa90deb23c80699/drosophila_data/"
_FILES = {
    "data/dge_raw.txt.gz": "7a0e75fd400bbf3a1da601bdfe5e6e9a63900253ffb7f7834a781724a6ec67b8",
    "cv/cell_ids.csv": "e7bd8e531f8bf21ee004d9abe4fab6e2acf6abcd531ae32bb1fdb90568d7c9cb",
    "data/bdtnp.txt.gz": "92a1cbfcf0fb8a965a93d19cdb2e444f6cefb64807cb819c33690074e49dd8ef",
    "data/geometry.txt.gz": "ebd558982f969b1b628e2d765ecbd0414081e3df69e939d0381b24e94780f0c9",
}


def fly_embryo(folder: str | PathLike | None = None, *, base_url: str = _BASE_URL) -> tuple[AnnData, AnnData]:
    """Cells of the stage 6 *Drosophila* embryo, and the BDTNP virtual embryo to map them onto.

    The cells are from Karaiskos et al. (2017) and the atlas from Fowlkes et al. (2008), as distributed for
    the DREAM Single Cell Transcriptomics Challenge. The download is 4.7 MB.

    Parameters
    ----------
    folder
        Where the four files are, or are to be saved; by default `fly` in the folder that the
        environment variable `CYTOLABE_DATA` names, or else in the user's cache.
    base_url
        Where to download missing files from, such as a mirror.

    Returns
    -------
    adata
        UMI counts of 8,924 genes in 1,297 cells.
    atlas
        84 genes at the 3,039 nuclei of one half of the embryo. In `obsm["spatial"]`, x runs from anterior to
        posterior and z from ventral to dorsal. Site 2960 lies, as published, on the other half.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.fly_embryo()
    >>> adata.shape, atlas.shape
    ((1297, 8924), (3039, 84))
    """
    counts_file, names_file, atlas_file, geometry_file = fetch("fly", base_url, _FILES, folder)
    adata = read_counts(counts_file, has_header=False)
    adata.obs_names = list(pd.read_csv(names_file)["cell"])
    markers = pd.read_csv(atlas_file, sep="\t")
    # The rest of the geometry is the other half, which has no measurements.
    geometry = pd.read_csv(geometry_file, sep=" ", nrows=len(markers))
    atlas = AnnData(
        markers.to_numpy(np.float32),
        var=pd.DataFrame(index=list(markers.columns)),
        obsm={"spatial": np.array(geometry, order="C")},
    )
    return adata, atlas

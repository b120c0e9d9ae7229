"""Each type's expression within the spots."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._data.atlas import on_sites
from .._data.counts import read_counts
from .._runtime.messages import preview
from .._spatial.types.spots import counts_of_type
from .._store.composition import read_profiles


def type_expression(
    shares: AnnData, atlas: AnnData, cell_type: str, *, genes: str | Iterable[str] | None = None
) -> AnnData:
    """The counts in each spot that came from one cell type.

    Each measured count is split among the types, in proportion to their shares of the spot's cells and their
    mean counts in the reference. Over all types, the parts add up to what was measured.

    Parameters
    ----------
    shares, atlas
        The result of `tl.deconvolve`, and the spots that it was given, or the same subset of both.
    cell_type
        One of `shares.var_names`.
    genes
        By default, all that the cells and the spots share.

    Returns
    -------
    Spots x genes, sparse, with the type's share of each spot's cells in `obs["share"]`. Spots that were not
    deconvolved are 0.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> adata.obs["layer"] = atlas.obs["germ_layer"][adata.obs["true_site"]].array
    >>> shares = cyl.tl.deconvolve(adata[:1000], adata[1000:], "layer")
    >>> cyl.get.type_expression(shares, adata[1000:], "mesoderm", genes=["gap1", "dv1"]).shape
    (500, 2)
    """
    profiles = read_profiles(shares)
    if not shares.obs_names.equals(atlas.obs_names):
        raise ValueError("`shares` and `atlas` hold different spots. Pass the same spots, in the same order.")
    if str(cell_type) not in shares.var_names:
        raise KeyError(f"{cell_type!r} is not among the types, which are {preview(shares.var_names)}.")
    spots = read_counts(
        atlas,
        "atlas",
        option="atlas_layer",
        layer=profiles.params.get("atlas_layer"),
        gene_symbols=profiles.params.get("atlas_gene_symbols"),
    )
    columns = spots.find(profiles.genes if genes is None else genes)
    names = spots.names[columns]
    in_profiles = profiles.genes.get_indexer(names)
    if (in_profiles < 0).any():
        raise KeyError(
            f"The genes {preview(names[in_profiles < 0])} are not detected in both the cells and the spots, "
            "so they cannot be split. Leave them out of `genes`."
        )
    index = shares.var_names.get_loc(str(cell_type))
    cell_shares = np.asarray(shares.X)
    split = partial(counts_of_type, means=profiles.means[:, in_profiles], index=index)
    parts = spots.matrix.counts().select(columns=columns).map(split, cell_shares)
    values = sparse.csr_matrix(sparse.vstack([part for _, part in parts]))
    result = on_sites(atlas, values, pd.DataFrame(index=names.to_numpy(object)))
    result.obs["share"] = cell_shares[:, index]
    return result

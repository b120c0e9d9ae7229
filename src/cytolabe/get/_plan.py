"""The transport plan as a matrix."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._data.cells import Cells, find_cells
from .._runtime.memory import check_fits
from .._runtime.options import whole_number
from .._store.map import read_map


def plan(
    adata: AnnData, *, cells: Cells | None = None, top_k: int | None = None, atlas_key: str = "atlas"
) -> np.ndarray | sparse.csr_array:
    """Rebuild the plan from its factors.

    Parameters
    ----------
    adata
        Mapped cells.
    cells
        Names, positions or a mask of the rows to return; all by default.
    top_k
        Keep only each row's `top_k` likeliest sites. They keep their probabilities, so a row's sum shows how
        much of it was kept.
    atlas_key
        The `key_added` of the mapping.

    Returns
    -------
    Cells by sites in float32, with rows that sum to 1; with `top_k`, a sparse array.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas, temperature=0.1)
    >>> cyl.get.plan(adata, cells=[0, 1]).shape
    (2, 3000)
    """
    factored = read_map(adata, atlas_key).plan
    if cells is not None:
        factored = factored.select(find_cells(adata.obs_names, cells))
    n_cells, n_sites = factored.shape
    if top_k is None:
        remedy = "Ask for some `cells`, or for each cell's `top_k` sites."
        check_fits(4 * n_cells * n_sites, f"The plan of {n_cells:,} cells by {n_sites:,} sites", remedy)
        return factored.rows()
    top_k = whole_number("top_k", top_k)
    what = f"The top {top_k:,} sites of {n_cells:,} cells"
    check_fits(12 * n_cells * min(top_k, n_sites), what, "Ask for some `cells`, or lower `top_k`.")
    return factored.top_k(top_k)

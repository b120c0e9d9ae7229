"""The sites that each cell may have come from."""

import numpy as np
from scipy import sparse

from .._data.cells import Cells, find_cells
from .._data.modalities import Data
from .._runtime.memory import check_fits
from .._store.map import read_map
from .._store.positions import calibrated

_BYTES_PER_ENTRY = 10  # in its block, and again once the blocks are stacked
_PILOT_CELLS = 100
_SHORTEST_STEP = 16  # so that the pilot is a small part of the work


def likely_sites(
    adata: Data,
    *,
    mass: float = 0.9,
    cells: Cells | None = None,
    known: str | None = None,
    atlas_key: str = "atlas",
) -> sparse.csr_array:
    """A set of sites for each cell, such that a share `mass` of the cells have their true site in it.

    The share is over all the mapped cells, not for each: that keeps the sets as small as they can be.

    Parameters
    ----------
    adata
        Mapped cells.
    mass
        The coverage to aim at.
    cells
        Names, positions or a mask; all by default.
    known
        A key of `obsm` with some cells' true positions, and NaN for the rest. If these are a random sample,
        calibrating on them makes the coverage exact, up to sampling error. By default the calibration uses
        held-out sites of the atlas, noised to the cells' level.
    atlas_key
        The `key_added` of the mapping.

    Returns
    -------
    Cells by sites, sparse and boolean. An empty cell has no sites.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> cyl.get.likely_sites(adata, mass=0.9).shape
    (1500, 3000)
    """
    stored = read_map(adata, atlas_key)
    rows = find_cells(adata.obs_names, slice(None) if cells is None else cells)
    posterior, threshold = calibrated(adata, stored, rows, known=known, mass=mass)
    if len(rows) >= _SHORTEST_STEP:  # a few cells tell how large the result will be
        step = max(_SHORTEST_STEP, len(rows) // _PILOT_CELLS)
        n_entries = step * posterior.select(np.s_[::step]).above(threshold).nnz
        what = f"About {n_entries:,} likely sites of {len(rows):,} cells"
        check_fits(_BYTES_PER_ENTRY * n_entries, what, "Ask for some `cells`, or for less `mass`.")
    sets = posterior.above(threshold)
    sets.data[np.repeat(stored.empty[rows], np.diff(sets.indptr))] = False
    sets.eliminate_zeros()
    return sets

"""Give each cell one site."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.atlas import per_site
from .._data.modalities import Data
from .._store.map import read_map, write_assignment
from .._transport.assignment import assign, whole_shares


def assign_cells(
    adata: Data, atlas: Data, *, capacity: str | ArrayLike | None = None, atlas_key: str = "atlas"
) -> None:
    """Assign each cell to one site, so that every site gets exactly its capacity, at a low total cost.

    With more cells than places, the rest stay unassigned; with fewer, the capacities are upper limits.
    Up to 2,000 cells and places the cost is the lowest possible.

    Parameters
    ----------
    adata, atlas
        Mapped cells, and their atlas.
    capacity
        The number of cells at each site, or a column of `atlas.obs` that holds it. By default, what the plan
        sends there of these cells, rounded.
    atlas_key
        The `key_added` of the mapping.

    Returns
    -------
    Writes the sites' names to `obs["atlas_assigned_site"]`.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo(100, n_sites=50)
    >>> cyl.tl.map_to_atlas(adata, atlas, temperature=0.1)
    >>> cyl.tl.assign_cells(adata, atlas, capacity=[2] * 50)
    >>> set(adata.obs["atlas_assigned_site"].value_counts())
    {2}
    """
    stored = read_map(adata, atlas_key)
    stored.coordinates(atlas)
    plan = stored.plain_plan.select(~stored.empty)
    site_of = np.full(adata.n_obs, -1)
    if not plan.shape[0]:
        raise ValueError("There is no cell with any expression to assign. Check how `adata` was subset.")
    if capacity is None:
        places = whole_shares(plan.apply_transposed().mass, plan.shape[0])
    else:
        places = per_site(atlas, capacity, "capacity")
        if (places % 1).any():
            raise ValueError("`capacity` must be whole numbers of cells. Round it, or leave it out.")
    sites = plan.site_points(stored.record["temperature"])
    site_of[~stored.empty] = assign(plan.cell_factors, sites, places.astype(np.int64))
    codes, names = pd.factorize(atlas.obs_names)
    write_assignment(
        adata, atlas_key, pd.Categorical.from_codes(np.where(site_of < 0, -1, codes[site_of]), names)
    )

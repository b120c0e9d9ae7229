"""Place new cells with a saved fit."""

from copy import deepcopy
from dataclasses import replace
from typing import Literal

import numpy as np

from .._data.lazy import load_annotations
from .._data.modalities import Data
from .._numerics.moments import squared_norms
from .._spatial.cells.placed import finish
from .._store.map import read_map, wants_matrix, write_map
from .._store.record import check_key, check_writable, copy_of

_KNOWN_CELLS = 100  # each gives the same scale for the masses, unless its own has underflowed


def place_cells(
    adata: Data,
    reference: Data,
    atlas: Data,
    *,
    store_plan: bool | Literal["auto"] = "auto",
    atlas_key: str = "atlas",
    copy: bool = False,
) -> Data | None:
    """Place new cells with an earlier mapping, without solving again.

    Each cell's row depends on that cell alone, so the reference's own cells get their own rows back. The new
    cells should come from the same assay. They are brought onto the scale that the fit saw, or refused.

    Parameters
    ----------
    adata
        The new cells.
    reference
        Mapped cells. Only the fit is read, so a single one of them will do.
    atlas
        Their atlas.
    store_plan, copy
        As in `map_to_atlas`.
    atlas_key
        The `key_added` of the mapping, and of the result.

    Returns
    -------
    `None`, or with `copy` the annotated copy. Writes the slots of `map_to_atlas`; `uns` holds the reference's
    record.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> reference = cyl.tl.map_to_atlas(adata[:1000], atlas, copy=True)
    >>> cyl.tl.place_cells(adata[1000:], reference, atlas, copy=True).obsm["X_atlas"].shape
    (500, 3)
    """
    stored = read_map(reference, atlas_key)
    with_matrix = wants_matrix(store_plan, adata.n_obs, atlas.n_obs)
    stored.coordinates(atlas)
    load_annotations(adata)
    check_writable(adata, copy=copy)
    check_key(atlas_key, adata)
    if not stored.is_cellwise:
        raise ValueError(
            "A reconstruction, or a fit made with `groupby`, `fused_key` or `structure`, cannot take cells "
            "one by one. Map the old and the new cells together."
        )
    encoder = stored.encoder()
    encoded = encoder.encode(adata)
    if encoded.empty.all():
        raise ValueError("None of the new cells has any expression. Check `adata` and its layers.")
    plan = replace(stored.plain_plan, cell_factors=encoder.points(encoded.scaled), cell_mass=None)
    temperature = stored.record["temperature"]
    if softness := stored.record["relax_cells"]:
        # A cell's mass follows from its normaliser, on the scale that the reference's cells set.
        known = stored.plain_plan.select(np.flatnonzero(~stored.empty)[:_KNOWN_CELLS])
        new, old = (
            softness * (each.logsumexp() - squared_norms(each.cell_factors) / temperature)
            for each in (plan, known)
        )
        plan = replace(plan, cell_mass=np.exp(new + np.max(np.log(known.masses + 1e-300) - old)))
    placed = finish(
        plan, temperature, stored.sites, stored.landmarks, empty=encoded.empty, with_matrix=with_matrix
    )
    result = copy_of(adata) if copy else adata
    write_map(
        result,
        atlas_key,
        deepcopy(dict(stored.record)),
        placed,
        kind="map",
        site_names=atlas.obs_names,
        empty=encoded.empty,
        totals=encoded.totals(),
    )
    return result if copy else None

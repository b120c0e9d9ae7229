"""The object that `deconvolve` returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.atlas import on_sites
from .._data.cell_types import SharedCounts, flag_few_cells
from .._spatial.types.reference import shrunk_profiles
from .._spatial.types.spots import Composition


class StoredProfiles(NamedTuple):
    """Types x genes mean counts of a cell, the genes' names in the atlas, and how that was read."""

    means: np.ndarray
    genes: pd.Index
    params: Mapping[str, Any]


def composition_on_sites(
    atlas: AnnData,
    rows: np.ndarray,
    found: Composition,
    shared: SharedCounts,
    gene_names: pd.Index,
    colors: np.ndarray | None,
    params: Mapping[str, Any],
) -> AnnData:
    """Spots x types, with NaN outside the atlas's `rows`."""

    def filled(values: np.ndarray) -> np.ndarray:
        result = np.full((atlas.n_obs, *values.shape[1:]), np.nan, np.float32)
        result[rows] = values
        return result

    columns = {
        "n_reference_cells": np.maximum(shared.n_cells.round(), 1).astype(int),
        "few_cells": flag_few_cells(shared.names, shared.n_cells),
    }
    result = on_sites(
        atlas, filled(found.cells), pd.DataFrame(columns, index=[str(name) for name in shared.names])
    )
    if colors is not None:
        result.var["color"] = colors
    result.layers["standard_error"] = filled(found.errors)
    result.layers["rna"] = filled(found.rna)
    result.obs["deconvolve_fit"] = filled(found.fit)
    sizes = shared.totals.sum(axis=1) / shared.n_cells
    result.varm["mean_counts"] = (shrunk_profiles(shared.totals) * sizes[:, None]).astype(np.float32)
    result.uns["deconvolve"] = {
        "params": {name: value for name, value in params.items() if value is not None},
        "genes": gene_names[shared.site_columns].to_numpy(object),
        "n_types": result.n_vars,
    }
    return result


def read_profiles(shares: AnnData) -> StoredProfiles:
    """What `composition_on_sites` kept of the types."""
    record = shares.uns.get("deconvolve")
    if record is None or "mean_counts" not in shares.varm or shares.n_vars != record["n_types"]:
        raise ValueError(
            "This is not a result of `cytolabe.tl.deconvolve` with all of its types. Run that again."
        )
    return StoredProfiles(np.asarray(shares.varm["mean_counts"]), pd.Index(record["genes"]), record["params"])

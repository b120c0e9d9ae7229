"""The slots of projected genes."""

import numpy as np
from anndata import AnnData

from .._data.lazy import load_annotations
from .._transport.plan import SUPPORTED_SHARE
from .map import StoredMap
from .record import FORMAT_VERSION


def write_projection(
    projected: AnnData,
    key: str,
    stored: StoredMap,
    *,
    mass: np.ndarray,
    reliability: np.ndarray,
    smooth: float,
    target: float,
) -> None:
    """Mark an object of projected genes with where they came from and how far they can be trusted."""
    projected.obs[f"{key}_mass"] = mass
    projected.obs[f"{key}_supported"] = mass >= SUPPORTED_SHARE * mass.mean()
    projected.var[f"{key}_marker"] = projected.var_names.isin(stored.record["markers"]["cell_name"])
    projected.var[f"{key}_reliability"] = reliability
    projected.uns["projection"] = {
        "format_version": FORMAT_VERSION,
        "atlas_key": key,
        "fit_id": stored.record["fit_id"],
        **{
            name: stored.record["params"][name]
            for name in ("spatial_key", "library_key")
            if name in stored.record["params"]
        },
        "smooth": smooth,
        "target_sum": target,
    }


def supported_sites(sites: AnnData) -> np.ndarray:
    """Which sites of a projection receive enough cells; all the sites of anything else."""
    return _projection_column(sites, "obs", "supported", default=True)


def marker_genes(sites: AnnData) -> np.ndarray:
    """Which genes of a projection helped to build the plan."""
    return _projection_column(sites, "var", "marker", default=False)


def reliabilities(sites: AnnData) -> np.ndarray:
    """How far each gene of a projection rises above sampling noise; 1 for the genes of anything else."""
    return _projection_column(sites, "var", "reliability", default=1.0)


def projection_param(sites: AnnData, name: str) -> str | None:
    """The `spatial_key` or `library_key` that a projection's mapping had."""
    return sites.uns.get("projection", {}).get(name)


def _projection_column(sites: AnnData, axis: str, name: str, *, default: float) -> np.ndarray:
    load_annotations(sites)
    table = getattr(sites, axis)
    column = f"{sites.uns.get('projection', {}).get('atlas_key')}_{name}"
    return table[column].to_numpy(type(default)) if column in table else np.full(len(table), default)

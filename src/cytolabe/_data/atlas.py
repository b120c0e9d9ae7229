"""The geometry of an atlas."""

import logging
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .._runtime.messages import preview
from .._runtime.options import entry
from .._runtime.tasks import is_dask
from .._spatial.tissue import Sites
from .columns import obs_groups
from .expression import Expression
from .lazy import load_annotations

logger = logging.getLogger("cytolabe")


def coordinates_of(atlas: AnnData, spatial_key: str) -> np.ndarray:
    """The sites' coordinates, checked, as float64 with one to three columns."""
    load_annotations(atlas)
    where = f"obsm[{spatial_key!r}]"
    if spatial_key not in atlas.obsm and (annotates := atlas.uns.get("spatialdata_attrs")):
        raise KeyError(
            f"This SpatialData table has no coordinates in {where}. Add them: `table.obsm['spatial'] = "
            f"spatialdata.get_centroids(sdata[{annotates['region']!r}]).compute()"
            f".loc[table.obs[{annotates['instance_key']!r}]].to_numpy()`."
        )
    if spatial_key not in atlas.obsm:
        raise KeyError(
            f"The atlas has no coordinates in {where}. Put them there, or pass `spatial_key`; "
            f"its obsm holds {list(atlas.obsm)}."
        )
    coordinates = np.array(atlas.obsm[spatial_key], np.float64).reshape(atlas.n_obs, -1)
    if not 1 <= coordinates.shape[1] <= 3:
        raise ValueError(
            f"The atlas's {where} has {coordinates.shape[1]} columns. Keep only x, y and, in 3-D, z."
        )
    missing = ~np.isfinite(coordinates).all(axis=1)
    if missing.any():
        raise ValueError(
            f"The atlas's {where} has NaN or infinite coordinates at the sites "
            f"{preview(atlas.obs_names[missing])}. Remove those sites."
        )
    return coordinates


def slides_of(atlas: AnnData, library_key: str | None) -> tuple[np.ndarray, pd.Index]:
    """Each site's slide, numbered from 0, and the slides' names."""
    return obs_groups(atlas, library_key, "library_key")


def without_failed(sites: Sites, failed: np.ndarray) -> Sites:
    """Close the sites at which nothing was measured, so that they are no evidence and receive no cells."""
    density = np.where(failed, 0, sites.density)
    if not density.any():
        raise ValueError("Every site that `density` leaves open is empty in the atlas. Open some others.")
    if n_closed := np.count_nonzero(sites.density[failed]):
        logger.warning("%d sites have no expression at all. They receive no cells.", n_closed)
    return replace(sites, density=density)


def on_sites(atlas: AnnData, values: np.ndarray | None, var: pd.DataFrame) -> AnnData:
    """Values at the sites, with copies of the atlas's `obs`, `obsm` and image."""
    uns = {key: deepcopy(atlas.uns[key]) for key in ("spatial", "spatialdata_attrs") if key in atlas.uns}
    obsm = {name: value.compute() if is_dask(value) else value.copy() for name, value in atlas.obsm.items()}
    return AnnData(values, obs=atlas.obs.copy(), var=var, obsm=obsm, uns=uns)


def site_density(
    atlas: AnnData, density: str | ArrayLike | None, layer: str | None = None, *, name: str = "density"
) -> np.ndarray:
    """One non-negative number for each site."""
    if density is None:
        return np.ones(atlas.n_obs)
    if isinstance(density, str) and density == "counts" and density not in atlas.obs:
        expression = Expression.of(atlas, layer, False, "atlas")
        if not expression.is_whole:
            raise ValueError(
                "density='counts' needs raw counts in the atlas. Name their layer with `atlas_layer`."
            )
        density = expression.totals
    elif isinstance(density, str):
        density = entry(atlas.obs, "atlas.obs", density, name)
    elif (
        isinstance(density, pd.Series)
        and density.index.is_unique
        and atlas.obs_names.isin(density.index).all()
    ):
        density = density.loc[atlas.obs_names]
    values = np.asarray(density)
    if values.size != atlas.n_obs or values.dtype.kind not in "biuf":
        raise ValueError(
            f"`{name}` has {values.size:,} values of type {values.dtype}. Give one number for each of the "
            f"{atlas.n_obs:,} sites."
        )
    values = values.astype(np.float64).ravel()
    if not (np.isfinite(values).all() and values.min() >= 0 and values.max() > 0):
        raise ValueError(
            f"`{name}` must be finite and not negative, and positive somewhere. Use 0 to close a site."
        )
    return values

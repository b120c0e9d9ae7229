"""The geometry of an atlas."""

import numpy as np
from anndata import AnnData

from ._genes import preview


def coordinates_of(atlas: AnnData, spatial_key: str) -> np.ndarray:
    """The sites' coordinates, checked, as float64 with one to three columns."""
    if spatial_key not in atlas.obsm:
        raise KeyError(
            f"The atlas has no coordinates in obsm[{spatial_key!r}]. Put them there, or pass `spatial_key`; "
            f"its obsm holds {list(atlas.obsm)}."
        )
    coordinates = np.asarray(atlas.obsm[spatial_key], np.float64).reshape(atlas.n_obs, -1)
    if not 1 <= coordinates.shape[1] <= 3:
        raise ValueError(
            f"The atlas's obsm[{spatial_key!r}] has {coordinates.shape[1]} columns. Keep only x, y and, in 3-D, z."
        )
    missing = ~np.isfinite(coordinates).all(axis=1)
    if missing.any():
        raise ValueError(
            f"The atlas's obsm[{spatial_key!r}] has NaN or infinite coordinates at the sites "
            f"{preview(atlas.obs_names[missing])}. Remove those sites."
        )
    return coordinates

"""Sites at given coordinates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .._data.coordinates import as_coordinates, coordinates_of


def from_points(
    points: ArrayLike, *, markers: Mapping[str, ArrayLike] | pd.DataFrame | None = None
) -> AnnData:
    """Sites at any points, with the patterns of any genes that are known there.

    Parameters
    ----------
    points
        Sites by one to three coordinates.
    markers
        For each gene, one value for each site, in the order of `points` and in any units.

    Returns
    -------
    Sites by markers, named `"0"`, `"1"`, ..., with the coordinates in `obsm["spatial"]`.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.geometry.from_points([0, 1, 2], markers={"Ada": [0.0, 0.2, 1.0]}).shape
    (3, 1)
    """
    coordinates = (
        as_coordinates(points, "`points`")
        if isinstance(points, pd.DataFrame)
        else np.asarray(points, np.float64)
    )
    if coordinates.ndim not in (1, 2) or not coordinates.size:
        raise ValueError(
            f"`points` has the shape {coordinates.shape}. Give one row of coordinates for each site."
        )
    n_sites = len(coordinates)
    patterns = {} if markers is None else dict(markers.items())
    values = np.empty((n_sites, len(patterns)), np.float32)
    for column, (gene, pattern) in enumerate(patterns.items()):
        if np.shape(pattern) != (n_sites,):
            raise ValueError(
                f"The marker {gene!r} has the shape {np.shape(pattern)}. Give one value for each of the "
                f"{n_sites:,} sites."
            )
        values[:, column] = pattern
    sites = AnnData(values, obsm={"spatial": coordinates.reshape(n_sites, -1)})
    sites.var_names = pd.Index(list(patterns), dtype=str)
    sites.obsm["spatial"] = coordinates_of(sites, "spatial")
    return sites

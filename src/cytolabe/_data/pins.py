"""Read the hints that fix a reconstruction's orientation."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from anndata import AnnData

from .._runtime.messages import preview
from .._spatial.reconstruction.alignment import Pins
from .assay import Assay

Orientation: TypeAlias = Mapping[str, str | float | Sequence[float] | np.ndarray]


def read_pins(
    orient: Orientation, adata: AnnData, cells: Assay, sites: AnnData, coordinates: np.ndarray
) -> Pins:
    """One column over the cells that are not empty, and one site, for each cell or gene in `orient`."""
    if not isinstance(orient, Mapping):
        raise TypeError("`orient` must map genes or cells to sites, such as {'Ada': '6'}.")
    rows = np.flatnonzero(~cells.empty)
    columns = []
    for name in orient:
        if name in adata.obs_names:
            column = (adata.obs_names[rows] == name).astype(np.float32)
        else:
            try:
                column = cells.matrix.select(rows, cells.find(name)).dense()[:, 0]
            except KeyError:
                raise KeyError(
                    f"`orient` names {name!r}, which is neither a cell nor a gene of adata."
                ) from None
        if not np.ptp(column) > 0:
            raise ValueError(
                f"{name!r} is empty or constant, so it cannot orient the tissue. Choose another."
            )
        columns.append(column)
    return Pins(np.column_stack(columns), np.array([_site(at, sites, coordinates) for at in orient.values()]))


def _site(at: str | float | Sequence[float] | np.ndarray, sites: AnnData, coordinates: np.ndarray) -> int:
    if isinstance(at, str):
        if at not in sites.obs_names:
            raise KeyError(
                f"`orient` names the site {at!r}, but sites are named like {preview(sites.obs_names)}."
            )
        return int(np.argmax(sites.obs_names == at))
    point = np.ravel(np.asarray(at, float))
    if len(point) != coordinates.shape[1] or not np.isfinite(point).all():
        raise ValueError(
            f"`orient` gives the position {at!r}. Give {coordinates.shape[1]} coordinates, or a site's name."
        )
    return int(np.linalg.norm(coordinates - point, axis=1).argmin())

"""An atlas: its sites in space, and its assays."""

from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike

from .._runtime.messages import logger
from .._runtime.tasks import is_dask
from .._spatial.tissue import Tissue
from .assay import Assay
from .columns import in_tissue, obs_column, obs_columns, obs_groups
from .coordinates import coordinates_of
from .counts import read_counts
from .modalities import Data, per_modality
from .parts import Access, find_part


@dataclass(frozen=True)
class Atlas:
    """The user's object, the tissue that it describes, and how its values are read."""

    data: Data
    access: Access
    tissue: Tissue
    slide_names: pd.Index
    what: str = "atlas"
    _assays: dict[str, Assay] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        data: Data,
        access: Access,
        *,
        spatial_key: str,
        library_key: str | None = None,
        density: str | ArrayLike | None = None,
        what: str = "atlas",
    ) -> "Atlas":
        """Check the geometry, and close sites off the tissue. Only `density` may need a matrix read."""
        slides, slide_names = slides_of(data, library_key)
        coordinates = coordinates_of(data, spatial_key)
        if isinstance(density, str) and density == "counts" and density not in obs_columns(data):
            part = find_part(data, None, access.layer)
            layer = per_modality(access.layer, part.name)
            counts = read_counts(part.adata, what, option="atlas_layer", layer=layer)
            density = np.bincount(part.cells, counts.total_counts, data.n_obs)
        wanted = per_site(data, density, "density") * in_tissue(data)
        if not wanted.any():
            raise ValueError(
                "Every site that `density` leaves open has obs['in_tissue'] of 0. Open some others."
            )
        return cls(data, access, Tissue(coordinates, slides, wanted), slide_names, what)

    def assay(self, modality: str | None = None) -> Assay:
        """A MuData's modality; an AnnData has one assay, whichever is asked for."""
        part = find_part(self.data, modality if isinstance(self.data, MuData) else None, self.access.layer)
        if part.name not in self._assays:
            if not part.adata.obs_names.equals(self.data.obs_names):
                raise ValueError(f"The atlas's {part.name!r} must hold all of its sites, in the same order.")
            self._assays[part.name] = self.access.read(part, self.tissue.slides, self.what)
        return self._assays[part.name]

    def without(self, failed: np.ndarray) -> "Atlas":
        """Close the sites at which nothing was measured: they are no evidence, and receive no cells."""
        density = np.where(failed, 0, self.tissue.density)
        if not density.any():
            raise ValueError("Every site that `density` leaves open is empty in the atlas. Open some others.")
        n_closed = np.count_nonzero(self.tissue.density[failed])
        if not n_closed:
            return self
        logger.warning("%d sites have no expression at all. They receive no cells.", n_closed)
        return replace(self, tissue=replace(self.tissue, density=density))


def slides_of(atlas: Data, library_key: str | None) -> tuple[np.ndarray, pd.Index]:
    """Each site's slide, numbered from 0, and the slides' names."""
    return obs_groups(atlas, library_key, "library_key")


def per_site(atlas: Data, given: str | ArrayLike | None, name: str) -> np.ndarray:
    """One non-negative number for each site, from the argument `name`: numbers, or a column of `obs`."""
    if given is None:
        return np.ones(atlas.n_obs)
    if isinstance(given, str):
        given = obs_column(atlas, given, name, "atlas.obs")
    elif (
        isinstance(given, pd.Series)
        and given.index.is_unique
        and atlas.obs_names.difference(given.index).empty
    ):
        given = given.loc[atlas.obs_names]
    values = np.asarray(given)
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


def on_sites(atlas: AnnData, values: np.ndarray | None, var: pd.DataFrame) -> AnnData:
    """Values at the sites, with copies of the atlas's `obs`, `obsm` and image."""
    for_drawing = ("spatial", "spatialdata_attrs", "orientation")
    uns = {key: deepcopy(atlas.uns[key]) for key in for_drawing if key in atlas.uns}
    obsm = {name: value.compute() if is_dask(value) else value.copy() for name, value in atlas.obsm.items()}
    return AnnData(values, obs=atlas.obs.copy(), var=var, obsm=obsm, uns=uns)

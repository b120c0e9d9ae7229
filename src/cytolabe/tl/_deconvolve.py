"""The cell types in each spot."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._data.atlas import on_sites
from .._data.expression import Expression
from .._data.markers import MOST_MARKERS, match_atlas, no_overlap
from .._numerics.sampling import sample
from .._runtime.options import entry
from .._spatial.types.spots import cells_per_spot, fit_gains


def deconvolve(
    adata: AnnData,
    atlas: AnnData,
    key: str,
    *,
    layer: str | None = None,
    atlas_layer: str | None = None,
    gene_symbols: str | None = None,
    atlas_gene_symbols: str | None = None,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Estimate each spot's cell-type composition, for spots that mix cells, as in Visium.

    A spot's counts are modelled as a sum of the types' mean counts, with one efficiency for each gene
    between the two assays. No mapping is needed: matching single cells to mixtures would favour cells that
    lie between types.

    Parameters
    ----------
    adata, atlas
        Raw counts of annotated cells, and of spots.
    key
        The column of `adata.obs` with the types. Cells without one are left out.
    layer, atlas_layer, gene_symbols, atlas_gene_symbols
        As in `map_to_atlas`.
    rng
        Seeds the sample of spots on which the efficiencies are fitted.

    Returns
    -------
    Each type's share of each spot's cells, with the atlas's `obs`, `obsm` and `uns["spatial"]`.
    Rows sum to 1, and are NaN for a spot without counts. `pl.virtual_embryo` draws it.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> adata.obs["layer"] = atlas.obs["germ_layer"][adata.obs["true_site"]].array
    >>> cyl.tl.deconvolve(adata[:1000], adata[1000:], "layer").shape
    (500, 3)
    """
    cells, spots = (
        _counts(adata, layer, "adata", "layer"),
        _counts(atlas, atlas_layer, "atlas", "atlas_layer"),
    )
    labels = entry(adata.obs, "adata.obs", key, "key")
    rows = np.flatnonzero(labels.notna().to_numpy() & ~cells.empty)
    types = pd.Categorical(labels.iloc[rows]).remove_unused_categories()
    if not len(rows):
        raise ValueError(f"No cell has both counts and a value of obs[{key!r}]. Check `key` and `layer`.")
    cell_column = match_atlas(adata, atlas, gene_symbols, atlas_gene_symbols)
    genes = np.flatnonzero((cell_column >= 0) & spots.informative & cells.informative[cell_column])
    genes = genes[spots.moments[0][genes] > 0]
    if not len(genes):
        raise no_overlap(adata.var_names, atlas.var_names)
    sizes = np.bincount(types.codes)
    members = sparse.csc_array((1 / sizes[types.codes], (types.codes, np.arange(len(rows)))))
    profiles = sum(
        (members[:, place] @ tile for place, tile in cells.tiles(cell_column[genes], rows)), np.zeros(())
    )
    best = _most_telling(profiles)
    genes, profiles, shares = (
        genes[best],
        profiles[:, best] + 1e-4 * profiles[:, best].mean(),
        sizes / len(rows),
    )

    filled = np.flatnonzero(~spots.empty)
    some = filled[sample(len(filled), np.random.default_rng(rng))]
    profiles *= fit_gains(spots.dense(genes, some), profiles, shares)
    composition = np.full((atlas.n_obs, len(sizes)), np.nan, np.float32)
    for place, counts in spots.tiles(genes, filled):
        amounts = cells_per_spot(counts, profiles, shares)
        composition[filled[place]] = np.where(
            counts.any(axis=1)[:, None], amounts / amounts.sum(axis=1)[:, None], np.nan
        )
    return on_sites(
        atlas,
        composition,
        pd.DataFrame({"n_reference_cells": sizes}, index=[str(name) for name in types.categories]),
    )


def _counts(adata: AnnData, layer: str | None, what: str, option: str) -> Expression:
    expression = Expression.of(adata, layer, False, what)
    if not expression.is_whole:
        raise ValueError(
            f"{what} does not hold raw counts, which add up where logs do not. "
            f"Name their layer with `{option}`."
        )
    return expression


def _most_telling(profiles: np.ndarray) -> np.ndarray:
    """The genes whose share of the counts differs most between the types, by Hellinger distance."""
    roots = np.sqrt(profiles / np.maximum(profiles.sum(axis=1, keepdims=True), 1e-30))
    return np.sort(np.argsort(-roots.var(axis=0))[:MOST_MARKERS])

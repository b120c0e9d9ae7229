"""Predict genes' patterns on the tissue."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Literal

import numpy as np
from anndata import AnnData
from fast_array_utils.conv import to_dense

from .._expression import Expression, Normalize
from .._genes import find_genes, preview
from .._settings import settings
from .._slots.atlas import StoredMap, read_map, write_projection
from ..transport.neighbors import Neighbors
from ..transport.threads import split
from ._options import share_or_auto

_LONGEST_TILE = 2048


def project_genes(
    adata: AnnData,
    atlas: AnnData,
    *,
    genes: str | Iterable[str] | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    normalize: Normalize = "auto",
    smooth: float | Literal["auto"] = "auto",
    atlas_key: str = "atlas",
) -> AnnData:
    """Predict each gene at each site, as the mean over cells weighted by the plan.

    Parameters
    ----------
    adata
        Mapped cells, or any subset of them, such as one cell type.
    atlas
        The atlas that they were mapped onto.
    genes
        The genes to project; all by default.
    layer
        A layer to read instead of `X`.
    gene_symbols
        The column of `adata.var` in which to look up `genes`.
    normalize
        `"auto"` normalises counts as the mapping did, and leaves other values as they are.
    smooth
        The share of each value taken from neighbouring sites. `"auto"` is what the mapping chose.
    atlas_key
        The `key_added` of the mapping.

    Returns
    -------
    Sites by genes, with the atlas's `obs`, `obsm` and `uns["spatial"]`, and:

    `obs["atlas_mass"]`
        How many of these cells the site receives.
    `obs["atlas_supported"]`
        False where that is under a twentieth of the mean, so that the values rest on cells that belong
        elsewhere.
    `var["atlas_marker"]`
        Whether the gene helped to build the plan, in which case its fit to the atlas is no evidence.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> cyl.tl.project_genes(adata, atlas, genes=["gap1", "dv1"]).shape
    (3000, 2)
    """
    stored = read_map(adata, atlas_key)
    coordinates, share = stored.coordinates(atlas), share_or_auto("smooth", smooth, highest=0.99)
    share = stored.record["smooth"] if share is None else share
    columns = None if genes is None else find_genes(adata, genes, gene_symbols, "adata")
    rows = np.flatnonzero(~stored.empty)
    if not len(rows):
        raise ValueError("There is no cell with any expression to project. Check how `adata` was subset.")
    expression = _as_mapped(adata, stored, layer, normalize)
    var = (adata.var if columns is None else adata.var.iloc[columns]).copy()
    values, mass = stored.plan.select(rows).site_means(_tiles(expression, columns, rows, var.index), len(var))
    if share:
        smoother = Neighbors(coordinates).smoother(share)
        for some in split(len(var), 256):
            values[:, some] = smoother @ values[:, some]
    uns = {"spatial": deepcopy(atlas.uns["spatial"])} if "spatial" in atlas.uns else {}
    obsm = {name: value.copy() for name, value in atlas.obsm.items()}
    projected = AnnData(values, obs=atlas.obs.copy(), var=var, obsm=obsm, uns=uns)
    write_projection(projected, atlas_key, stored, mass=mass, smooth=share, target=expression.target)
    return projected


def _as_mapped(adata: AnnData, stored: StoredMap, layer: str | None, normalize: Normalize) -> Expression:
    """Counts keep the scale that they had when mapped, whichever cells and genes were dropped since."""
    params = stored.record["params"]
    if normalize == "auto" and not params["normalize"]:
        normalize = False
    expression = Expression.of(adata, layer, normalize, "adata")
    same_counts = layer == params.get("layer") and (expression.is_whole if normalize == "auto" else normalize)
    if same_counts and stored.totals is not None:
        return replace(expression, totals=stored.totals, target=stored.record["target_sum"]["cells"])
    return expression


def _tiles(
    expression: Expression, columns: np.ndarray | None, rows: np.ndarray, names: Iterable[str]
) -> Iterator[tuple[slice, np.ndarray]]:
    """A few cells at a time, dense: BLAS beats a sparse product down to about 3% of non-zeros."""
    for place, block in expression.blocks(columns, rows):
        longest = int(np.clip(settings.memory // (64 * block.shape[1]), 1, _LONGEST_TILE))
        for some in split(block.shape[0], longest):
            tile = to_dense(block[some], order="C").astype(np.float32, copy=False)
            broken = ~np.isfinite(tile.sum(axis=0))
            if broken.any():
                raise ValueError(
                    f"adata has NaN or infinite values in {preview(np.asarray(names)[broken])}. "
                    "Fill them in, or leave these out of `genes`."
                )
            yield slice(place.start + some.start, place.start + some.stop), tile

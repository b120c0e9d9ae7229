"""Choose the genes that locate cells best."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.atlas import coordinates_of, slides_of
from .._data.expression import Expression, Normalize
from .._data.markers import excess_variance, read_markers
from .._data.names import find_genes
from .._numerics.sampling import sample
from .._runtime.options import positive
from .._spatial.cells.positions import NEIGHBOR_SHARE
from .._spatial.genes.panel import forward_selection
from .._spatial.tissue import Neighbors
from .._transport.costs import Standardizer, embed
from .._transport.solver import solve

_TEMPERATURE = 0.15
_MOST_CANDIDATES = 2000


def rank_markers(
    adata: AnnData,
    atlas: AnnData,
    *,
    n_markers: int,
    candidates: Iterable[str] | Literal["atlas", "all"] = "atlas",
    panel: str | Iterable[str] | None = None,
    layer: str | None = None,
    atlas_layer: str | None = None,
    gene_symbols: str | None = None,
    atlas_gene_symbols: str | None = None,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    normalize: Normalize = "auto",
    rng: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Choose the genes that locate cells best, or those to add to a panel next.

    The cells are mapped on all shared genes. Genes are then picked one by one, each for how much it adds to a
    linear prediction of the atlas's profile around each cell's position. That favours genes that are
    patterned, well measured in the cells, and unlike those already picked.

    Parameters
    ----------
    adata, atlas
        The cells, which need not be mapped, and the atlas.
    n_markers
        How many genes to pick.
    candidates
        The genes that may be picked: those of the `"atlas"`, `"all"` of the cells' (the atlas's and the
        2,000 most variable), or a list.
    panel
        Genes that are measured already. The picks add to them.
    layer, atlas_layer, gene_symbols, atlas_gene_symbols, spatial_key, library_key, normalize, rng
        As in `map_to_atlas`.

    Returns
    -------
    The genes, best first, as the index, with the share of the profiles' variance that each adds (`gain`) and
    that all so far explain (`explained`), and whether it is `in_atlas`.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.rank_markers(adata, atlas, n_markers=20).shape
    (20, 3)
    >>> add_next = cyl.tl.rank_markers(adata, atlas, n_markers=1, candidates="all", panel=atlas.var_names)
    """
    generator, count = np.random.default_rng(rng), int(positive("n_markers", n_markers))
    cells, sites = (
        Expression.of(adata, layer, normalize, "adata"),
        Expression.of(atlas, atlas_layer, normalize, "atlas"),
    )
    usable = ~sites.failed_sites
    neighbors = Neighbors(
        coordinates_of(atlas, spatial_key)[usable], slides_of(atlas, library_key)[0][usable]
    )
    rows = np.flatnonzero(~cells.empty)
    shared = read_markers(
        adata,
        atlas,
        cells,
        sites,
        markers=None,
        weights=None,
        rows=rows[sample(len(rows), generator)],
        gene_symbols=gene_symbols,
        atlas_gene_symbols=atlas_gene_symbols,
    )
    if not isinstance(candidates, str) or candidates not in ("atlas", "all"):
        pool = find_genes(adata, candidates, gene_symbols, "adata")
    elif candidates == "atlas":
        pool = shared.columns
    else:
        genes = np.flatnonzero(cells.informative & (cells.moments[1] > 0))
        pool = np.union1d(
            shared.columns, genes[np.argsort(-excess_variance(cells, genes))[:_MOST_CANDIDATES]]
        )
    given = np.empty(0, int) if panel is None else np.unique(find_genes(adata, panel, gene_symbols, "adata"))
    columns = np.concatenate([given, np.setdiff1d(pool, given)])
    if count > len(columns) - len(given):
        raise ValueError(
            f"n_markers={count} is more than the {len(columns) - len(given)} genes to pick from. "
            "Ask for fewer, or widen `candidates`."
        )

    at = sample(usable.sum(), generator)
    scaled = [Standardizer.fit(values)(values) for values in (shared.cells, shared.sites[usable])]
    cell_points, site_points = (embed("correlation", side, np.ones(len(shared.columns))) for side in scaled)
    plan = solve(cell_points, site_points[at], _TEMPERATURE, relax=0.5, tolerance=1e-2).plan
    target = plan.cell_means((neighbors.smoother(NEIGHBOR_SHARE) @ scaled[1])[at])
    values = np.vstack([tile for _, tile in cells.tiles(columns, shared.rows)])
    picks, explained = forward_selection(
        Standardizer.fit(values)(values), target, start=np.arange(len(given)), count=count
    )
    table = {
        "gain": np.diff(explained),
        "explained": explained[1:],
        "in_atlas": np.isin(columns[picks], shared.columns),
    }
    names = adata.var_names if gene_symbols is None else adata.var[gene_symbols]
    atlas_names = dict(zip(shared.columns, shared.table.index, strict=True))
    return pd.DataFrame(
        table, index=[atlas_names.get(column, np.asarray(names)[column]) for column in columns[picks]]
    )

"""Choose the genes that locate cells best."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.assay import Normalize
from .._data.atlas import Atlas
from .._data.markers import excess_variance, read_markers
from .._data.parts import Access, find_part
from .._numerics.sampling import sample
from .._runtime.options import whole_number
from .._spatial.cells.constants import NEIGHBOR_SHARE
from .._spatial.genes.panel import forward_selection
from .._transport.cost import cost_named
from .._transport.scalers import Standardizer
from .._transport.solver import solve

_TEMPERATURE = 0.15  # near the best on every real pair, so no search is needed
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
    generator = np.random.default_rng(rng)
    count = whole_number("n_markers", n_markers)
    atlas_access = Access(atlas_layer, atlas_gene_symbols, normalize)
    sites = Atlas.read(atlas, atlas_access, spatial_key=spatial_key, library_key=library_key)
    cells = Access(layer, gene_symbols, normalize).read(find_part(adata, None, layer))
    rows = np.flatnonzero(~cells.empty)
    shared = read_markers(cells, sites.assay(), sites.tissue, rows[sample(len(rows), generator)])
    usable = ~shared.failed_sites
    if not isinstance(candidates, str) or candidates not in ("atlas", "all"):
        pool = cells.find(candidates)
    elif candidates == "atlas":
        pool = shared.columns
    else:
        genes = np.flatnonzero(cells.informative & (cells.moments[1] > 0))
        pool = np.union1d(
            shared.columns, genes[np.argsort(-excess_variance(cells, genes))[:_MOST_CANDIDATES]]
        )
    given = np.empty(0, int) if panel is None else np.unique(cells.find(panel))
    columns = np.concatenate([given, np.setdiff1d(pool, given)])
    if count > len(columns) - len(given):
        raise ValueError(
            f"n_markers={count} is more than the {len(columns) - len(given)} genes to pick from. "
            "Ask for fewer, or widen `candidates`."
        )

    at = sample(usable.sum(), generator)
    scaled = [Standardizer.fit(values)(values) for values in (shared.cells, shared.sites[usable])]
    n_shared = len(shared.columns)
    cell_points, site_points = (
        cost_named("correlation", n_shared).embed(side, np.ones(n_shared)) for side in scaled
    )
    plan = solve(cell_points, site_points[at], _TEMPERATURE, relax=0.5, tolerance=1e-2).plan
    target = plan.apply((sites.tissue.select(usable).smoother(NEIGHBOR_SHARE) @ scaled[1])[at])
    values = cells.check_finite(cells.matrix.select(shared.rows, columns).dense(), columns)
    picks, explained = forward_selection(
        Standardizer.fit(values)(values), target, start=np.arange(len(given)), count=count
    )
    table = {
        "gain": np.diff(explained),
        "explained": explained[1:],
        "in_atlas": np.isin(columns[picks], shared.columns),
    }
    atlas_names = dict(zip(shared.columns, shared.table.index, strict=True))
    return pd.DataFrame(table, [atlas_names.get(column, cells.names[column]) for column in columns[picks]])

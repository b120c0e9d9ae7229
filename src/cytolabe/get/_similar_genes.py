"""Genes that look like one gene."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._expression import Expression
from .._genes import find_genes
from .._slots.atlas import reliabilities, supported_sites
from ..transport.scores import pearson
from ..transport.threads import split


def similar_genes(
    projected: AnnData, gene: str, *, n_genes: int = 20, gene_symbols: str | None = None
) -> pd.DataFrame:
    """The genes whose patterns correlate best with that of `gene`.

    Parameters
    ----------
    projected
        The result of `tl.project_genes`, or an atlas.
    gene
        The gene to match.
    n_genes
        How many to return.
    gene_symbols
        The column of `var` in which to look it up.

    Returns
    -------
    One row a gene, best first: `r` across the sites, and the gene's `reliability`.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> similar = cyl.get.similar_genes(cyl.tl.project_genes(adata, atlas), "pair_rule1")
    >>> similar.index[0].startswith("pair_rule")
    True
    """
    column, sites = (
        find_genes(projected, [gene], gene_symbols, "projected"),
        np.flatnonzero(supported_sites(projected)),
    )
    expression = Expression.of(projected, None, "auto", "projected")
    target, r = expression.dense(column, sites), np.empty(projected.n_vars)
    for some in split(projected.n_vars, max(1, 2**23 // projected.n_obs)):
        values = expression.dense(np.arange(some.start, some.stop), sites)
        r[some] = pearson(values, np.broadcast_to(target, values.shape))
    table = pd.DataFrame({"r": r, "reliability": reliabilities(projected)}, index=projected.var_names)
    return table[np.arange(len(table)) != column[0]].nlargest(n_genes, "r")

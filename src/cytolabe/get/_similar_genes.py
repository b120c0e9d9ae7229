"""Genes that look like one gene."""

import operator

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.names import find_genes
from .._matrix.matrix import dense_float32
from .._numerics.blocks import Block
from .._runtime.options import whole_number
from .._runtime.threads import split
from .._store.patterns import pattern_assay
from .._store.projection import reliabilities, supported_sites

_ROWS = 256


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
    n_genes = whole_number("n_genes", n_genes)
    column = find_genes(projected, [gene], gene_symbols, "projected")
    assay = pattern_assay(projected, "projected")
    sites = np.flatnonzero(supported_sites(projected) & ~assay.unmeasured)
    target = assay.matrix.select(sites, column).dense()[:, 0].astype(np.float64)
    origin = assay.matrix.select(sites[:1]).dense()
    target -= target.mean()

    def sums(block: Block, target: np.ndarray) -> np.ndarray:
        total = np.zeros((3, block.shape[1]))
        for rows in split(len(target), _ROWS):
            shifted = dense_float32(block[rows]) - origin  # so that float32 keeps the digits that differ
            weights = np.array([np.ones(len(shifted)), target[rows]], np.float32)
            total += [*weights @ shifted, np.einsum("ij,ij->j", shifted, shifted)]
        return total

    plain, cross, squares = assay.matrix.select(sites).reduce(sums, operator.add, target)
    scale = np.sqrt(np.maximum(squares - plain**2 / len(sites), 0) * (target @ target))
    r = np.divide(cross, scale, out=np.zeros(len(scale)), where=scale > 0)
    table = pd.DataFrame({"r": r, "reliability": reliabilities(projected)}, index=projected.var_names)
    return table[np.arange(len(table)) != column[0]].nlargest(n_genes, "r")

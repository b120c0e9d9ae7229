"""What one panel of a tissue shows: a gene, predicted or measured, or a column of `obs`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.assay import Assay, select_matrix
from .._data.columns import in_tissue
from .._data.coordinates import coordinates_of
from .._data.names import best_match, find_genes, spellings
from .._matrix.matrix import Matrix
from .._numerics.moments import pearson
from .._store.projection import marker_genes, reliabilities, supported_sites
from ._color_by import labels_of


class Pattern(NamedTuple):
    """Values or labels at the sites, the sites where they can be trusted, and what to say of them."""

    name: str
    values: np.ndarray | pd.Categorical
    supported: np.ndarray
    is_gene: bool = False
    source: str = ""
    note: str = ""
    reliability: float = 1.0


def read_patterns(
    sites: AnnData, names: pd.Index, measured: AnnData | None, layer: str | None, gene_symbols: str | None
) -> list[list[Pattern]]:
    """For each name, the `measured` pattern if the atlas has the gene, then its pattern in `sites`."""
    is_column = names.isin(sites.obs.columns) & ~names.isin(spellings(sites, gene_symbols, "sites")[0])
    genes = iter(
        _read_genes(sites, names[~is_column], measured, layer, gene_symbols) if not is_column.all() else ()
    )
    return [
        [_read_column(sites, name)] if is_own else next(genes)
        for name, is_own in zip(names, is_column, strict=True)
    ]


def check_same_sites(measured: AnnData, coordinates: np.ndarray, spatial_key: str) -> None:
    """Refuse an atlas other than the one that the genes were projected on."""
    if not np.array_equal(coordinates_of(measured, spatial_key), coordinates):
        raise ValueError(
            "`measured` has other sites than the projection. Pass the atlas that the genes were projected on."
        )


def _read_column(sites: AnnData, key: str) -> Pattern:
    labels = labels_of(sites.obs[key], key)
    if labels is not None:
        return Pattern(key, labels, labels.notna())
    values = sites.obs[key].to_numpy(float, na_value=np.nan)
    return Pattern(key, values, np.isfinite(values))


def _read_genes(
    sites: AnnData, genes: pd.Index, measured: AnnData | None, layer: str | None, gene_symbols: str | None
) -> list[list[Pattern]]:
    columns = find_genes(sites, genes, gene_symbols, "sites")
    values = Matrix(select_matrix(sites, layer, "sites"), columns=columns).dense().T
    supported = supported_sites(sites) & in_tissue(sites)
    trust = np.nan_to_num(reliabilities(sites)[columns])
    patterns = [
        [Pattern(name, own, supported, is_gene=True, reliability=reliability)]
        for name, own, reliability in zip(genes, values, trust, strict=True)
    ]
    if measured is None:
        return patterns

    atlas = Assay.read(measured, "measured")
    in_atlas = best_match(spellings(sites, gene_symbols, "sites"), atlas.gene_names)[columns]
    truths = iter(atlas.matrix.select(columns=in_atlas[in_atlas >= 0]).dense().T)
    usable = ~atlas.failed_sites
    for own, column, is_marker in zip(patterns, in_atlas, marker_genes(sites)[columns], strict=True):
        predicted = own[0]._replace(source="predicted", note="not in the atlas")
        own[:] = [predicted]
        if column >= 0:
            truth = next(truths)
            (r,) = pearson(np.asarray(predicted.values)[usable, None], truth[usable, None])
            note = f"r = {r:.2f}{' (mapped on)' if is_marker else ''}"
            own[:] = [Pattern(predicted.name, truth, usable, True, "measured"), predicted._replace(note=note)]
    return patterns

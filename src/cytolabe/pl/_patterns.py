"""The values of a few genes at the sites, predicted and measured."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.assay import Assay, select_matrix
from .._data.coordinates import coordinates_of
from .._data.names import find_genes
from .._matrix.matrix import Matrix
from .._numerics.moments import pearson
from .._store.projection import marker_genes, supported_sites


class Patterns(NamedTuple):
    """Sites by genes, the sites whose values can be trusted, and what to say of all the genes and of each."""

    values: np.ndarray
    supported: np.ndarray
    source: str
    notes: list[str]


def read_patterns(
    sites: AnnData, genes: pd.Index, measured: AnnData | None, layer: str | None, gene_symbols: str | None
) -> list[Patterns]:
    """Those of `sites`; and before them, those of any `measured`."""
    matrix = Matrix(select_matrix(sites, layer, "sites"))
    columns = find_genes(sites, genes, gene_symbols, "sites")
    values = matrix.select(columns=columns).dense()
    supported = supported_sites(sites)
    no_notes = [""] * len(genes)
    if measured is None:
        return [Patterns(values, supported, "", no_notes)]
    atlas = Assay.read(measured, "measured")
    truth = atlas.matrix.select(columns=atlas.find(genes)).dense()
    usable = ~atlas.failed_sites
    notes = [
        f"r = {r:.2f}{' (mapped on)' if is_marker else ''}"
        for r, is_marker in zip(
            pearson(values[usable], truth[usable]), marker_genes(sites)[columns], strict=True
        )
    ]
    return [
        Patterns(truth, usable, "measured", no_notes),
        Patterns(values, supported, "predicted", notes),
    ]


def check_same_sites(measured: AnnData, coordinates: np.ndarray, spatial_key: str) -> None:
    """Refuse an atlas other than the one that the genes were projected on."""
    if not np.array_equal(coordinates_of(measured, spatial_key), coordinates):
        raise ValueError(
            "`measured` has other sites than the projection. Pass the atlas that the genes were projected on."
        )

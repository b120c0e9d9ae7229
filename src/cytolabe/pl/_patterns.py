"""The values of a few genes at the sites, predicted and measured."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.abc import CSRDataset
from fast_array_utils.conv import to_dense

from .._data.atlas import coordinates_of
from .._data.expression import Expression, select_matrix
from .._data.names import find_genes
from .._matrix.blocks import row_blocks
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
    matrix, columns = select_matrix(sites, layer, "sites"), find_genes(sites, genes, gene_symbols, "sites")
    values, supported, no_notes = _read_columns(matrix, columns), supported_sites(sites), [""] * len(genes)
    if measured is None:
        return [Patterns(values, supported, "", no_notes)]
    in_atlas = find_genes(measured, genes, None, "measured")
    expression = Expression.of(measured, None, "auto", "measured")
    truth, usable = expression.dense(in_atlas), ~expression.failed_sites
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


def _read_columns(matrix: Any, columns: np.ndarray) -> np.ndarray:
    """Without reading the other columns, where the storage allows that."""
    ascending, order = np.unique(columns, return_inverse=True)  # as h5py demands
    if isinstance(matrix, CSRDataset):  # which would load all its rows at once
        values = np.vstack([to_dense(block[:, ascending]) for _, block in row_blocks(matrix)])
    else:
        values = to_dense(matrix[:, ascending], to_cpu_memory=True)
    return np.asarray(values, np.float32)[:, order]

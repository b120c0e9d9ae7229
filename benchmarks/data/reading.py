"""Turn published tables and R objects into AnnData."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import rdata
from anndata import AnnData
from scipy import sparse


def read_r(path: Path, name: str) -> Any:
    """One variable of an R workspace. The others are left alone: some are functions that `rdata` refuses."""
    entry = rdata.parser.parse_file(path).object
    while rdata.conversion.convert(entry.tag) != name:
        entry = entry.value[1]
    return rdata.conversion.convert(entry.value[0])


def read_table(path: Path, separator: str = ",") -> pd.DataFrame:
    return pd.read_csv(path, sep=separator, index_col=0)


def from_table(table: pd.DataFrame, *, dense: bool = False) -> AnnData:
    """From a table of cells by features."""
    values = np.ascontiguousarray(table, dtype=np.float32)
    return named(values if dense else sparse.csr_matrix(values), table.index, table.columns)


def from_r_sparse(matrix: SimpleNamespace) -> AnnData:
    """From a `dgCMatrix` or `dgTMatrix` of features by cells."""
    features, cells = matrix.Dimnames
    layout = (matrix.x, matrix.i, matrix.p) if hasattr(matrix, "p") else (matrix.x, (matrix.j, matrix.i))
    counts = sparse.csr_matrix(layout, shape=(len(cells), len(features)), dtype=np.float32)
    return named(counts, cells, features)


def named(values: np.ndarray | sparse.csr_matrix, cells: Sequence, features: Sequence) -> AnnData:
    return AnnData(
        values,
        obs=pd.DataFrame(index=[str(cell) for cell in cells]),
        var=pd.DataFrame(index=[str(feature) for feature in features]),
    )


def labels(values: Sequence) -> pd.Categorical:
    """Text categories in alphabetical order, whatever order R gave them."""
    return pd.Categorical([None if pd.isna(value) else str(value) for value in values])


def with_positions(adata: AnnData, positions: pd.DataFrame) -> AnnData:
    """Join the rows of `positions` to the sites by name."""
    adata.obsm["spatial"] = np.ascontiguousarray(positions.rename(index=str).loc[adata.obs_names], float)
    return adata

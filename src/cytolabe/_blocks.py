"""Read any expression matrix as blocks of rows."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ._progress import progress
from ._settings import settings

Block: TypeAlias = np.ndarray | sparse.csr_array

_BLOCK_BYTES = 64 * 2**20


def row_blocks(matrix: Any, description: str = "Reading") -> Iterator[tuple[slice, Block]]:
    """Yield `(rows, block)` over a dense, sparse, backed or Dask matrix.

    A block is a float ndarray or, for sparse input, a canonical float CSR array. It may share memory with
    `matrix`, so callers must not write to it.
    """
    n_rows, n_columns = matrix.shape
    row_bytes = 8 * n_columns
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)  # slicing rows out of CSC would scan it once per block
        row_bytes = 12 * matrix.nnz // max(n_rows, 1)
    step = max(1, min(_BLOCK_BYTES, settings.memory // 8) // max(row_bytes, 1))
    for start in progress(range(0, n_rows, step), description):
        rows = slice(start, min(start + step, n_rows))
        in_one_piece = step >= n_rows and sparse.issparse(matrix)
        yield rows, _in_memory(matrix if in_one_piece else matrix[rows])


def _in_memory(block: Any) -> Block:
    if hasattr(block, "compute"):
        block = block.compute()
    dtype = np.float64 if block.dtype == np.float64 else np.float32
    if not sparse.issparse(block):
        return np.asarray(block, dtype=dtype)
    block = sparse.csr_array(block, dtype=dtype)
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block

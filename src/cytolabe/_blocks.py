"""Read any expression matrix as blocks of rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from ._progress import progress
from ._settings import settings
from ._tasks import compute, is_dask, shared, task

Block: TypeAlias = np.ndarray | sparse.csr_array
Result = TypeVar("Result")

_BLOCK_BYTES = 64 * 2**20


def row_blocks(matrix: Any, description: str = "Reading") -> Iterator[tuple[slice, Block]]:
    """Yield `(rows, block)` over a dense, sparse, backed or Dask matrix.

    A block is a float ndarray or, for sparse input, a canonical float CSR array. It may share memory with
    `matrix`, so callers must not write to it.
    """
    if is_dask(matrix):
        for rows, block in progress(block_tasks(_in_memory, matrix), description):
            yield rows, compute([block])[0]
        return
    n_rows, n_columns = matrix.shape
    row_bytes = 8 * n_columns
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)  # slicing rows out of CSC would scan it once per block
        row_bytes = 12 * matrix.nnz // max(n_rows, 1)
    step = _block_rows(row_bytes)
    for start in progress(range(0, n_rows, step), description):
        rows = slice(start, min(start + step, n_rows))
        in_one_piece = step >= n_rows and sparse.issparse(matrix)
        yield rows, _in_memory(matrix if in_one_piece else matrix[rows])


def map_row_blocks(
    function: Callable[..., Result], matrix: Any, *per_row: np.ndarray, description: str = "Reading"
) -> Iterator[tuple[slice, Result]]:
    """Yield `(rows, function(block, *each array's rows))` in order.

    Over a Dask matrix the calls are tasks, and only their results travel. So `function` must pickle without
    the matrix or anything else as long as it, and must not count on side effects.
    """
    if is_dask(matrix):
        spans, tasks = zip(*block_tasks(function, matrix, *per_row), strict=True)
        yield from zip(spans, compute(tasks, description), strict=True)
    else:
        for rows, block in row_blocks(matrix, description):
            yield rows, function(block, *(values[rows] for values in per_row))


def block_tasks(function: Callable[..., Any], matrix: Any, *per_row: np.ndarray) -> list[tuple[slice, Any]]:
    """What `map_row_blocks` computes for a Dask matrix; a block is one or more whole chunks of rows."""
    step, starts = _block_rows(8 * matrix.shape[1]), [0]
    edges = np.cumsum([0, *matrix.chunks[0]]).tolist()
    for chunk in range(1, len(edges) - 1):
        if edges[chunk + 1] - edges[starts[-1]] > step and edges[starts[-1]] < edges[chunk] < edges[-1]:
            starts.append(chunk)
    chunks, call, tasks = matrix.to_delayed(), shared(partial(_call_on_chunks, function)), []
    for first, last in zip(starts, [*starts[1:], len(chunks)], strict=True):
        rows = slice(edges[first], edges[last])
        tasks.append((rows, task(call, chunks[first:last].tolist(), *(values[rows] for values in per_row))))
    return tasks


def _block_rows(row_bytes: int) -> int:
    return max(1, min(_BLOCK_BYTES, settings.memory // 8) // max(row_bytes, 1))


def _call_on_chunks(function: Callable[..., Result], grid: list[list[Any]], *per_row: np.ndarray) -> Result:
    grid = [[_in_memory(chunk) for chunk in row] for row in grid]
    if sparse.issparse(grid[0][0]):
        return function(sparse.block_array(grid, format="csr"), *per_row)
    return function(np.block(grid), *per_row)


def _in_memory(block: Any) -> Block:
    dtype = np.float64 if block.dtype == np.float64 else np.float32
    if not sparse.issparse(block):
        return np.asarray(block, dtype=dtype)
    block = sparse.csr_array(block, dtype=dtype)
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block

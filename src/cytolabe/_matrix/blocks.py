"""Read any expression matrix as blocks of rows."""

import functools
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from .._numerics.blocks import Block
from .._runtime.progress import progress
from .._runtime.settings import settings
from .._runtime.tasks import compute, is_dask, reduce, shared, task

Result = TypeVar("Result")

_BLOCK_BYTES = 64 * 2**20
_BYTES_PER_ENTRY = 12


def row_blocks(matrix: Any, description: str = "Reading") -> Iterator[tuple[slice, Block]]:
    """Yield `(rows, block)` over a dense, sparse, backed or Dask matrix.

    A block is a float ndarray or, for sparse input, a canonical float CSR array. It may share memory with
    `matrix`, so callers must not write to it.
    """
    if is_dask(matrix):
        for rows, block in progress(block_tasks(_as_block, matrix), description):
            yield rows, compute([block])[0]
        return
    with progress(None, description, total=matrix.shape[0]) as bar:
        for start, band in _bands(matrix):
            n_rows = band.shape[0]
            step = _block_rows(band)
            for first in range(0, n_rows, step):
                last = min(first + step, n_rows)
                in_one_piece = step >= n_rows and sparse.issparse(band)
                yield (
                    slice(start + first, start + last),
                    _as_block(band if in_one_piece else band[first:last]),
                )
                bar.update(last - first)


def map_row_blocks(
    function: Callable[..., Result], matrix: Any, *per_row: Any, description: str = "Reading"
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


def reduce_row_blocks(
    function: Callable[..., Result],
    merge: Callable[[Result, Result], Result],
    matrix: Any,
    *per_row: Any,
    description: str = "Reading",
) -> Result:
    """Merge the results of `map_row_blocks` as they come; over a Dask matrix, on the workers."""
    if is_dask(matrix):
        tasks = [each for _, each in block_tasks(function, matrix, *per_row)]
        return compute([reduce(merge, tasks)], description)[0]
    results = map_row_blocks(function, matrix, *per_row, description=description)
    return functools.reduce(merge, (result for _, result in results))


def block_tasks(function: Callable[..., Any], matrix: Any, *per_row: Any) -> list[tuple[slice, Any]]:
    """What `map_row_blocks` computes for a Dask matrix; a block is one or more whole chunks of rows."""
    step = _block_rows(matrix)
    starts = [0]
    edges = np.cumsum([0, *matrix.chunks[0]]).tolist()
    for chunk in range(1, len(edges) - 1):
        if edges[chunk + 1] - edges[starts[-1]] > step and edges[starts[-1]] < edges[chunk] < edges[-1]:
            starts.append(chunk)
    chunks = matrix.to_delayed()
    call = shared(functools.partial(_call_on_chunks, function))
    tasks = []
    for first, last in zip(starts, [*starts[1:], len(chunks)], strict=True):
        rows = slice(edges[first], edges[last])
        tasks.append((rows, task(call, chunks[first:last].tolist(), *(values[rows] for values in per_row))))
    return tasks


def _bands(matrix: Any) -> Iterator[tuple[int, Any]]:
    """Parts whose rows are cheap to slice, each with its first row.

    Cutting rows out of a matrix stored by column scans all of it, so they are cut in a few large bands.
    """
    if getattr(matrix, "format", None) != "csc":
        yield 0, sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
        return
    (n_rows, n_columns) = matrix.shape
    height = _rows_within(settings.memory // 4, matrix)
    if height >= n_rows:
        yield 0, sparse.csr_array(matrix if sparse.issparse(matrix) else matrix.to_memory())
        return
    bounds = [*range(0, n_rows, height), n_rows]
    if sparse.issparse(matrix) and matrix.has_sorted_indices:
        yield from zip(bounds, _cut_sorted_columns(matrix, bounds), strict=False)
        return
    width = max(1, n_columns * height // n_rows // 4)
    for start, stop in pairwise(bounds):
        pieces = [matrix[:, j : j + width][start:stop] for j in range(0, n_columns, width)]
        yield start, sparse.csr_array(sparse.hstack(pieces, format="csc"))


def _cut_sorted_columns(matrix: Any, bounds: list[int]) -> Iterator[sparse.csr_array]:
    """The rows between `bounds`, found by bisection instead of a scan."""
    cuts = [
        first + np.searchsorted(matrix.indices[first:last], bounds) for first, last in pairwise(matrix.indptr)
    ]
    for (start, stop), (firsts, lasts) in zip(pairwise(bounds), pairwise(np.transpose(cuts)), strict=True):
        values, rows = (
            np.concatenate([x[i:j] for i, j in zip(firsts, lasts, strict=True)])
            for x in (matrix.data, matrix.indices)
        )
        starts = np.append(0, np.cumsum(lasts - firsts))
        yield sparse.csc_array((values, rows - start, starts), (stop - start, matrix.shape[1])).tocsr()


def _block_rows(matrix: Any) -> int:
    return _rows_within(min(_BLOCK_BYTES, settings.memory // 8), matrix)


def _rows_within(n_bytes: int, matrix: Any) -> int:
    n_rows, n_columns = matrix.shape
    row_bytes = 8 * n_columns
    if sparse.issparse(matrix):
        row_bytes = _BYTES_PER_ENTRY * matrix.nnz // max(n_rows, 1)
    elif hasattr(matrix, "group"):  # a sparse matrix on disk
        row_bytes = _BYTES_PER_ENTRY * matrix.group["data"].shape[0] // max(n_rows, 1)
    return max(1, n_bytes // max(row_bytes, 1))


def _call_on_chunks(function: Callable[..., Result], grid: list[list[Any]], *per_row: Any) -> Result:
    grid = [[_as_block(chunk) for chunk in row] for row in grid]
    if len(grid) == len(grid[0]) == 1:
        return function(grid[0][0], *per_row)
    block = sparse.block_array(grid, format="csr") if sparse.issparse(grid[0][0]) else np.block(grid)
    return function(block, *per_row)


def _as_block(block: Any) -> Block:
    dtype = np.float64 if block.dtype == np.float64 else np.float32
    if not sparse.issparse(block):
        return np.asarray(block, dtype=dtype)
    block = sparse.csr_array(block, dtype=dtype)
    if block.has_canonical_format:
        return block
    by_column = block.tocsc()  # transposing sorts in linear time
    by_column.sum_duplicates()
    return by_column.tocsr()


def dense(block: Block) -> np.ndarray:
    """The block as an ndarray."""
    return block if isinstance(block, np.ndarray) else block.toarray()

"""Some rows and columns of any matrix, read in blocks on the scale that a method wants."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from .._numerics.blocks import Block
from .._runtime.cached import cached_property
from .._runtime.settings import settings
from .._runtime.tasks import is_dask
from .._runtime.threads import split
from .blocks import block_tasks, dense, map_row_blocks, reduce_row_blocks, row_blocks
from .counts import pick_columns, stored_values, with_values
from .scale import Scale

Result = TypeVar("Result")

_LONGEST_TILE = 2048  # rows, at which BLAS has long reached its full rate


@dataclass(frozen=True)
class Matrix:
    """A view of a dense, sparse, backed or Dask matrix. Nothing is read until a method asks for it.

    Blocks are float arrays or CSR arrays, which may share memory with the user's: do not write to them.

    Attributes
    ----------
    scale
        What the stored values are, and how they are normalised on reading. By default they are not.
    rows, columns
        Those in view, or None for all. The rows ascend; the columns are in any order.
    genes, totals
        The stored columns that count towards a row's depth; and each stored row's total, where it is known.
    gives_counts
        Blocks hold the counts behind the values instead.
    """

    stored: Any
    scale: Scale = Scale()  # noqa: RUF009, as it is frozen
    rows: np.ndarray | None = None
    columns: np.ndarray | None = None
    genes: np.ndarray | None = None
    totals: np.ndarray | None = None
    gives_counts: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """Of the view."""
        n_rows = self.stored.shape[0] if self.rows is None else len(self.rows)
        return n_rows, self.stored.shape[1] if self.columns is None else len(self.columns)

    @property
    def is_dask(self) -> bool:
        """Whether functions of blocks run as Dask tasks."""
        return is_dask(self.stored)

    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Self:
        """Some of the rows, by a mask or by ascending positions, and some of the columns."""
        n_rows, n_columns = self.stored.shape
        return replace(
            self, rows=_within(self.rows, rows, n_rows), columns=_within(self.columns, columns, n_columns)
        )

    def counts(self) -> Self:
        """The same view, of the counts. It takes a scale that `has_counts`."""
        return replace(self, gives_counts=True)

    def map(
        self, function: Callable[..., Result], *per_row: Any, description: str = "Reading"
    ) -> Iterator[tuple[slice, Result]]:
        """Yield `(rows, function(block, *each array's rows))` in order.

        Over a Dask matrix the calls are tasks: `function` must pickle, and must not count on side effects.
        """
        call, arrays = self._on_stored(function, per_row)
        return self._placed(map_row_blocks(call, self.stored, *arrays, description=description))

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *per_row: Any,
        description: str = "Reading",
    ) -> Result:
        """Merge the results of `map`; over a Dask matrix, on the workers."""
        call, arrays = self._on_stored(function, per_row)
        merge_any = partial(_merge_any, merge)
        return reduce_row_blocks(call, merge_any, self.stored, *arrays, description=description)

    def tasks(self, function: Callable[..., Any], *per_row: Any) -> list[tuple[slice, Any]]:
        """What `map` computes for a Dask matrix."""
        call, arrays = self._on_stored(function, per_row)
        return list(self._placed(block_tasks(call, self.stored, *arrays)))

    def blocks(self, description: str = "Reading") -> Iterator[tuple[slice, Block]]:
        """Yield `(rows, block)` in this process, one at a time even from a Dask matrix."""
        call, arrays = self._on_stored(_unchanged, ())
        stored = row_blocks(self.stored, description)
        return self._placed((span, call(block, *(each[span] for each in arrays))) for span, block in stored)

    def tiles(self, description: str = "Reading") -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the `dense_tiles` of every block."""
        for place, block in self.blocks(description):
            for rows, tile in dense_tiles(block):
                yield slice(place.start + rows.start, place.start + rows.stop), tile

    def dense(self) -> np.ndarray:
        """A small view as a new float32 array."""
        result = np.empty(self.shape, np.float32)
        for rows, values in self._narrowed().map(dense_float32):
            result[rows] = values
        return result

    def read(self) -> Block:
        """A small view as one block, which is sparse if the matrix is."""
        return stack([block for _, block in self._narrowed().map(_unchanged)] or [np.empty(self.shape)])

    def sample(self, most: int) -> Block:
        """Evenly spaced rows."""
        return self.select(np.arange(0, self.shape[0], -(-self.shape[0] // most))).read()

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and variance."""
        n_rows, n_columns = self.shape
        sums = self.reduce(_sums_and_squares, operator.add) if n_rows else np.zeros((2, n_columns))
        means, mean_squares = sums / max(n_rows, 1)
        return means, np.maximum(mean_squares - means**2, 0)

    def _narrowed(self) -> "Matrix":
        """The same view, with only what it needs read from the store, where the storage allows that."""
        if _is_in_memory(self.stored) and self.rows is not None and 4 * len(self.rows) < self.stored.shape[0]:
            totals = None if self.totals is None else self.totals[self.rows]
            return replace(self, stored=self.stored[self.rows], rows=None, totals=totals)
        needs_whole_rows = self.gives_counts or self.scale.target
        is_by_row = getattr(self.stored, "format", None) == "csr"
        if (
            self.columns is None
            or needs_whole_rows
            or is_by_row
            or 16 * len(self.columns) > self.stored.shape[1]
        ):
            return self
        ascending, order = np.unique(self.columns, return_inverse=True)  # as h5py demands
        return replace(self, stored=self.stored[:, ascending], columns=order, genes=None)

    def _on_stored(
        self, function: Callable[..., Any], per_row: Iterable[Any]
    ) -> tuple[Callable[..., Any], list[Any]]:
        """`function` as a function of a stored block, and its further arguments by stored row."""
        recipe = replace(self, stored=None, rows=None, totals=None)
        arrays = [_RowsInView(self.rows), _Sliced(self.totals), *(_Sliced(x, self.rows) for x in per_row)]
        return partial(_on_block, recipe, function), arrays

    def _placed(self, results: Iterable[tuple[slice, Any]]) -> Iterator[tuple[slice, Any]]:
        for span, result in results:
            place = _place(span, self.rows)
            if place.stop > place.start:
                yield place, result


def map_together(
    matrices: Sequence[Matrix],
    functions: Sequence[Callable[..., Result]],
    per_row: Sequence[Sequence[Any]] = (),
    description: str = "Reading",
) -> Iterator[tuple[int, slice, Result]]:
    """`Matrix.map` of each matrix with its own function and `per_row`. Views of one store share a pass."""
    for stored in {id(matrix.stored): matrix.stored for matrix in matrices}.values():
        group = [index for index, matrix in enumerate(matrices) if matrix.stored is stored]
        jobs = [
            matrices[index]._on_stored(functions[index], per_row[index] if per_row else ()) for index in group
        ]
        call_each = partial(_call_each, [(call, len(arrays)) for call, arrays in jobs])
        arrays = (each for _, own in jobs for each in own)
        for span, results in map_row_blocks(call_each, stored, *arrays, description=description):
            for index, result in zip(group, results, strict=True):
                for place, _ in matrices[index]._placed([(span, result)]):
                    yield index, place, result


def stack(blocks: Sequence[Block]) -> Block:
    """One block from several."""
    if len(blocks) == 1:
        return blocks[0]
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)


def dense_float32(block: Block) -> np.ndarray:
    """A block as a float32 array, row by row in memory."""
    return np.ascontiguousarray(dense(block), np.float32)


def dense_tiles(block: Block) -> Iterator[tuple[slice, np.ndarray]]:
    """A block's rows, a few at a time and dense: BLAS beats a sparse product down to 3% non-zeros."""
    longest = int(np.clip(settings.memory // (64 * block.shape[1]), 1, _LONGEST_TILE))
    for rows in split(block.shape[0], longest):
        yield rows, dense_float32(block[rows])


@dataclass(frozen=True)
class _Sliced:
    """Values of the ascending `rows`, or of all rows, to be sliced by stored row."""

    values: Any
    rows: np.ndarray | None = None

    def __getitem__(self, span: slice) -> Any:
        return None if self.values is None else self.values[_place(span, self.rows)]


@dataclass(frozen=True)
class _RowsInView:
    """Gives the rows of a stored block that are in view, or None for all."""

    rows: np.ndarray | None

    def __getitem__(self, span: slice) -> np.ndarray | None:
        if self.rows is None:
            return None
        own = self.rows[_place(span, self.rows)] - span.start
        return None if len(own) == span.stop - span.start else own


def _on_block(
    recipe: Matrix,
    function: Callable[..., Result],
    block: Block,
    rows: np.ndarray | None,
    totals: np.ndarray | None,
    *per_row: Any,
) -> Result | None:
    if rows is not None:
        if not len(rows):
            return None
        block = block[rows]
        totals = None if totals is None else totals[rows]
    if recipe.gives_counts:
        return function(pick_columns(recipe.scale.counts(block, recipe.genes), recipe.columns), *per_row)
    return function(recipe.scale.values(block, recipe.columns, recipe.genes, totals), *per_row)


def _call_each(
    calls: Sequence[tuple[Callable[..., Result], int]], block: Block, *arrays: Any
) -> list[Result]:
    remaining = iter(arrays)
    return [call(block, *islice(remaining, n_arrays)) for call, n_arrays in calls]


def _within(outer: np.ndarray | None, inner: np.ndarray | None, length: int) -> np.ndarray | None:
    """The positions that `inner` picks from `outer`; None stands for all, in order."""
    if inner is None:
        return outer
    positions = (np.arange(length) if outer is None else outer)[inner]
    return None if np.array_equal(positions, np.arange(length)) else positions


def _place(span: slice, rows: np.ndarray | None) -> slice:
    return span if rows is None else slice(*np.searchsorted(rows, [span.start, span.stop]).tolist())


def _is_in_memory(stored: Any) -> bool:
    return isinstance(stored, np.ndarray) or (sparse.issparse(stored) and stored.format in ("csr", "csc"))


def _unchanged(block: Block) -> Block:
    return block


def _merge_any(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Merge two blocks' results, of which a block without any row in view has none."""
    return second if first is None else first if second is None else merge(first, second)


def _sums_and_squares(block: Block) -> np.ndarray:
    ones = np.ones(block.shape[0], block.dtype)
    return np.array([ones @ block, ones @ with_values(block, stored_values(block) ** 2)], np.float64)

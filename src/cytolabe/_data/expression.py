"""An object's expression, normalised on the fly as it is read."""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData
from fast_array_utils.conv import to_dense

from .._matrix.blocks import block_tasks, map_row_blocks, reduce_row_blocks, row_blocks
from .._matrix.counts import log_normalize, stored_values, with_values
from .._matrix.old_survey import Survey
from .._numerics.blocks import Block
from .._runtime.messages import preview
from .._runtime.settings import settings
from .._runtime.threads import split
from .._transport.plan import LONGEST_TILE
from .features import is_gene
from .lazy import load_annotations

Result = TypeVar("Result")
Normalize = bool | Literal["auto"]

logger = logging.getLogger("cytolabe")

# Over fewer genes, a row's total is no measure of depth, and a row of zeros is an ordinary reading.
_FEWEST_GENES = 4
# Where a typical site has fewer genes, one with none is just a place where no marker is expressed.
_FEWEST_DETECTED = 8


@dataclass(frozen=True)
class Expression:
    """A matrix and how to normalise it.

    Attributes
    ----------
    informative
        Per column: it is a gene, and not the same in all the rows that hold anything.
    constants
        Per column: the one value that it has in all those rows, or else 0.
    has_values, empty
        Per row: some gene is not 0; and none is, among enough genes for that to mean a failed reading.
    unmeasured
        Per row: every gene is NaN.
    n_detected
        The mean number of genes that are not 0, in the rows that have any.
    is_whole
        Every value is a non-negative whole number.
    totals, target
        Counts are scaled from each row's total to `target`, then go through `log1p`. A target of 0 leaves
        the matrix as it is.
    """

    matrix: Any
    names: pd.Index
    informative: np.ndarray
    constants: np.ndarray
    has_values: np.ndarray
    empty: np.ndarray
    unmeasured: np.ndarray
    n_detected: float
    is_whole: bool
    totals: np.ndarray
    target: float

    @classmethod
    def of(
        cls,
        adata: AnnData,
        layer: str | None,
        normalize: Normalize,
        what: str,
        *,
        constant_genes: Iterable[str] | None = None,
    ) -> "Expression":
        """Look through `adata` once, and decide whether it holds raw counts.

        Genes that an earlier fit found constant can be named, so that a few new cells need not decide it.
        """
        if normalize not in ("auto", True, False):
            raise ValueError(f"normalize={normalize!r} is not one of 'auto', True and False.")
        matrix, genes = select_matrix(adata, layer, what), is_gene(adata.var)
        if constant_genes is not None:
            genes &= ~adata.var_names.isin(list(constant_genes))
        survey, has_depth = Survey.of(matrix, genes, f"Checking {what}"), genes.sum() >= _FEWEST_GENES
        empty, constants = ~survey.has_values & has_depth, np.zeros(len(genes))
        constants[list(survey.constants)] = list(survey.constants.values())
        informative = genes & ((constants == 0) | (constant_genes is not None))
        totals = np.where(empty, 0, survey.totals - constants[genes & ~informative].sum())
        if normalize is True and survey.lowest < 0:
            raise ValueError(
                f"{what} has negative values, so it is not counts. Pass normalize='auto' or False."
            )
        # A 0/1 table is whole numbers, but not counts.
        is_raw = survey.is_counts and survey.highest > survey.unit and has_depth
        target = 0.0
        if (is_raw if normalize == "auto" else normalize) and totals.any():
            target = float(np.median(totals[totals > 0])) / (survey.unit if survey.is_counts else 1)
            logger.info("%s holds counts: scaling each row to %g, then log1p.", what, target)
        else:
            logger.info("%s is used as it is, without normalising.", what)
        return cls(
            matrix,
            adata.var_names,
            informative,
            constants,
            survey.has_values,
            empty,
            survey.unmeasured,
            survey.n_detected / max(survey.has_values.sum(), 1),
            survey.is_counts,
            totals,
            target,
        )

    @property
    def failed_sites(self) -> np.ndarray:
        """Of an atlas: the rows of NaN, and those of zeros if a typical row has too many genes for that."""
        return self.unmeasured | (self.empty & (self.n_detected >= _FEWEST_DETECTED))

    def map(
        self,
        function: Callable[..., Result],
        columns: np.ndarray | None,
        rows: np.ndarray,
        *per_row: np.ndarray,
        description: str = "Reading",
    ) -> Iterator[tuple[slice, Result]]:
        """Yield `function(normalised block, *per_row there)` over `columns` and ascending `rows`.

        Each result comes with its place among those rows. Over a Dask matrix the calls are tasks.
        """
        call, arrays = self._call(function, columns, rows, per_row)
        yield from _placed(map_row_blocks(call, self.matrix, *arrays, description=description), rows)

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        columns: np.ndarray | None,
        rows: np.ndarray,
        *per_row: np.ndarray,
        description: str = "Reading",
    ) -> Result:
        """Merge the results of `map`."""
        call, arrays = self._call(function, columns, rows, per_row)
        return reduce_row_blocks(
            call, partial(_merge_any, merge), self.matrix, *arrays, description=description
        )

    def tasks(
        self, function: Callable[..., Any], columns: np.ndarray, rows: np.ndarray, *per_row: np.ndarray
    ) -> list[tuple[slice, Any]]:
        """What `map` computes for a Dask matrix."""
        call, arrays = self._call(function, columns, rows, per_row)
        return list(_placed(block_tasks(call, self.matrix, *arrays), rows))

    def dense(self, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """A few columns as a float32 array."""
        rows = np.arange(len(self.empty)) if rows is None else rows
        result = np.empty((len(rows), len(columns)), np.float32)
        for place, values in self.map(as_dense, columns, rows):
            result[place] = values
        return result

    def tiles(self, columns: np.ndarray, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield `dense_tiles` of `columns` and ascending `rows`, one at a time even from a Dask matrix."""
        call, arrays = self._call(partial(dense_tiles, names=self.names[columns]), columns, rows, ())
        blocks = (
            (span, call(block, *(each[span] for each in arrays))) for span, block in row_blocks(self.matrix)
        )
        for place, tiles in _placed(blocks, rows):
            for some, tile in tiles:
                yield slice(place.start + some.start, place.start + some.stop), tile

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and variance over the rows that are not empty."""
        rows = np.flatnonzero(~(self.empty | self.unmeasured))
        sums = (
            self.reduce(_sums_and_squares, operator.add, None, rows)
            if len(rows)
            else np.zeros((2, len(self.names)))
        )
        means, mean_squares = sums / max(len(rows), 1)
        return means, np.maximum(mean_squares - means**2, 0)

    def _call(
        self,
        function: Callable[..., Any],
        columns: np.ndarray | None,
        rows: np.ndarray,
        per_row: Iterable[np.ndarray],
    ) -> tuple[Callable[..., Any], list[Any]]:
        """`function` as a function of a raw block, and its further arguments for all the matrix's rows."""
        if columns is not None and np.array_equal(columns, np.arange(len(self.names))):
            columns = None
        wanted = np.zeros(len(self.empty), bool)
        wanted[rows] = True
        arrays = [wanted, self.totals, *(_OfSomeRows(values, rows) for values in per_row)]
        return partial(_on_normalized, function, columns, self.target), arrays


def as_dense(block: Block) -> np.ndarray:
    """A block as a float32 array."""
    return to_dense(block, order="C").astype(np.float32, copy=False)


def dense_tiles(block: Block, names: pd.Index) -> Iterator[tuple[slice, np.ndarray]]:
    """A block's rows, a few at a time and dense: BLAS beats a sparse product down to 3% non-zeros."""
    longest = int(np.clip(settings.memory // (64 * block.shape[1]), 1, LONGEST_TILE))
    for some in split(block.shape[0], longest):
        tile = as_dense(block[some])
        if (broken := ~np.isfinite(tile.sum(axis=0))).any():
            raise ValueError(
                f"There are NaN or infinite values in {preview(names[broken])}. "
                "Fill them in, or leave these genes out."
            )
        yield some, tile


def select_matrix(adata: AnnData, layer: str | None, what: str) -> Any:
    """`X` or a layer, or an error that says what the object does hold."""
    if not isinstance(adata, AnnData):
        raise TypeError(f"{what} must be an AnnData, not {type(adata).__name__}.")
    load_annotations(adata)
    layers = [name for name in adata.layers if name is not None]
    if layer is not None and layer not in layers:
        raise KeyError(f"{what} has no layer {layer!r}. Its layers are {layers}.")
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None or 0 in adata.shape:
        raise ValueError(
            f"{what} holds no expression values. Pass an object that does, or one of its layers {layers}."
        )
    return matrix


@dataclass(frozen=True)
class _OfSomeRows:
    """The values of ascending `rows`, sliced by the rows of the whole matrix."""

    values: np.ndarray
    rows: np.ndarray

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.values[_place(span, self.rows)]


def _place(span: slice, rows: np.ndarray) -> slice:
    return slice(*np.searchsorted(rows, [span.start, span.stop]).tolist())


def _placed(results: Iterable[tuple[slice, Any]], rows: np.ndarray) -> Iterator[tuple[slice, Any]]:
    for span, result in results:
        if (place := _place(span, rows)).stop > place.start:
            yield place, result


def _on_normalized(
    function: Callable[..., Result],
    columns: np.ndarray | None,
    target: float,
    block: Block,
    wanted: np.ndarray,
    totals: np.ndarray,
    *per_row: np.ndarray,
) -> Result | None:
    if not wanted.any():
        return None
    if not wanted.all():
        block, totals = block[np.flatnonzero(wanted)], totals[wanted]
    if columns is not None:
        block = block.take(columns, axis=1) if isinstance(block, np.ndarray) else block[:, columns]
    return function(log_normalize(block, totals, target) if target else block, *per_row)


def _merge_any(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Merge two blocks' results, of which a block without any wanted row has none."""
    return second if first is None else first if second is None else merge(first, second)


def _sums_and_squares(block: Block) -> np.ndarray:
    ones, squares = np.ones(block.shape[0], block.dtype), with_values(block, stored_values(block) ** 2)
    return np.array([ones @ block, ones @ squares], np.float64)

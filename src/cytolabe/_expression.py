"""An object's expression, normalised on the fly as it is read."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from fast_array_utils.conv import to_dense
from scipy import sparse

from ._blocks import Block, row_blocks
from ._counts import is_counts, log_normalize, row_totals, stored_values
from ._genes import is_gene, preview
from ._lazy import load_annotations
from ._settings import settings
from .transport.plan import LONGEST_TILE
from .transport.threads import split

Normalize = bool | Literal["auto"]

logger = logging.getLogger("cytolabe")

# Over fewer genes, a row's total is no measure of depth, and a row of zeros is an ordinary reading.
_FEWEST_GENES = 4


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
        matrix, genes = select_matrix(adata, layer, what), is_gene(adata)
        if constant_genes is not None:
            genes &= ~adata.var_names.isin(list(constant_genes))
        survey = _Survey(genes)
        for _, block in row_blocks(matrix, f"Checking {what}"):
            survey.add(block)
        has_depth = genes.sum() >= _FEWEST_GENES
        has_values = ~np.concatenate(survey.empty)
        empty = ~has_values & has_depth
        constants, found = np.zeros(len(genes)), survey.constant_columns()
        constants[found] = survey.first_row[found]
        constant = found[genes[found]] if constant_genes is None else np.empty(0, int)
        totals = np.where(empty, 0, np.concatenate(survey.totals) - survey.first_row[constant].sum())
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
        informative = genes.copy()
        informative[constant] = False
        return cls(
            matrix,
            adata.var_names,
            informative,
            constants,
            has_values,
            empty,
            survey.is_counts,
            totals,
            target,
        )

    def blocks(
        self, columns: np.ndarray | None = None, rows: np.ndarray | None = None
    ) -> Iterator[tuple[slice, Block]]:
        """Yield normalised blocks of `columns` and ascending `rows`, each with its place among those rows."""
        for span, block in row_blocks(self.matrix):
            totals, place = self.totals[span], span
            if rows is not None:
                place = slice(*np.searchsorted(rows, [span.start, span.stop]))
                if len(within := rows[place] - span.start) < len(totals):
                    block, totals = block[within], totals[within]
            if columns is not None and not np.array_equal(columns, np.arange(block.shape[1])):
                block = block.take(columns, axis=1) if isinstance(block, np.ndarray) else block[:, columns]
            if len(totals):
                yield place, log_normalize(block, totals, self.target) if self.target else block

    def dense(self, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """A few columns as a float32 array."""
        result = np.empty((len(self.empty if rows is None else rows), len(columns)), np.float32)
        for place, block in self.blocks(columns, rows):
            result[place] = to_dense(block, order="C")
        return result

    def tiles(self, columns: np.ndarray | None, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Like `blocks`, a few rows at a time and dense: BLAS beats a sparse product down to 3% non-zeros."""
        for place, block in self.blocks(columns, rows):
            longest = int(np.clip(settings.memory // (64 * block.shape[1]), 1, LONGEST_TILE))
            for some in split(block.shape[0], longest):
                tile = to_dense(block[some], order="C").astype(np.float32, copy=False)
                if (broken := ~np.isfinite(tile.sum(axis=0))).any():
                    names = (self.names if columns is None else self.names[columns])[broken]
                    raise ValueError(
                        f"There are NaN or infinite values in {preview(names)}. "
                        "Fill them in, or leave these genes out."
                    )
                yield slice(place.start + some.start, place.start + some.stop), tile

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and variance over the rows that are not empty."""
        sums = np.zeros((2, self.matrix.shape[1]))
        for _, block in self.blocks():
            ones, squares = np.ones(block.shape[0]), stored_values(block) ** 2
            if sparse.issparse(block):
                squares = sparse.csr_array((squares, block.indices, block.indptr), block.shape)  # type: ignore[union-attr]
            sums += ones.astype(block.dtype) @ block, ones.astype(block.dtype) @ squares
        means, mean_squares = sums / (~self.empty).sum()
        return means, np.maximum(mean_squares - means**2, 0)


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


class _Survey:
    """What normalising needs to know of a matrix, gathered block by block."""

    def __init__(self, genes: np.ndarray) -> None:
        self._genes = genes
        self._constant: np.ndarray | None = None
        self.first_row = np.zeros(len(genes))
        self.totals: list[np.ndarray] = []
        self.empty: list[np.ndarray] = []
        self.is_counts = True
        self.lowest = self.highest = 0.0
        self.unit = 0  # the counts' greatest common divisor, so that their units do not matter

    def add(self, whole: Block) -> None:
        block = whole
        if not self._genes.all():
            block = block * self._genes.astype(block.dtype)
            block = block if isinstance(block, np.ndarray) else sparse.csr_array(block)
        values = stored_values(block)
        lowest = np.fmin.reduce(values, axis=None, initial=0)
        self.lowest = min(self.lowest, lowest)
        self.highest = max(self.highest, np.fmax.reduce(values, axis=None, initial=0))
        self.totals.append(row_totals(block))
        self.empty.append((self.totals[-1] if lowest >= 0 else row_totals(abs(block))) == 0)
        self.is_counts = self.is_counts and np.isfinite(self.highest) and is_counts(block)
        if self.is_counts and self.unit != 1:
            self.unit = (
                1
                if (values == 1).any()
                else np.gcd.reduce(values[values > 0].astype(np.int64), initial=self.unit)
            )
        self._narrow_constant_columns(whole, np.flatnonzero(~self.empty[-1]))

    def constant_columns(self) -> np.ndarray:
        """Columns with one non-zero value throughout, which would otherwise vary once they are normalised."""
        if self._constant is None or sum((~empty).sum() for empty in self.empty) < 2:
            return np.empty(0, int)
        return self._constant

    def _narrow_constant_columns(self, block: Block, rows: np.ndarray) -> None:
        if not len(rows):
            return
        if self._constant is None:
            self.first_row = to_dense(block[rows[:1]])[0].astype(np.float64)
            self._constant = np.flatnonzero(self.first_row)
        for some_rows in (rows[:32], rows):  # the first few rows nearly always settle it
            if len(self._constant):
                values = to_dense(block[some_rows][:, self._constant])
                self._constant = self._constant[(values == self.first_row[self._constant]).all(axis=0)]

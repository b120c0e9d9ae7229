"""Read the markers of any number of cells, block by block, from one assay or several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._numerics.blocks import Block
from .._runtime.memory import check_fits
from .._runtime.tasks import is_dask
from .._spatial.mapping.programs import Programs
from .expression import Expression, as_dense


@dataclass(frozen=True)
class AssayMarkers:
    """Where one assay's markers are.

    Attributes
    ----------
    cells
        The position of each of its rows among all the cells.
    columns, means
        The markers' columns, and the values that stand in for a cell that the assay lacks.
    programs
        What predicts the markers from other genes, and those genes' columns.
    """

    what: str
    expression: Expression
    cells: np.ndarray
    columns: np.ndarray
    means: np.ndarray
    programs: tuple[Programs, np.ndarray] | None

    def block_reader(self, denoised: bool) -> tuple[Callable[[Block], np.ndarray], np.ndarray]:
        """The function from a block to its markers, and the columns that the block must have."""
        predict, others = self.programs if denoised and self.programs else (None, self.columns[:0])
        return partial(_markers, self.what, len(self.columns), predict), np.concatenate(
            [self.columns, others]
        )


@dataclass(frozen=True)
class MarkerReader:
    """The markers of every assay side by side, in the cells that are not `empty`: that have some assay."""

    assays: Sequence[AssayMarkers]
    empty: np.ndarray

    def read(self, denoised: bool, cells: np.ndarray | None = None) -> np.ndarray:
        """A new array for the cells that the mask `cells` picks out of all, by default those not empty."""
        cells = ~self.empty if cells is None else cells
        shape = int(cells.sum()), sum(len(assay.columns) for assay in self.assays)
        what = f"{shape[1]:,} markers in {shape[0]:,} cells"
        check_fits(
            4 * shape[0] * shape[1], what, "Name fewer `markers`, or place a part of the cells at a time."
        )
        values, place, start = np.empty(shape, np.float32), np.cumsum(cells) - 1, 0
        for assay in self.assays:
            rows = np.flatnonzero(cells[assay.cells] & ~assay.expression.empty)
            own, start = values[:, start : start + len(assay.columns)], start + len(assay.columns)
            if len(rows) < len(values):
                own[:] = assay.means
            blocks = assay.expression.map(*assay.block_reader(denoised), rows, description="Reading markers")
            for some, block in blocks:
                own[place[assay.cells[rows[some]]]] = block
        return values

    @property
    def is_distributable(self) -> bool:
        """Whether the cells are the rows of one Dask matrix, in order."""
        assay, *others = self.assays
        return not others and is_dask(assay.expression.matrix) and bool((np.diff(assay.cells) > 0).all())

    def tasks(
        self, function: Callable[..., Any], denoised: bool, *per_cell: np.ndarray
    ) -> list[tuple[slice, Any]]:
        """The tasks that apply `function` to blocks of what `read` returns, each with its rows."""
        (assay,) = self.assays
        read, columns = assay.block_reader(denoised)
        rows = np.flatnonzero(~assay.expression.empty)
        return assay.expression.tasks(
            lambda block, *rest: function(read(block), *rest), columns, rows, *per_cell
        )


def _markers(what: str, n_markers: int, predict: Programs | None, block: Block) -> np.ndarray:
    """The first columns, averaged with what the others predict of them."""
    values = as_dense(block[:, :n_markers] if predict else block)
    if predict:
        values = as_dense((values + predict(block[:, n_markers:])) / 2)
    if not np.isfinite(values).all():
        raise ValueError(f"{what} has NaN or infinite values. Remove those cells, or fill them in.")
    return values

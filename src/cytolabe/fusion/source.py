"""A modality's matrix, read in row blocks and put in the order of the cells being fused."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._blocks import Block, Result, map_row_blocks
from .._counts import is_counts, row_totals, stored_values
from .embedding import Embedding, Readings, is_empty, is_measured
from .unlog import Tally, undo_log

_SAMPLE_CELLS = 10_000


@dataclass(frozen=True)
class Source:
    """One modality's data.

    Attributes
    ----------
    matrix
        Dense, sparse, backed or Dask, in the user's own row order; `columns` picks from it, in that order.
    cells
        For each row, its position among the `n_cells` being fused.
    kind
        `"rna"`, `"atac"`, `"protein"`, `"values"`, `"embedding"`, or None to judge from the values.
    from_obsm
        Values that are not counts are an embedding already.
    counts
        Where `matrix` is an embedding: the matrix it came from, which may tell each cell's depth.
    """

    name: str
    matrix: Any
    cells: np.ndarray
    n_cells: int
    kind: str | None = None
    from_obsm: bool = False
    columns: np.ndarray | None = None
    counts: Any = None

    @property
    def has_replicates(self) -> bool:
        """Whether the matrix is cells x replicates x d."""
        return len(self.matrix.shape) == 3

    def map(self, function: Callable[[Block], Result], *wanted: np.ndarray) -> Iterator[tuple[slice, Result]]:
        """Apply `function` to each block of the modality's columns: to all its rows, or to a mask of them."""
        matrix = self.matrix.reshape(len(self.cells), -1) if self.has_replicates else self.matrix
        call = partial(_on_modality, function, self.name, self.columns)
        return map_row_blocks(call, matrix, *wanted, description=f"Reading {self.name}")

    def take(self, rows: np.ndarray) -> Block:
        """Some distinct rows of the matrix, in memory."""
        wanted = np.zeros(len(self.cells), bool)
        wanted[rows] = True
        parts = [part for _, part in self.map(_whole, wanted)]
        stacked = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)
        return stacked[np.argsort(np.argsort(rows))]

    def sample(self, priority: np.ndarray) -> tuple[np.ndarray, Block]:
        """The measured cells that come first by `priority`, and their rows."""
        order = np.argsort(priority[self.cells])
        rows, values = order[:_SAMPLE_CELLS], self.take(order[:_SAMPLE_CELLS])
        is_useful = partial(_is_useful, self.kind)
        if len(rows) < len(order) and is_useful(values).mean() < 0.5:
            useful = np.concatenate([found for _, found in self.map(is_useful)])
            rows = order[useful[order]][:_SAMPLE_CELLS]
            values = self.take(rows)
        measured = is_measured(values)
        if not measured.any():
            raise ValueError(f"Modality {self.name!r} has no measured cell. Leave it out of `modalities`.")
        return self.cells[rows[measured]], values[measured]

    def read(self, embedding: Embedding) -> Readings:
        """Every cell's reading; NaN for cells that the modality lacks."""
        values = np.full((self.n_cells, embedding.n_dims), np.nan, np.float32)
        precision, tallies = np.zeros(self.n_cells), []
        for rows, (readings, tally) in self.map(partial(_read, embedding)):
            values[self.cells[rows]], precision[self.cells[rows]] = readings
            tallies.append(tally)
        exact, inexact = np.sum(tallies, axis=0)
        # Twice what a sample may have, so that a fit does not refuse its own cells.
        if inexact > 0.1 * exact:
            raise ValueError(
                f"Modality {self.name!r} does not hold counts in {inexact:,} cells, but the fit was made on "
                "counts. Pass the raw counts, with `layer` if they are not in X."
            )
        return Readings(values, precision)

    def depths(self) -> np.ndarray | None:
        """Each cell's total in `counts`, if those are raw counts."""
        if self.counts is None:
            return None
        totals = np.zeros(self.n_cells)
        for rows, found in replace(self, matrix=self.counts, columns=None).map(_totals_of_counts):
            if found is None:
                return None
            totals[self.cells[rows]] = found
        return totals if totals.any() else None


def _on_modality(
    function: Callable[[Block], Result],
    name: str,
    columns: np.ndarray | None,
    block: Block,
    wanted: np.ndarray | None = None,
) -> Result:
    block = block if wanted is None else block[wanted]
    block = block if columns is None else block[:, columns]
    if np.isinf(stored_values(block)).any():
        raise ValueError(f"Modality {name!r} holds infinite values. Use NaN for 'not measured'.")
    return function(block)


def _whole(block: Block) -> Block:
    return block


def _is_useful(kind: str | None, block: Block) -> np.ndarray:
    return is_measured(block) & ~is_empty(block, kind)


def _read(embedding: Embedding, block: Block) -> tuple[Readings, Tally]:
    tally = Tally(0, 0)
    if embedding.transform.name != "none" and not is_counts(block):
        block, tally = undo_log(block)
    return embedding.read(block), tally


def _totals_of_counts(block: Block) -> np.ndarray | None:
    return row_totals(block) if is_counts(block) else None

"""A modality's matrix, read in row blocks and put in the order of the cells being fused."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._blocks import Block, row_blocks
from .._counts import is_counts, row_totals, stored_values
from .counts import is_logged_counts
from .embedding import Embedding, Readings, is_measured

_SAMPLE_CELLS = 10_000


@dataclass(frozen=True)
class Source:
    """One modality's data.

    Attributes
    ----------
    matrix
        Anything that `row_blocks` reads; `columns` picks from it, in that order.
    cells
        For each row, its position among the `n_cells` being fused.
    kind
        `"rna"`, `"atac"`, `"protein"`, `"values"`, `"embedding"`, or None to judge from the values:
        whole numbers are counts, and anything else is of `kind_unless_counts`.
    counts
        Where `matrix` is an embedding: the matrix it came from, which may tell each cell's depth.
    """

    name: str
    matrix: Any
    cells: np.ndarray
    n_cells: int
    kind: str | None = None
    kind_unless_counts: str = "values"
    columns: np.ndarray | None = None
    counts: Any = None

    def blocks(self) -> Iterator[tuple[np.ndarray, Block]]:
        """Yield cells' positions and their rows."""
        for rows, block in row_blocks(self.matrix, f"Reading {self.name}"):
            if self.columns is not None:
                block = block[:, self.columns]
            if np.isinf(stored_values(block)).any():
                raise ValueError(f"Modality {self.name!r} holds infinite values. Use NaN for 'not measured'.")
            yield self.cells[rows], block

    def sample(self, priority: np.ndarray) -> tuple[np.ndarray, Block, bool]:
        """The measured cells that come first by `priority`, their rows, and whether all rows are counts."""
        cells, parts, counts, cutoff = np.zeros(0, int), [], True, np.inf
        for positions, block in self.blocks():
            counts = counts and is_counts(block)
            wanted = is_measured(block) & (priority[positions] < cutoff)
            cells = np.append(cells, positions[wanted])
            parts.append(block if wanted.all() else block[wanted])
            if len(cells) > 2 * _SAMPLE_CELLS:
                cells, parts = _first(cells, parts, priority)
                cutoff = priority[cells[-1]]
        if not len(cells):
            raise ValueError(f"Modality {self.name!r} has no measured cell. Leave it out of `modalities`.")
        cells, (rows,) = _first(cells, parts, priority)
        return cells, rows, counts

    def read(self, embedding: Embedding) -> Readings:
        """Every cell's reading; NaN for cells that the modality lacks."""
        values = np.full((self.n_cells, len(embedding.unseen)), np.nan, np.float32)
        precision = np.zeros(self.n_cells)
        for cells, block in self.blocks():
            values[cells], precision[cells] = self._suit(embedding, block).read(block)
        return Readings(values, precision)

    def depths(self) -> np.ndarray | None:
        """Each cell's total in `counts`, if those are raw counts."""
        if self.counts is None:
            return None
        totals = np.zeros(self.n_cells)
        for cells, block in replace(self, matrix=self.counts, columns=None).blocks():
            if not is_counts(block):
                return None
            totals[cells] = row_totals(block)
        return totals if totals.any() else None

    def _suit(self, embedding: Embedding, block: Block) -> Embedding:
        """A fit made on counts also reads their log-normalised form, and the other way round."""
        transform = embedding.transform
        if transform.name == "none" or (logged := not is_counts(block)) == transform.logged:
            return embedding
        if logged and not (transform.name == "log1p" and is_logged_counts(sparse.csr_array(block))):
            raise ValueError(
                f"Modality {self.name!r} does not hold counts, but the fit was made on counts. "
                "Pass the raw counts, with `layer` if they are not in X."
            )
        return replace(embedding, transform=replace(transform, logged=logged))


def _first(cells: np.ndarray, parts: list[Block], priority: np.ndarray) -> tuple[np.ndarray, list[Block]]:
    kept = np.argsort(priority[cells])[:_SAMPLE_CELLS]
    rows = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)
    return cells[kept], [rows[kept]]

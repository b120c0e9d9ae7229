"""One modality's matrix, and where its rows belong among the cells being fused."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._matrix.blocks import dense
from .._matrix.counts import stored_values
from .._matrix.matrix import Matrix, Result
from .._numerics.blocks import Block


@dataclass(frozen=True)
class Modality:
    """One modality's data.

    Attributes
    ----------
    matrix
        In the user's own row order. A cell's replicates lie side by side in its row.
    cells
        For each row, its position among the `n_cells` being fused.
    features
        Their names. The matrix has a column for each, or else for those at the positions `present`.
    kind
        `"rna"`, `"atac"`, `"protein"`, `"values"`, `"embedding"`, or None to judge from the values.
    from_obsm
        Values that are not counts are an embedding already.
    counts
        Where `matrix` is an embedding: the matrix it came from, which may tell each cell's depth.
    groupings
        Ways to number the rows by batch. A batch may have been measured with a panel of its own.
    """

    name: str
    matrix: Matrix
    cells: np.ndarray
    n_cells: int
    features: np.ndarray
    kind: str | None = None
    from_obsm: bool = False
    has_replicates: bool = False
    present: np.ndarray | None = None
    counts: Matrix | None = None
    groupings: tuple[np.ndarray, ...] = ()

    def with_features(self, positions: np.ndarray) -> Self:
        """Only these features, in this order."""
        return replace(self, matrix=self.matrix.select(columns=positions), features=self.features[positions])

    def with_rows(self, mask: np.ndarray) -> Self:
        """Only these rows; the others' cells then lack the modality."""
        counts = None if self.counts is None else self.counts.select(mask)
        return replace(self, matrix=self.matrix.select(mask), cells=self.cells[mask], counts=counts)

    def map(self, function: Callable[[Block], Result]) -> Iterator[tuple[np.ndarray, Result]]:
        """Yield each block's cells, and `function` of its values."""
        results = self.matrix.map(
            partial(_if_finite, self.name, function), description=f"Reading {self.name}"
        )
        return ((self.cells[rows], result) for rows, result in results)

    def readings(self, cells: np.ndarray) -> np.ndarray:
        """Every reading of some cells, one a row."""
        block = self.matrix.select(np.isin(self.cells, cells)).read()
        check_finite(self.name, block)
        return dense(block).astype(np.float64).reshape(-1, len(self.features))


def check_finite(name: str, block: Block) -> None:
    """Refuse infinite values."""
    if np.isinf(stored_values(block)).any():
        raise ValueError(f"Modality {name!r} holds infinite values. Use NaN for 'not measured'.")


def _if_finite(name: str, function: Callable[[Block], Result], block: Block) -> Result:
    check_finite(name, block)
    return function(block)

"""What one assay says of each cell."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Readings:
    """What one assay says of each cell: `values` (cells x d), with a precision matrix for each.

    Attributes
    ----------
    precision
        Each cell's factor on its panel's precision matrix; 0 if the cell tells nothing.
    panel
        Each cell's position in `panel_precisions`.
    panel_precisions
        Panels x d x d. The first is the identity, for cells with all features. A smaller panel's is singular,
        and its cells' values say nothing along the null space.
    """

    values: np.ndarray
    precision: np.ndarray
    panel: np.ndarray
    panel_precisions: np.ndarray

    @classmethod
    def white(cls, values: np.ndarray, precision: np.ndarray) -> Self:
        """Those of cells that have all features."""
        return cls(values, precision, np.zeros(len(values), np.int16), np.eye(values.shape[1])[None])

    @classmethod
    def missing(cls, n_cells: int, n_dims: int) -> Self:
        """Those of cells that lack the modality."""
        return cls.white(np.full((n_cells, n_dims), np.nan, np.float32), np.zeros(n_cells))

    def pick(self, cells: np.ndarray) -> Self:
        """The readings of some cells."""
        return replace(
            self, values=self.values[cells], precision=self.precision[cells], panel=self.panel[cells]
        )

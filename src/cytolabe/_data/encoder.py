"""Turn any cells into the points of a fit, or refuse them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._matrix.matrix import Matrix, dense_float32
from .._numerics.blocks import Block
from .._runtime.memory import check_fits
from .._runtime.messages import preview
from .._runtime.threads import in_place
from .._spatial.mapping.programs import Programs
from .._transport.cost import Cost
from .._transport.scalers import Scaler, scale_batches
from .assay import Assay
from .columns import obs_groups
from .modalities import Data
from .parts import find_part
from .seen import Seen, Totals, totals_of


@dataclass(frozen=True)
class Panel:
    """One assay's markers, by the cells' names for them.

    `means` stand in for a cell that lacks the assay. With `programs`, each marker is averaged with what those
    predict of it from the `program_genes`.
    """

    markers: pd.Index
    means: np.ndarray
    programs: Programs | None = None
    program_genes: pd.Index | None = None

    def as_measured(self) -> "Panel":
        """Without denoising."""
        return Panel(self.markers, self.means)


class PanelInCells(NamedTuple):
    """A panel, the assay that holds it, and the position of each of that assay's rows among all the cells."""

    panel: Panel
    assay: Assay
    cells: np.ndarray

    def matrix(self, rows: np.ndarray) -> Matrix:
        """The markers in these rows, and after them any genes of the programs."""
        others = [] if self.panel.program_genes is None else self.panel.program_genes
        return self.assay.matrix.select(rows, self.assay.find_own([*self.panel.markers, *others]))

    @property
    def read(self) -> Callable[[Block], np.ndarray]:
        """The function from a block of `matrix` to its markers."""
        return partial(_markers, self.assay.what, len(self.panel.markers), self.panel.programs)


@dataclass(frozen=True)
class MarkerValues:
    """The markers of every assay side by side, for `n_cells` cells."""

    panels: Sequence[PanelInCells]
    n_cells: int

    @property
    def empty(self) -> np.ndarray:
        """The cells that no assay tells anything about."""
        measured = np.concatenate([each.cells[~each.assay.empty] for each in self.panels])
        return np.bincount(measured, minlength=self.n_cells) == 0

    @property
    def is_distributable(self) -> bool:
        """Whether the cells are the rows of one Dask matrix, in order."""
        first, *others = self.panels
        return not others and first.assay.matrix.is_dask and bool((np.diff(first.cells) > 0).all())

    def as_measured(self) -> "MarkerValues":
        """Without denoising."""
        return replace(self, panels=[each._replace(panel=each.panel.as_measured()) for each in self.panels])

    def read(self, cells: np.ndarray | None = None) -> np.ndarray:
        """A new array for the cells that this mask picks, by default those that are not empty."""
        cells = ~self.empty if cells is None else cells
        n_rows = int(cells.sum())
        ends = np.cumsum([len(each.panel.markers) for each in self.panels])
        remedy = "Name fewer `markers`, or place a part of the cells at a time."
        check_fits(4 * n_rows * int(ends[-1]), f"{ends[-1]:,} markers in {n_rows:,} cells", remedy)
        values = np.empty((n_rows, ends[-1]), np.float32)
        place = np.cumsum(cells) - 1
        for each, own in zip(self.panels, np.hsplit(values, ends[:-1]), strict=True):
            rows = np.flatnonzero(cells[each.cells] & ~each.assay.empty)
            if len(rows) < n_rows:
                own[:] = each.panel.means
            for some, block in each.matrix(rows).map(each.read, description="Reading markers"):
                own[place[each.cells[rows[some]]]] = block
        return values

    def tasks(self, function: Callable[..., Any], *per_cell: np.ndarray) -> list[tuple[slice, Any]]:
        """The tasks that apply `function` to blocks of what `read` returns, each with its rows."""
        (only,) = self.panels
        read = only.read
        return only.matrix(~only.assay.empty).tasks(
            lambda block, *rest: function(read(block), *rest), *per_cell
        )


class Encoded(NamedTuple):
    """The markers, on the atlas's scale, of the cells that are not `empty`; and the assays that gave them."""

    scaled: np.ndarray
    empty: np.ndarray
    assays: dict[str, Assay]

    def totals(self) -> dict[str, Totals]:
        """What to store for each cell of each assay."""
        return {name: totals_of(assay) for name, assay in self.assays.items()}


@dataclass(frozen=True)
class Encoder:
    """All that a fit needs to turn cells into its points; `scalers` has one for each of the `batch_names`."""

    seen: Mapping[str, Seen]
    panels: Mapping[str, Panel]
    batch_key: str | None
    batch_names: pd.Index
    scalers: list[Scaler]
    cost: Cost
    weights: np.ndarray

    def encode(self, data: Data, totals: Mapping[str, Totals] | None = None) -> Encoded:
        """Read and scale the markers as the fit did. `totals` were stored when the cells were mapped."""
        found = {}
        for name, panel in self.panels.items():
            part = find_part(data, name, self.seen[name].layer)
            assay = self.seen[name].for_encoding(part.adata, part.what, (totals or {}).get(name, Totals()))
            found[name] = PanelInCells(panel, assay, part.cells)
        values = MarkerValues(list(found.values()), data.n_obs)
        batches = self._batches(data)[~values.empty]
        scaled = in_place(partial(scale_batches, self.scalers), values.read(), batches)
        return Encoded(scaled, values.empty, {name: each.assay for name, each in found.items()})

    def points(self, scaled: np.ndarray, used: np.ndarray | bool = True) -> np.ndarray:
        """The cells' points over the markers that are `used`."""
        return self.cost.embed(scaled, self.weights * used)

    def _batches(self, data: Data) -> np.ndarray:
        codes, names = obs_groups(data, self.batch_key, "batch_key")
        known = self.batch_names.get_indexer(names)
        if (known < 0).any():
            raise ValueError(
                f"The fit has no batch {preview(names[known < 0])}. Map a new batch with `map_to_atlas`."
            )
        return known[codes]


def _markers(what: str, n_markers: int, predict: Programs | None, block: Block) -> np.ndarray:
    """The first columns, averaged with what the others predict of them."""
    values = dense_float32(block[:, :n_markers] if predict else block)
    if predict:
        values = dense_float32((values + predict(block[:, n_markers:])) / 2)
    if not np.isfinite(values).all():
        raise ValueError(f"{what} has NaN or infinite values. Remove those cells, or fill them in.")
    return values

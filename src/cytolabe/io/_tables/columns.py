"""Which columns of a table are names, coordinates, annotations and genes."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from ..._data.features import is_annotation
from ..._runtime.messages import preview
from .cells import TRUTHS, as_matrix, as_text, refuse_any
from .headings import LETTERS, axes_among, is_id, kind_of


class Columns:
    """A table's columns, sorted by what the user says, then by their headings, then by what they hold."""

    def __init__(self, table: pd.DataFrame, said_id: str | bool | None, said_obs: list[str], said: list[str]):
        self.table = table
        self.source = table.columns.name
        self.said_id = said_id if said_id is False or said_id in table else None
        self.said = said  # to be genes or coordinates
        self.labels = list(table.select_dtypes(exclude="number"))
        self.name: Any = None  # the column that names the rows, once it is chosen
        self.ids: list[str] = []
        self.values: list[str] = []
        grid = [name for name in table if name.lower() in ("row", "col", "column")]  # alone, row is a gene
        notes = set(table.columns[is_annotation(table.columns)])
        notes -= axes_among(notes).keys()
        notes.update(self.labels, grid * (len(grid) > 1))
        for name in table:
            is_note = kind_of(name) in ("annotation", "total")
            if name in said:
                self.values.append(name)
            elif name in said_obs or (not name.strip() and (as_text(table[name]) == "").all()):
                continue
            elif name == said_id or is_id(name, []) or (not is_note and self._is_row_names(name)):
                self.ids.append(name)
            elif not name.strip():
                problem = f"stands in column {table.columns.get_loc(name) + 1}, which needs a heading"
                refuse_any(table, name, as_text(table[name]) != "", problem)
            elif not (is_note or name in notes):
                self.values.append(name)
        self.axes = axes_among(name for name in self.values if name not in said)
        families = defaultdict(list)
        for name in sorted(self.axes, key=self.axes.__getitem__):
            families[self.axes[name].family].append(name)
        self.sets = [found for found in families.values() if {0, 1} <= {self.axes[n].number for n in found}]

    def name_by(self, name: str | None) -> None:
        """Let this column name the rows; other IDs become annotations."""
        self.name = name
        self.values = [other for other in self.values if other != name]

    def coordinates(self, *, among_genes: bool) -> list[str]:
        """The one to three columns that place the sites."""
        if not self.sets and not among_genes and 1 <= len(self.values) <= 3:
            return self.values
        found = [name for names in self.sets for name in names]
        is_clear = len(self.sets) == 1 and len({self.axes[name] for name in found}) == len(found)
        if not is_clear or (among_genes and self._could_be_genes(found)):
            raise ValueError(
                f"{self.source}: {preview(found or self.values or self.table)} may be coordinates, or "
                "include a gene. Name the coordinates in `spatial_columns`, and any gene in `gene_columns`"
                f"{', or pass the table that has them as `coordinates`' * (among_genes and not found)}."
            )
        depths = [name for name, axis in self.axes.items() if axis.number == 2]
        return found + depths if len(found) == 2 and len(depths) == 1 and not among_genes else found

    def genes(self, spatial: list[str]) -> list[str]:
        """The numbers that are not coordinates. Without an x beside them, y and z are the fly's genes."""
        letters = {name for name, axis in self.axes.items() if axis.family in LETTERS}.difference(spatial)
        doubtful = letters.intersection(name for found in self.sets for name in found)
        if len(spatial) == 2:
            following = self.table.columns[self.table.columns.get_loc(spatial[1]) + 1 :][:1]
            doubtful |= letters & {"z", "Z"} & {*following, {"x": "z", "X": "Z"}.get(spatial[0])}
        if doubtful:
            raise ValueError(
                f"{self.source}: {preview(sorted(doubtful))} may be genes or coordinates. Name them in "
                "`gene_columns`, `spatial_columns` or `obs_columns`."
            )
        others = {*spatial, *self.axes} - letters
        return [name for name in self.values if name not in others]

    def annotations(self, but: list[str]) -> pd.DataFrame:
        """The other columns, with text as categories, under headings that an h5ad file can hold."""
        taken = {self.name, *but}
        others = self.table[[name for name in self.table if name.strip() and name not in taken]]
        labels = {name: others[name].mask(others[name] == "") for name in self.labels if name in others}
        others = others.assign(**labels).astype(dict.fromkeys(labels, "category")).reset_index(drop=True)
        return others.set_axis([name.replace("/", "_").lstrip("_") or "index" for name in others], axis=1)

    def _is_row_names(self, name: str) -> bool:
        """Whether a first column has no heading (R calls it X when it saves it again), or distinct words."""
        is_saved_twice = name == "X" and "Y" not in self.table and (name in self.labels or "x" in self.table)
        if self.values or self.ids or not name.strip():
            return not self.values and (is_saved_twice or not (name.strip() or self.ids))
        cells = self.table[name]
        return is_saved_twice or (name in self.labels and cells.is_unique and cells.iloc[0] not in TRUTHS)

    def _could_be_genes(self, found: list[str]) -> bool:
        """Whether a plain x, y and z stand apart or between genes, or z alone has values like the genes'."""
        genes = [name for name in self.values if name not in found]
        if self.axes[found[0]].family not in LETTERS or not genes:
            return False
        if set(found) not in (set(self.values[: len(found)]), set(self.values[-len(found) :])):
            return True
        levels = np.nan_to_num(as_matrix(self.table, genes[:100]))
        points = as_matrix(self.table, found)
        is_in_range = ((points >= min(levels.min(), 0)) & (points <= 2 * levels.max())).all(axis=0)
        is_alike = is_in_range & ((points % 1 == 0).all(axis=0) == (levels % 1 == 0).all())
        return is_alike.tolist() == [False, False, True] and np.ptp(points[:, 2]) > 0

"""Which columns of a table are names, coordinates, annotations and genes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from .._runtime.messages import preview
from ._table import Table
from ._table_names import LETTERS, Axis, axis_of, is_annotation, is_site_heading
from ._table_numbers import TRUTHS


@dataclass(frozen=True)
class Columns:
    """The columns of a table by their part."""

    table: Table
    names: list[int]  # those that could name the rows, the likeliest first
    obs: list[int]
    values: list[int]
    axes: dict[int, Axis]  # the values that are named like coordinates

    @classmethod
    def of(
        cls, table: Table, name_column: str | bool | None, said_obs: Sequence[str], said_values: Sequence[str]
    ) -> Self:
        """Sort the columns by what the user says, then by their headings, then by what they hold."""
        names: list[int] = []
        obs, values, axes, labels = [], [], {}, set(table.labels)
        headings = {name.lower() for name in table.names}
        grid = {"row", "col", "column"} if "row" in headings and headings & {"col", "column"} else set()
        for column, name in enumerate(table.names):
            if name == name_column:
                names.insert(0, column)
            elif name in said_values:
                values.append(column)
            elif name in said_obs:
                obs.append(column)
            elif not name and (table.text(column) == "").all():
                continue
            elif is_site_heading(name) or (not (obs or values) and _is_row_names(table, column, names)):
                names.append(column)
            elif not name:
                row = int((table.text(column) != "").argmax())
                raise table.fault(row, column, f"stands in column {column + 1}, which needs a heading")
            elif axis := axis_of(name):
                values.append(column)
                axes[column] = axis
            else:
                is_obs = column in labels or is_annotation(name) or name.lower() in grid
                (obs if is_obs else values).append(column)
        if name_column is False or name_column in table.names:
            kept = 1 if name_column else 0
            return cls(table, names[:kept], obs + names[kept:], values, axes)
        if len(names) > 1:
            # Barcodes say more than the row numbers that pandas and R put before them.
            names.sort(key=lambda at: (not table.text(at).is_unique, at not in labels, not table.names[at]))
        return cls(table, names, obs, values, axes)

    def named_by(self, column: int | None) -> Self:
        """The same columns, once the one that names the rows is known."""
        return replace(
            self,
            names=[] if column is None else [column],
            obs=[other for other in self.obs + self.names if other != column and self.table.names[other]],
            values=[other for other in self.values if other != column],
        )

    def headings(self, columns: Iterable[int]) -> list[str]:
        """The names of some columns."""
        return [self.table.names[column] for column in columns]

    def coordinate_sets(self) -> list[list[int]]:
        """The sets of columns that are named as x, y and perhaps z."""
        sets = defaultdict(list)
        for column in sorted(self.axes, key=self.axes.__getitem__):
            sets[self.axes[column].family].append(column)
        return [found for found in sets.values() if {0, 1} <= {self.axes[column].number for column in found}]

    def annotations(self, but: Iterable[int]) -> dict[str, pd.Series]:
        """All other columns than the names and these, under headings that an h5ad file can hold."""
        frame: dict[str, pd.Series] = {}
        for column in sorted({*self.obs, *self.values}.difference(but)):
            name = self.table.names[column].replace("/", "_").lstrip("_") or "index"
            frame[f"{name}_{column + 1}" if name in frame else name] = self.table.annotation(column)
        return frame


def coordinate_columns(columns: Columns, said_spatial: Sequence[str], *, among_genes: bool) -> list[int]:
    """The one to three columns that place the sites."""
    table, sets = columns.table, columns.coordinate_sets()
    if said_spatial:
        return table.find(said_spatial, "spatial_columns")
    if not sets and not among_genes and 1 <= len(columns.values) <= 3:
        return columns.values
    if len(sets) != 1:
        candidates = [column for found in sets for column in found] or columns.values
        raise ValueError(
            f"{table.source} ({len(table):,} rows x {len(table.names):,} columns) does not show which of "
            f"{preview(columns.headings(candidates) or table.names)} are the coordinates. Name them in "
            f"`spatial_columns`{', or pass the table that has them as `coordinates`' * among_genes}."
        )
    (found,) = sets
    headings = preview(columns.headings(found))
    if len({columns.axes[column] for column in found}) < len(found):
        raise ValueError(
            f"{table.source} has the columns {headings}, so a gene is named like a coordinate, or a column "
            "is repeated. Rename the coordinates to xcoord, ycoord and zcoord."
        )
    if among_genes and columns.axes[found[0]].family in LETTERS and _could_be_genes(columns, found):
        raise ValueError(
            f"{table.source}: {headings} may be coordinates, or include a gene. Name the coordinates in "
            "`spatial_columns`, and any that is a gene in `gene_columns`."
        )
    depths = [column for column, axis in columns.axes.items() if axis.number == 2]
    return found + depths if len(found) == 2 and len(depths) == 1 and not among_genes else found


def genes_of(columns: Columns, spatial: list[int]) -> list[int]:
    """The numbers that are not coordinates. Without an x beside them, y and z are the fly's genes."""
    letters = {column for column, axis in columns.axes.items() if axis.family in LETTERS}.difference(spatial)
    doubtful = {column for found in columns.coordinate_sets() for column in found}
    if len(spatial) == 2:
        families = {axis.family for name in columns.headings(spatial) if (axis := axis_of(name))}
        depths = (column for column in letters if columns.axes[column].number == 2)
        doubtful |= {at for at in depths if at == max(spatial) + 1 or columns.axes[at].family in families}
    if doubtful := doubtful & letters:
        raise ValueError(
            f"{columns.table.source}: {preview(columns.headings(sorted(doubtful)))} may be genes or "
            "coordinates. Name them in `gene_columns`, `spatial_columns` or `obs_columns`."
        )
    others = {*spatial, *columns.axes} - letters
    return [column for column in columns.values if column not in others]


def refuse_numbering(columns: Columns, said: Sequence[str], option: str) -> None:
    """Refuse a first column of whole numbers that only rise, or that in a long table never repeat."""
    table, name = columns.table, columns.table.names[0]
    if columns.names or columns.values[:1] != [0] or 0 in columns.axes or name in said or len(table) < 8:
        return
    values = pd.Series(table.numbers([0])[:, 0])
    if (values % 1 == 0).all() and values.is_unique and (values.is_monotonic_increasing or len(table) > 200):
        raise ValueError(
            f"{table.source}: column {name!r} looks like the sites' IDs ({preview(table.text(0))}). Pass "
            f"name_column={name!r} if it is, or else name it in `{option}`."
        )


def _is_row_names(table: Table, column: int, before: list[int]) -> bool:
    """Whether a first column has no heading (R calls it X when it saves it again), or distinct words."""
    name = table.names[column]
    if (not name and not before) or (name == "X" and "x" in table.names and "Y" not in table.names):
        return True
    if before or column not in table.labels or is_annotation(name):
        return False
    return table.text(column).is_unique and table.text(column)[0] not in TRUTHS


def _could_be_genes(columns: Columns, found: list[int]) -> bool:
    """Whether x, y and z stand apart or between genes, or z alone has values like the genes'."""
    genes = [column for column in columns.values if column not in found]
    before, after = (sum(gene < edge for gene in genes) for edge in (min(found), max(found)))
    if before != after or 0 < before < len(genes):
        return True
    if len(found) < 3 or not genes:
        return False
    levels, points = np.nan_to_num(columns.table.numbers(genes[:100])), columns.table.numbers(found)
    is_in_range = ((points >= min(levels.min(), 0)) & (points <= 2 * levels.max())).all(axis=0)
    is_alike = is_in_range & ((points % 1 == 0).all(axis=0) == (levels % 1 == 0).all())
    return bool(is_alike[2] and not is_alike[:2].any() and np.ptp(points[:, 2]) > 0)

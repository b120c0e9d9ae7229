"""Which row of the coordinates belongs to each row of the expression table."""

import logging
from itertools import product

import numpy as np
import pandas as pd

from .._runtime.messages import preview
from ._table_columns import Columns
from ._table_names import axis_of, is_gene_heading

logger = logging.getLogger("cytolabe")


def site_names(columns: Columns) -> pd.Index:
    """The rows' names, each of which must occur once."""
    table, column = columns.table, columns.names[0]
    names = pd.Index(table.text(column).to_numpy())
    if (is_empty := names == "").any():
        raise table.fault(int(is_empty.argmax()), column, "is no name. Name the site, or remove the row")
    if not names.is_unique:
        raise table.fault(
            int(names.duplicated().argmax()),
            column,
            f"names a second site; the repeated names are {preview(names[names.duplicated()].unique())}. "
            "Remove the repeats, choose another `name_column`, or pass name_column=False to number the rows",
        )
    return names


def refuse_transposed(sites: Columns, places: Columns | None) -> None:
    """Refuse an expression table whose rows are, or could as well be, genes."""
    table, n_columns = sites.table, len(sites.values)
    first = next(iter(sites.names + table.labels), None)
    if first is None:
        return
    rows, is_transposed = table.text(first), is_gene_heading(table.names[first])
    if places is None and not sites.coordinate_sets():
        is_transposed |= {0, 1} <= {axis.number for name in rows if (axis := axis_of(name))}
    elif places is not None:
        names = places.table.text(places.names[0]) if places.names else pd.Series()
        down = names.isin(rows).sum()
        across = names.isin(sites.headings(sites.values)).sum() if table.has_header else 0
        is_transposed |= across > max(down, n_columns / 2)
        if len(places.table) == n_columns and not down:
            is_transposed |= len(table) != n_columns or not (places.names or table.names[first])
    if is_transposed:
        raise ValueError(
            f"{_shapes(sites, places)}, and its rows may be genes. Pass transpose=True if each row is a "
            "gene, or transpose=False if each is a site."
        )


def choose_names(sites: Columns, places: Columns) -> tuple[Columns, Columns]:
    """Name the rows of both tables by the likeliest two columns that have most of their entries in common."""

    def candidates(side: Columns, other: Columns) -> list[int]:
        table = side.table
        is_first_shared = 0 in side.values and 0 not in side.axes and table.names[0] in other.table.names
        columns = dict.fromkeys(side.names + table.labels + [0] * (is_first_shared and table.has_header))
        return sorted(columns, key=lambda column: column not in table.labels)

    enough = min(len(sites.table), len(places.table)) / 2
    pairs = list(product(candidates(sites, places), candidates(places, sites)))
    if len(sites.names) > 1 and len(places.names) > 1:  # row numbers would agree where the names do not
        pairs = [(left, right) for left, right in pairs if not _is_row_number(sites, left)]
    for left, right in pairs if len(pairs) > 1 or not (sites.names and places.names) else []:
        names = set(sites.table.text(left))
        are_names = left in sites.names or right in places.names or len(names) > 0.9 * len(sites.table)
        if are_names and len(names.intersection(places.table.text(right))) > enough:
            return sites.named_by(left), places.named_by(right)
    if sites.names and not places.names and not places.table.has_header and len(places.values) > 1:
        first = places.table.text(0)
        if sites.table.text(sites.names[0]).isin(first).all():
            raise ValueError(
                f"The first column of {places.table.source} ({preview(first)}) may be the sites' names or a "
                "coordinate. Pass name_column=(None, '1') if it is the names, or else (None, False)."
            )
    return sites, places


def join_rows(sites: Columns, places: Columns, join: str) -> np.ndarray:
    """The row of `places` for each site."""
    n_sites, n_places = len(sites.table), len(places.table)
    if join in ("auto", "name") and sites.names and places.names:
        if join == "auto" and n_places > n_sites and _is_row_number(sites, sites.names[0]):
            raise ValueError(
                f"{_shapes(sites, places)}, and its rows are only counted. Pass join='name' if those numbers "
                "are the sites' names, or join='first' if the first coordinates are theirs."
            )
        return _rows_by_name(sites, places)
    if join == "name":
        raise ValueError(
            "join='name' needs the sites' names in both tables. Point to them with `name_column`."
        )
    if n_places < n_sites or (n_places > n_sites and join != "first"):
        surplus = f" If the first {n_sites:,} coordinates are the sites', pass join='first'."
        has_surplus = n_places > n_sites + (not places.table.has_header)
        raise ValueError(
            f"{_shapes(sites, places)}, so their rows cannot be paired.{surplus * has_surplus} If "
            "each row is a gene, pass transpose=True; if a header was taken for a row, pass `header`; "
            "otherwise name the sites in both tables."
        )
    if join == "auto":
        _refuse_disagreement(sites, places)
    return np.arange(n_sites)


def _is_row_number(columns: Columns, column: int) -> bool:
    """Whether it counts the rows under no heading, as pandas and R do for a table without names."""
    cells = columns.table.text(column)
    if columns.table.names[column] or cells[0] not in ("0", "1"):
        return False
    return list(cells) == [str(row + int(cells[0])) for row in range(len(cells))]


def _shapes(sites: Columns, places: Columns | None) -> str:
    shape = f"{sites.table.source} has {len(sites.table):,} rows x {len(sites.values):,} columns of numbers"
    if places is None:
        return shape
    return f"{shape} against {len(places.table):,} x {len(places.values):,} in {places.table.source}"


def _rows_by_name(sites: Columns, places: Columns) -> np.ndarray:
    names, known = site_names(sites), site_names(places)
    rows = known.get_indexer(names)
    if (rows < 0).any():
        raise ValueError(
            f"{places.table.source} has no coordinates for {(rows < 0).sum():,} of the {len(names):,} sites "
            f"of {sites.table.source}: {preview(names[rows < 0])}. Its own {len(known):,} are named like "
            f"{preview(known)}. Add or remove those sites, choose another `name_column`, or pass "
            "join='order' to pair the rows as they stand."
        )
    if len(known) > len(names):
        unused = preview(known.delete(rows))
        logger.warning("%s has no row for the sites %s, which are left out.", sites.table.source, unused)
    return rows


def _refuse_disagreement(sites: Columns, places: Columns) -> None:
    """Rows that are paired by order must agree in the annotations that both tables have."""
    ours, theirs = (side.annotations(but=side.values) for side in (sites, places))
    for name in filter(theirs.__contains__, ours):
        left, right = (side[name].to_numpy(object, na_value="") for side in (ours, theirs))
        if (differs := left != right).any():
            raise ValueError(
                f"{sites.table.source}, {sites.table.place(int(differs.argmax()))} has another {name!r} than "
                f"the same row of {places.table.source}, so the rows may be in another order. Name the sites "
                "in both tables, or pass join='order' to pair the rows as they stand."
            )

"""Which column names each table's rows, and which row of the coordinates belongs to each site."""

from itertools import chain, product

import numpy as np
import pandas as pd

from ..._runtime.messages import logger, preview
from .cells import as_text, place, refuse_any
from .columns import Columns
from .files import VENDORS
from .headings import has_header

_TELLING_ROWS = 8  # in fewer rows, counts are often distinct by chance
_MANY_ROWS = 200  # in more, they never are
_EDGE = 5  # IDs stand among this many first or last columns of numbers, never amid the genes
_REMEDY = "Choose the IDs with `name_column`, or pass join='order' to pair the rows as they stand"


def join_rows(sites: Columns, places: Columns, join: str) -> np.ndarray:
    """Name the rows of both tables, and find the row of `places` for each site."""
    ours = _keys(sites, places)
    theirs = _keys(places, sites)
    may_use_names = join in ("auto", "name") and sites.said_id is not False and places.said_id is not False
    if may_use_names and (pair := _choose_pair(sites, places, ours, theirs)):
        sites.name_by(pair[0].name)
        places.name_by(pair[1].name)
        if not (join == "auto" and sites.name == "" and _is_count(pair[0]) and len(pair[1]) > len(pair[0])):
            return _rows_by_name(sites, places)
        raise ValueError(
            f"{places.source} is longer than {sites.source}, and its rows are only counted. Pass join='name' "
            "if those numbers are the sites' names, or join='first' if the first coordinates are theirs."
        )
    if join == "name":
        raise ValueError("join='name' needs the sites' names in both tables. Give `name_column`.")
    surplus = len(places.table) - len(sites.table)
    if surplus < 0 or (surplus and join != "first"):
        first = " If the first coordinates are the sites', pass join='first'." * (surplus > 1)
        raise ValueError(
            f"{sites.source} has {len(sites.table):,} rows x {len(sites.values):,} columns against "
            f"{len(places.table):,} x {len(places.values):,} in {places.source}, so their rows cannot be "
            f"paired.{first} Otherwise name the sites in both tables, or check `transpose` and `header`."
        )
    if join != "order":
        _refuse_disagreement(sites, places, ours, theirs)
    name_alone(places)
    return name_alone(sites)


def name_alone(side: Columns) -> np.ndarray:
    """Name the rows by their own IDs; without any, refuse a first column of values that looks like IDs."""
    keys = [] if side.said_id is False else _keys(side, None)
    side.name_by(next((key.name for key in keys if key.name in side.ids), None))
    for key in keys:
        is_first = side.name is None and [key.name] == side.values[:1] == [side.table.columns[0]]
        is_like_ids = len(key) > _MANY_ROWS or side.table[key.name].is_monotonic_increasing
        if is_first and is_like_ids and key.name not in side.axes:
            raise _doubt(side, key)
    return np.arange(len(side.table))


def site_names(side: Columns) -> pd.Index:
    """The rows' names, each of which must occur once."""
    names = as_text(side.table[side.name])
    refuse_any(side.table, side.name, names == "", "is no name. Name the site, or remove the row")
    problem = "names a second site. Remove it, choose another `name_column`, or pass name_column=False"
    refuse_any(side.table, side.name, names.duplicated(), f"{problem}. {VENDORS}")
    return pd.Index(names.to_numpy())


def _keys(side: Columns, other: Columns | None) -> list[pd.Series]:
    """The columns that could be IDs, as text and the likeliest first."""
    table = side.table
    numbers = list(table.columns.difference([*side.said, *side.labels, *chain(*side.sets)], sort=False))
    edges = numbers[:_EDGE] + numbers[-_EDGE:] if side.said_id is None else []
    if len(table) < _TELLING_ROWS:
        edges = [
            name for name in edges if other and (name in other.table if has_header(table) else name == "1")
        ]
    guesses = [name for name in side.labels if table[name].nunique() > 0.9 * len(table)]
    guesses += [name for name in edges if table[name].is_unique and (table[name] % 1 == 0).all()]
    guesses = [name for name in guesses if [name] != side.values]  # a lone column is needed for its values
    names = [side.said_id] if side.said_id else dict.fromkeys(side.ids + guesses)
    keys = [as_text(table[name]) for name in names]
    # Barcodes say more than numbers, and any numbers more than a count of the rows.
    return sorted(keys, key=lambda key: (not key.is_unique, key.iloc[0].isdecimal(), _is_count(key)))


def _is_count(key: pd.Series) -> bool:
    """Whether it counts the rows, as pandas and R do for a table without names."""
    return all(name == str(row) for row, name in enumerate(key, int(key.iloc[0] == "1")))


def _choose_pair(sites: Columns, places: Columns, ours: list, theirs: list) -> tuple | None:
    """The likeliest two keys that share their names; else the two that should have."""
    pairs = sorted(product(ours, theirs), key=lambda pair: sum(map(_is_count, pair)))
    if pairs and not any(map(_is_count, pairs[0])):  # two counts agree whatever the order of the rows
        pairs = [pair for pair in pairs if not all(map(_is_count, pair))]
    for left, right in pairs:
        guesses = [
            (side, key)
            for side, key in ((sites, left), (places, right))
            if key.name not in side.ids + side.labels
        ]
        # Any counts fall among a whole section's IDs, so a guess must also make up most of them.
        n_names = (max if guesses and left.name != right.name else min)(len(left), len(right))
        if 2 * left.drop_duplicates().isin(right).sum() > n_names:
            for side, key in guesses:
                if not has_header(side.table):
                    raise _doubt(side, key)
            return left, right
    return next(((a, b) for a, b in pairs if a.name in sites.ids and b.name in places.ids), None)


def _doubt(side: Columns, key: pd.Series) -> ValueError:
    return ValueError(
        f"{side.source}: column {key.name!r} ({preview(key)}) may be the sites' names or a coordinate. "
        f"Pass name_column={key.name!r} if it is the names, or else False; a pair gives one for each table."
    )


def _rows_by_name(sites: Columns, places: Columns) -> np.ndarray:
    names = site_names(sites)
    known = site_names(places)
    rows = known.get_indexer(names)
    if (rows < 0).any():
        raise ValueError(
            f"{places.source} has no coordinates for {(rows < 0).sum():,} of the {len(names):,} sites of "
            f"{sites.source}: {preview(names[rows < 0])}. Its own are named like {preview(known)}. {_REMEDY}."
        )
    if unused := list(known.delete(rows)):
        logger.warning("%s has no row for the sites %s, which are left out.", sites.source, preview(unused))
    return rows


def _refuse_disagreement(sites: Columns, places: Columns, ours: list, theirs: list) -> None:
    """Rows that are paired by order must agree in the columns that both tables have, and in any IDs."""
    n_sites = len(sites.table)
    shared = sites.table.columns.intersection(places.table.columns).difference(["", *sites.values])
    pairs = [(as_text(sites.table[name]), as_text(places.table[name])) for name in shared]
    rivals = [
        pair for pair in product(ours, theirs) if n_sites >= _TELLING_ROWS and not any(map(_is_count, pair))
    ]
    if all(list(left) != list(right.iloc[:n_sites]) for left, right in rivals):
        pairs += rivals
    for key in ours + theirs:  # the row numbers of a table that was sorted afterwards
        if key.name == "" and _is_count(count := key.sort_values(key=lambda names: names.str.zfill(20))):
            pairs.append((key, count))
    for left, right in pairs:
        if (differs := left.to_numpy()[:n_sites] != right.to_numpy()[:n_sites]).any():
            raise ValueError(
                f"{place(sites.table, int(differs.argmax()))} has another {left.name or 'row number'!r} than "
                f"the same row of {places.source}, so the rows may be in another order. {_REMEDY}."
            )

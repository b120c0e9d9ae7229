"""Read an atlas from tables."""

import logging
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.names import as_names
from .._runtime.options import check_choice
from ._table import Table, read_table
from ._table_columns import Columns, coordinate_columns, genes_of, refuse_numbering
from ._table_genes import expression_of, transposed
from ._table_join import choose_names, join_rows, refuse_transposed, site_names

logger = logging.getLogger("cytolabe")

T = TypeVar("T")
OneOrBoth: TypeAlias = T | tuple[T, T]


def read_atlas(
    expression: str | PathLike,
    coordinates: str | PathLike | None = None,
    *,
    transpose: bool | None = None,
    join: Literal["auto", "name", "order", "first"] = "auto",
    name_column: OneOrBoth[str | Literal[False] | None] = None,
    spatial_columns: str | Sequence[str] = (),
    gene_columns: str | Sequence[str] = (),
    obs_columns: str | Sequence[str] = (),
    sep: OneOrBoth[str | None] = None,
    decimal: OneOrBoth[str | None] = None,
    header: OneOrBoth[int | None] = None,
    sheet: OneOrBoth[str | int | None] = None,
    encoding: OneOrBoth[str] = "utf-8",
) -> AnnData:
    r"""Read an atlas from a table of sites by genes, with its coordinates in that table or in another.

    A table is an `.xlsx` workbook, or text (perhaps `.gz`) that tabs, semicolons, commas or spaces separate.
    Titles above the header, empty rows and a closing row of totals are left out. Where a file can be read in
    two ways, the error names the place and the option that settles it, so start with no options.

    `name_column` and the last five options take one value, or a pair for `(expression, coordinates)`.

    Parameters
    ----------
    expression
        The file of expression values. Empty cells and `NA` become NaN.
    coordinates
        The file of coordinates, unless `expression` has them.
    transpose
        Whether each row of `expression` is a gene. By default it is a site, and signs of the opposite are an
        error.
    join
        How the two tables' rows are paired. `"auto"`: by name where both have names, else by order.
        `"name"` and `"order"` insist on one way. `"first"`: by order, leaving out further coordinates.
    name_column
        The column of the sites' names, or `False` to number the rows. By default one that is named like
        `cell_id` or `barcode`, or a first column that has no heading or holds distinct words.
    spatial_columns
        The one to three columns of coordinates. By default those named like `x`, `xcoord` or `center_x`, or
        all the numbers in `coordinates`. Without a header, columns are named `"1"`, `"2"`, ...
    gene_columns
        Columns that are genes although they look like coordinates, IDs, annotations or dates.
    obs_columns
        Columns of numbers that are not genes. Text, and the likes of `cluster` and `cell_area`, are known.
    sep
        The character between values.
    decimal
        The decimal mark, `"."` or `","`. The other one may separate thousands.
    header
        The line of the columns' names, counted from 1, or 0 if there is none.
    sheet
        The name or position of the sheet, in a workbook that has several.
    encoding
        Of a text file.

    Returns
    -------
    The sites by genes, as float32 in the order of `expression`, with the coordinates in `obsm["spatial"]` and
    the other columns in `obs`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import cytolabe as cyl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "atlas.csv")
    ...     _ = path.write_text("site;x;y;eve;ftz\nhead;0;1,5;0,9;0\ntail;8;2,5;0,1;1\n")
    ...     atlas = cyl.io.read_atlas(path)
    >>> list(atlas.obs_names), list(atlas.var_names), atlas.obsm["spatial"].tolist()
    (['head', 'tail'], ['eve', 'ftz'], [[0.0, 1.5], [8.0, 2.5]])
    """
    check_choice("join", join, ("auto", "name", "order", "first"))
    said_spatial, said_genes, said_obs = (
        [str(name) for name in as_names(names)] for names in (spatial_columns, gene_columns, obs_columns)
    )
    if len(said_spatial) > 3:
        raise ValueError(f"`spatial_columns` names {len(said_spatial)} columns. Name one, two or three.")
    said_names = _pair(name_column)
    name_headings = [name for name in said_names if name]

    def read(path: str | PathLike, side: int) -> Table:
        options = {"sep": sep, "decimal": decimal, "header": header, "sheet": sheet, "encoding": encoding}
        chosen: dict[str, Any] = {option: _pair(value)[side] for option, value in options.items()}
        return read_table(path, **chosen, text_columns=name_headings)

    table, var = read(expression, 0), None
    if transpose:
        table, var = transposed(table, is_header_known=_pair(header)[0] is not None)
    is_alone = coordinates is None
    sites = Columns.of(table, said_names[0], said_obs, said_genes + said_spatial * is_alone)
    places = sites if coordinates is None else Columns.of(read(coordinates, 1), said_names[1], said_obs, [])
    table.find(said_genes, "gene_columns")
    for option, said in {"name_column": name_headings, "obs_columns": said_obs}.items():
        table.find([name for name in said if name not in places.table.names], option)
    if transpose is None:
        refuse_transposed(sites, None if is_alone else places)
    if not table.has_header:
        raise ValueError(
            f"{table.source} has numbers where the genes' names should be, on {table.place(0)}. Add a "
            "header; pass `header` if the genes are named by numbers, or transpose=True if rows are genes."
        )

    if not is_alone and join in ("auto", "name") and said_names == (None, None):
        sites, places = choose_names(sites, places)
    sites, places = (side.named_by(next(iter(side.names), None)) for side in (sites, places))
    refuse_numbering(sites, said_genes + said_spatial, "gene_columns")
    if not (is_alone or said_spatial or places.coordinate_sets()) and len(places.values) > 1:
        refuse_numbering(places, [], "spatial_columns")
    spatial = coordinate_columns(places, said_spatial, among_genes=is_alone)
    genes, values = expression_of(sites, genes_of(sites, spatial * is_alone), said_genes)

    rows = np.arange(len(table)) if is_alone else join_rows(sites, places, join)
    obs = {name: column.array for name, column in sites.annotations(but=genes + spatial * is_alone).items()}
    if not is_alone:
        obs = {name: column.array[rows] for name, column in places.annotations(but=spatial).items()} | obs
    names = (
        site_names(sites) if sites.names else site_names(places)[rows] if places.names else rows.astype(str)
    )
    logger.info("%s: coordinates are %s; obs has %s.", table.source, places.headings(spatial), list(obs))
    return AnnData(
        values,
        obs=pd.DataFrame(obs, index=names),
        var=pd.DataFrame(var, index=genes).set_axis(sites.headings(genes)),
        obsm={"spatial": _points(places.table, spatial, rows)},
    )


def _pair(value: OneOrBoth[T]) -> tuple[T, T]:
    first, second = value if isinstance(value, tuple | list) else (value, value)
    return first, second


def _points(table: Table, spatial: list[int], rows: np.ndarray) -> np.ndarray:
    points = table.numbers(spatial)[rows]
    if (is_missing := np.isnan(points)).any():
        site, axis = np.argwhere(is_missing)[0]
        raise ValueError(
            f"{table.source}, {table.place(rows[site])} has no coordinate {table.names[spatial[axis]]!r}. "
            "Fill it in, or remove the row."
        )
    return points

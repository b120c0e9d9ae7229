"""Read an atlas from tables."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.names import as_names
from .._runtime.messages import logger, preview
from .._runtime.options import check_choice
from ._tables.cells import as_matrix, place
from ._tables.columns import Columns
from ._tables.files import read_table
from ._tables.genes import expression_of, refuse_transposed, transposed
from ._tables.headings import has_header
from ._tables.join import join_rows, name_alone, site_names

T = TypeVar("T")
OneOrBoth: TypeAlias = T | tuple[T, T]


def read_atlas(
    expression: str | PathLike | pd.DataFrame,
    coordinates: str | PathLike | pd.DataFrame | None = None,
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
    """Read an atlas from a table of sites by genes, with its coordinates in that table or in another.

    Where a table can be read in two ways, the error names the option that settles it, so start with none.
    `name_column` and the last five options take one value, or a pair for `(expression, coordinates)`.

    Parameters
    ----------
    expression, coordinates
        Each a DataFrame, a `.parquet` or `.xlsx` file, or text (perhaps `.gz`). For a vendor's folder, use
        the reader of squidpy or spatialdata-io.
    transpose
        Whether each row of `expression` is a gene. By default, signs that it is are an error.
    join
        `"auto"` pairs the rows by their IDs, and by order only if no columns that could be IDs disagree.
        `"name"` and `"order"` insist on one way. `"first"` pairs by order, and drops further coordinates.
    name_column
        The column of the sites' names, or `False` to number the rows.
    spatial_columns
        The one to three columns of coordinates. Without a header, columns are named `"1"`, `"2"`, ...
    gene_columns, obs_columns
        Columns that are genes although they do not look it, and columns of numbers that are not.
    sep, decimal, encoding
        Of a text file: the character between values, the decimal mark (`"."` or `","`), and its encoding.
    header
        The line of the columns' names, counted from 1, or 0 if there is none.
    sheet
        The name or position of the sheet, in a workbook that has several.

    Returns
    -------
    The sites by genes, as float32 in the order of `expression`, with the coordinates in `obsm["spatial"]` and
    the other columns in `obs`.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> import pandas as pd
    >>> genes = pd.DataFrame({"eve": [0.9, 0.1], "ftz": [0, 1]}, index=["head", "tail"])
    >>> places = pd.DataFrame({"site": ["tail", "head"], "x": [8, 0], "y": [2.5, 1.5]})
    >>> atlas = cyl.io.read_atlas(genes, places)
    >>> list(atlas.obs_names), list(atlas.var_names), atlas.obsm["spatial"].tolist()
    (['head', 'tail'], ['eve', 'ftz'], [[0.0, 1.5], [8.0, 2.5]])
    """
    check_choice("join", join, ("auto", "name", "order", "first"))
    said_spatial = [str(name) for name in as_names(spatial_columns)]
    said_genes = [str(name) for name in as_names(gene_columns)]
    said_obs = [str(name) for name in as_names(obs_columns)]
    said_ids = [name for side in (0, 1) if (name := _of_table(name_column, side))]
    if len(said_spatial) > 3:
        raise ValueError(f"`spatial_columns` names {len(said_spatial)} columns. Name one, two or three.")
    both = {"sep": sep, "decimal": decimal, "header": header, "sheet": sheet, "encoding": encoding}
    options = [{option: _of_table(value, side) for option, value in both.items()} for side in (0, 1)]

    table = read_table(expression, "expression", said_ids, said_obs, options[0])
    var = None
    if transpose:
        table, var = transposed(table, is_header_known=options[0]["header"] is not None)
    is_alone = coordinates is None
    sites = places = Columns(table, _of_table(name_column, 0), said_obs, said_genes + said_spatial * is_alone)
    if not is_alone:
        other = read_table(coordinates, "coordinates", said_ids, said_obs, options[1])
        places = Columns(other, _of_table(name_column, 1), said_obs, said_spatial)
    _check_named("gene_columns", said_genes, table.columns)
    _check_named("spatial_columns", said_spatial, places.table.columns)
    _check_named("name_column", said_ids, [*table, *places.table])
    _check_named("obs_columns", said_obs, [*table, *places.table])
    if transpose is None:
        refuse_transposed(sites, places)
    if not has_header(table):
        raise ValueError(
            f"{place(table, 0)} has numbers where the genes' names should be. Add a header; pass `header` if "
            "the genes are named by numbers, or transpose=True if rows are genes."
        )

    rows = name_alone(sites) if is_alone else join_rows(sites, places, join)
    spatial = said_spatial or places.coordinates(among_genes=is_alone)
    points = as_matrix(places.table, spatial)[rows]
    for site, axis in np.argwhere(np.isnan(points)):
        raise ValueError(
            f"{place(places.table, rows[site])} has no coordinate {spatial[axis]!r}. Fill it in."
        )
    genes, values = expression_of(sites, sites.genes(spatial * is_alone))
    obs = sites.annotations(but=genes + spatial * is_alone)
    if not is_alone:
        obs = places.annotations(but=spatial).iloc[rows].reset_index(drop=True).assign(**obs)
    if sites.name is not None:
        obs.index = site_names(sites)
    else:
        obs.index = rows.astype(str) if places.name is None else site_names(places)[rows]
    logger.info("%s: coordinates are %s; obs has %s.", sites.source, spatial, list(obs))
    var = pd.DataFrame(var, index=genes).rename(index=str.strip)
    return AnnData(values, obs=obs, var=var, obsm={"spatial": points})


def _check_named(option: str, names: list[str], headings: Sequence[str]) -> None:
    for name in names:
        if name not in headings or f"{name} " in headings:
            raise ValueError(f"`{option}` names {name!r}, which is not once among {preview(headings)}.")


def _of_table(value: Any, side: int) -> Any:
    """An option's value for the expression (0) or the coordinates (1)."""
    return value[side] if isinstance(value, tuple | list) else value

"""A table from a DataFrame, or from any file that pandas reads."""

import csv
import gzip
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from ..._runtime.memory import check_fits
from ..._runtime.messages import preview
from ..._runtime.options import check_choice, whole_number
from .cells import is_number, typed
from .headings import distinct, is_id
from .text import parse_text

VENDORS = (
    "Read a vendor's output with squidpy.read.vizgen (MERSCOPE), squidpy.read.nanostring (CosMx), "
    "squidpy.read.visium, or spatialdata_io.visium_hd and spatialdata_io.xenium; their AnnData is an atlas"
)
_UNREADABLE = (UnicodeError, EOFError, gzip.BadGzipFile, BadZipFile, csv.Error, pd.errors.ParserError)
_BYTES_PER_BYTE = 8  # of memory, for each of text
_PACKING = 3  # bytes of text, for each that is compressed


def read_table(
    source: Any, role: str, ids: list[str], obs: list[str], options: dict[str, Any]
) -> pd.DataFrame:
    """Columns of numbers or text, whose `name` is the source; the index says where each row was in it."""
    decimal = options["decimal"]
    check_choice("decimal", decimal or ".", (".", ","))
    whole_number("header", options["header"] or 0, lowest=0)
    if len(options["sep"] or ",") != 1:
        raise ValueError(f"sep={options['sep']!r} must be one character; ' ' is any run of spaces and tabs.")
    if isinstance(source, pd.DataFrame):
        table = _with_index_as_column(source, f"`{role}`")
    elif (path := _checked(source, role)).suffix.lower() in (".parquet", ".pq"):
        table = _with_index_as_column(pd.read_parquet(path), path.name)
    else:
        try:
            if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
                text = _sheet_text(path, options["sheet"])
                options = options | {"sep": ","}
            else:
                opener = gzip.open if path.suffix.lower() == ".gz" else open
                with opener(path, "rt", encoding=options["encoding"]) as file:
                    text = file.read().removeprefix("\ufeff")
            table, decimal = parse_text(path.name, text, options, ids)
        except _UNREADABLE as error:
            raise ValueError(
                f"{path.name} is not a table of text, nor a whole .gz, .xlsx or .parquet file ({error}). "
                "Look for an open quote. Pass its `encoding`, if it is Excel's 'cp1252' or 'utf-16'."
            ) from error
    spelled = [name for name, dtype in table.dtypes.items() if dtype == "category" or is_id(name, ids)]
    return typed(table, decimal, spelled, obs)


def _checked(source: str | PathLike, role: str) -> Path:
    if not isinstance(source, str | PathLike):
        raise TypeError(f"`{role}` must be a path or a DataFrame, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if path.is_dir() or path.name.lower().endswith((".h5", ".h5ad", ".mtx", ".mtx.gz")):
        raise ValueError(f"{path.name} is not a table. {VENDORS}.")
    packing = _PACKING if path.suffix.lower() in (".gz", ".xlsx", ".parquet") else 1
    check_fits(_BYTES_PER_BYTE * packing * path.stat().st_size, f"Reading {path.name}", f"{VENDORS}.")
    return path


def _with_index_as_column(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """As in a saved file; an index that only counts the rows says nothing."""
    if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        frame = frame.rename(columns=lambda column: column + 1)
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    rows = pd.RangeIndex(1, len(frame) + 1, name="row")
    return frame.set_axis(rows).set_axis(distinct(frame.columns, source), axis=1)


def _sheet_text(path: Path, sheet: str | int | None) -> str:
    wanted = None if sheet is None else [sheet]
    sheets = pd.read_excel(path, wanted, header=None, dtype=object, na_filter=False, engine="openpyxl")
    filled = {  # a sheet of notes has no numbers
        name: cells
        for name, cells in sheets.items()
        if len(sheets) == 1 or cells.head(200).map(lambda cell: is_number(str(cell))).any(axis=1).sum() > 1
    }
    if len(filled) > 1:
        raise ValueError(f"{path.name} has the sheets {preview(filled)}. Choose one with `sheet`.")
    return "".join(cells.to_csv(header=False, index=False, lineterminator="\n") for cells in filled.values())

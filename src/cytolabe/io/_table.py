"""A table from a text file or a workbook."""

import csv
import gzip
import logging
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import islice
from numbers import Integral
from os import PathLike
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from .._runtime.memory import check_fits
from .._runtime.messages import preview
from .._runtime.options import check_choice
from ._table_layout import Row, find_layout, find_separator, rows_of
from ._table_names import is_site_heading, is_total
from ._table_numbers import MISSING, decimal_mark, is_meant_as_number, is_number, parse_numbers

logger = logging.getLogger("cytolabe")

_BYTES_PER_BYTE, _PACKING = 8, 3  # of memory for each of text, and of text for each that is compressed
_NO_DECIMAL_MARK = "\x01"  # leaves 1.234 as text, until the whole table has shown what it means


@dataclass
class Table:
    """Columns, numbered from 0, that hold numbers where pandas could read them and text elsewhere."""

    source: str
    names: list[str]
    has_header: bool
    cells: pd.DataFrame
    decimal: str
    place: Callable[[int], str]  # of a row, for a message

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def unread(self) -> set[int]:
        """The columns that are still text."""
        return {column for column, dtype in self.cells.dtypes.items() if dtype.kind not in "iuf"}

    @cached_property
    def labels(self) -> list[int]:
        """The columns that are meant as text: under a tenth of their entries are numbers."""

        def is_label(column: int) -> bool:
            sample = self.cells[column].iloc[:: len(self) // 500 + 1]
            entries = [cell for cell in sample if cell not in MISSING]
            return 10 * sum(map(is_meant_as_number, entries)) < len(entries)

        return [column for column in sorted(self.unread) if is_label(column)]

    def drop_totals(self) -> None:
        """Leave out the closing rows that are labelled as totals."""

        def last_label() -> str:
            return next(filter(None, (self.cells[column].iloc[-1] for column in sorted(self.unread))), "")

        while len(self) > 1 and is_total(last_label()):
            logger.info("%s ends in totals, which are left out.", self.source)
            self.cells = self.cells.iloc[:-1]

    def find(self, names: Sequence[str], option: str) -> list[int]:
        """The column of each name."""
        for name in names:
            if self.names.count(name) != 1:
                raise ValueError(
                    f"`{option}` names {name!r}, but {self.source} has {self.names.count(name)} such columns "
                    f"among {preview(self.names)}. Name one, or rename a column that is repeated."
                )
        return [self.names.index(name) for name in names]

    def text(self, column: int) -> pd.Series:
        """A column as it was written; whole numbers lose a `.0`."""
        cells = self.cells[column] if column in self.unread else _as_text(self.cells[column])
        if re.fullmatch(r"\d+[.,]0+", cells.iloc[0]) and cells.str.fullmatch(r"\d+[.,]0+").all():
            return cells.str.replace(r"[.,]0+", "", regex=True)
        return cells

    def annotation(self, column: int) -> pd.Series:
        """A column as numbers if it all is, and else as categories."""
        if column not in self.unread:
            return self.cells[column]
        if column not in self.labels:
            values, is_unreadable = parse_numbers(self.cells[column], self.decimal)
            if not is_unreadable.any():
                return pd.Series(pd.to_numeric(values, downcast="integer"))
        return self.cells[column].mask(self.cells[column] == "").astype("category")

    def numbers(self, columns: Sequence[int], dtype: type = np.float64) -> np.ndarray:
        """Columns as a matrix, with NaN where a value is missing."""
        read = {column: self._parse(column) for column in sorted(self.unread.intersection(columns))}
        cells = (
            pd.concat([self.cells.drop(columns=self.unread), pd.DataFrame(read)], axis=1)
            if read
            else self.cells
        )
        with np.errstate(over="ignore"):
            matrix = np.array(cells[list(columns)].to_numpy(dtype), order="C")
        if (is_infinite := np.isinf(matrix)).any():
            row, column = np.argwhere(is_infinite)[0]
            raise self.fault(row, columns[column], "is infinite or too large. Correct it, or leave it empty")
        return matrix

    def fault(self, row: int, column: int, problem: str) -> ValueError:
        """An error about one cell."""
        return ValueError(
            f"{self.source}, {self.place(row)}, column {self.names[column]!r}: "
            f"{str(self.cells[column].iloc[row])!r} {problem}."
        )

    def _parse(self, column: int) -> np.ndarray:
        values, is_unreadable = parse_numbers(self.cells[column], self.decimal)
        if is_unreadable.any():
            raise self.fault(
                int(is_unreadable.argmax()),
                column,
                f"is not a number with the decimal mark {self.decimal!r}. Correct it, leave it empty, or "
                "remove the row if it is not data. If the column holds labels, name it in `obs_columns`",
            )
        return values


def read_table(
    path: str | PathLike,
    *,
    sep: str | None,
    decimal: str | None,
    header: int | None,
    sheet: str | int | None,
    encoding: str,
    text_columns: Collection[str],
) -> Table:
    """Read a file, without its titles, empty rows, empty unnamed columns and closing totals."""
    if sep is not None and len(sep) != 1:
        raise ValueError(f"sep={sep!r} must be one character; ' ' stands for any run of spaces and tabs.")
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    if header is not None and not (isinstance(header, Integral) and header >= 0):
        raise ValueError(f"header={header!r} must be a line counted from 1, or 0 if there is no header.")
    path = Path(path).expanduser()
    source, is_packed = path.name, path.suffix.lower() in (".gz", ".xlsx")
    remedy = "Save it in parts, or read a large section from the vendor's own files."
    check_fits(
        _BYTES_PER_BYTE * (_PACKING if is_packed else 1) * path.stat().st_size, f"Reading {source}", remedy
    )
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        text, sep = _sheet_text(path, sheet), ","
    else:
        text = _file_text(path, encoding)
    content = unicodedata.normalize("NFC", text).replace("\0", "").encode()
    del text
    try:
        sep = sep or find_separator(content)
        if sep == " ":
            content = content.replace(b"\t", b" ")
        layout = find_layout(source, content, sep, header)
        sample = layout.sample
        names = layout.names or [str(column + 1) for column in range(max(row.width for row in sample))]
        is_text = {0} | {at for at, name in enumerate(names) if name in text_columns or is_site_heading(name)}
        entries = {(at, cell) for row in sample for at, cell in enumerate(row.cells) if cell not in MISSING}
        is_text |= {at for at, cell in entries if not is_number(cell)}
        decimal = decimal or decimal_mark(cell for _, cell in entries)
        cells = _read_cells(source, content, sep, decimal, sample, len(names), is_text)
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(
            f"{source} is not a table ({error}). Look for a quote that is not closed."
        ) from error

    def place(row: int) -> str:
        return f"line {next(islice(rows_of(content, sep, sample[0].line), row, None)).line}"

    table = Table(source, names, layout.names is not None, cells, decimal or ".", place)
    table.drop_totals()
    if decimal is None:
        table.decimal = _settle_decimal(table, sep)
    return table


def _file_text(path: Path, encoding: str) -> str:
    opener: Callable = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            return file.read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(
            f"{path.name} is not {encoding} text ({error}). Pass its `encoding`: Excel on Windows saves CSV "
            "as 'cp1252', and Unicode text as 'utf-16'. A workbook must end in .xlsx, and a gzip file in .gz."
        ) from error
    except (EOFError, gzip.BadGzipFile) as error:
        raise ValueError(f"{path.name} is not a whole gzip file ({error}). Download it again.") from error


def _sheet_text(path: Path, sheet: str | int | None) -> str:
    try:
        workbook = pd.ExcelFile(path, engine="openpyxl")
    except (BadZipFile, KeyError) as error:
        raise ValueError(f"{path.name} is not an .xlsx workbook. Save it as .xlsx or as CSV.") from error
    with workbook:
        wanted = workbook.sheet_names if sheet is None else [sheet]
        sheets = pd.read_excel(workbook, wanted, header=None, dtype=object, na_filter=False)
    filled = {  # a sheet of notes has no numbers
        name: cells
        for name, cells in sheets.items()
        if len(sheets) == 1 or cells.head(200).map(lambda cell: is_number(str(cell))).any(axis=1).sum() > 1
    }
    if len(filled) > 1:
        raise ValueError(f"{path.name} has the sheets {preview(filled)}. Choose one with `sheet`.")
    return "".join(cells.to_csv(header=False, index=False, lineterminator="\n") for cells in filled.values())


def _read_cells(
    source: str,
    content: bytes,
    sep: str,
    decimal: str | None,
    sample: list[Row],
    width: int,
    is_text: set[int],
) -> pd.DataFrame:
    def check_widths() -> None:
        for row in rows_of(content, sep, sample[0].line):
            n_cells = row.width if sep == " " else len(row.cells)
            if row.width > width or (n_cells < width and not is_total(row.cells[0])):
                raise ValueError(
                    f"{source}, {row} has {max(row.width, min(n_cells, width))} values, but the table has "
                    f"{width} columns. Complete or remove that row, put quotes around values that contain "
                    f"{sep!r}, or pass `sep` and `header`."
                )

    columns = range(max(width, *(len(row.cells) for row in sample)) + 1)  # one for a trailing separator
    # Among names and labels, NA is not a missing value.
    missing = ["", *MISSING.intersection(cell for row in sample for cell in row.cells if cell)]
    by_column = {column: missing for column in columns if column not in is_text}
    body = BytesIO(content)
    for _ in range(sample[0].line - 1):
        body.readline()
    try:
        cells = pd.read_csv(
            body,
            sep=sep,
            header=None,
            names=columns,
            skipinitialspace=True,
            decimal=decimal or _NO_DECIMAL_MARK,
            keep_default_na=False,
            na_values=by_column if len(missing) > 1 else missing,
            dtype=dict.fromkeys(is_text, object),
            low_memory=False,
        )
    except pd.errors.ParserError:
        check_widths()
        raise
    for column, dtype in cells.dtypes.items():
        if dtype.kind not in "iuf":
            cells[column] = _as_text(cells[column])
    if len(columns) > 1000:
        cells = cells.copy()  # joins the columns into a few blocks, which every later step would loop over

    def is_empty(rows: pd.DataFrame) -> np.ndarray:
        return (rows.isna() | (rows == "")).to_numpy()

    unnamed = cells[cells[0] == ""]
    if len(unnamed):
        cells = cells.drop(unnamed.index[is_empty(unnamed).all(axis=1)]).reset_index(drop=True)
    # pandas pads a short row, which would shift its values into the wrong columns unnoticed.
    last, *beyond = is_empty(cells.iloc[:, width - 1 :]).T
    if last.any() or not np.all(beyond):
        check_widths()
    return cells.iloc[:, :width]


def _as_text(cells: pd.Series) -> pd.Series:
    entries = cells.to_numpy(object, na_value="")
    return pd.Series([str(entry).strip() for entry in entries], cells.index, object)


def _settle_decimal(table: Table, sep: str) -> str:
    """The decimal mark of a table whose first rows did not show it."""
    columns = {column: table.cells[column].unique() for column in table.unread.difference(table.labels)}
    if decimal := decimal_mark(cell for cells in columns.values() for cell in cells if not cell.isdigit()):
        return decimal
    for column, cells in sorted(columns.items()):
        # A point is taken for a decimal one, unless it stands among whole numbers as in 980 and 1.020.
        marks = ",." if sep != "," and any(cell.lstrip("-").isdigit() for cell in cells) else ","
        for cell in cells:
            if any(mark in cell for mark in marks) and is_number(cell):
                raise table.fault(
                    int((table.cells[column] == cell).argmax()),
                    column,
                    "may have a decimal mark or a thousands separator. Pass decimal='.' or decimal=','",
                )
    return "."

"""Tell pandas where the table is in a text: its separator, its header and its decimal mark."""

import csv
import unicodedata
from collections.abc import Iterator
from io import BytesIO
from itertools import islice, repeat, takewhile
from statistics import mode

import pandas as pd

from .cells import MISSING, decimal_mark, is_long_id, is_number, is_value
from .headings import distinct, is_id, kind_of

_SAMPLE_BYTES = 20_000  # the first rows, which show the layout
_SAMPLE_ROWS = 8  # at least, however wide they are
_NO_DECIMAL_MARK = "\x01"  # leaves 1.234 as text, until the whole table has shown what it means


def parse_text(source: str, text: str, options: dict, ids: list[str]) -> tuple[pd.DataFrame, str | None]:
    """The table below any titles, and its decimal mark if the first rows show it."""
    content = unicodedata.normalize("NFC", text).replace("\0", "").rstrip("\n").encode()
    n_lines = max(content.count(b"\n", 0, _SAMPLE_BYTES) + 1, _SAMPLE_ROWS)
    sep = options["sep"] or _find_separator([line[:200] for line in islice(BytesIO(content), n_lines)])
    content = content.replace(b"\t", b" ") if sep == " " else content
    sample = dict(islice(_rows(content, sep, options["header"] or 1), n_lines))
    rows = list(sample.values())
    start, is_headed = _find_start(rows) if options["header"] is None else (0, options["header"] > 0)
    if not (body := rows[start + is_headed :]):
        raise ValueError(f"{source} has no rows of numbers. Check it, `sep` and `header`.")
    numbered = range(1, max(map(_width, body)) + 1)
    headings = distinct(_headings(source, rows[start], body) if is_headed else numbered, source)
    decimal = options["decimal"] or decimal_mark({cell for row in body for cell in row})
    first_line = list(sample)[-len(body)]
    _check_widths(source, content, sep, first_line, len(headings))
    spelled = [at for at, name in enumerate(headings) if not name or is_id(name, ids)]
    table = pd.read_csv(
        BytesIO(content),
        sep=sep,
        decimal=decimal or _NO_DECIMAL_MARK,
        names=range(len(headings)),
        usecols=range(len(headings)),
        skiprows=first_line - 1,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,  # among names and labels, NA is not a missing value
        na_values=[""],
        dtype=dict.fromkeys(spelled + [at for at, cell in enumerate(body[0]) if is_long_id(cell)], object),
        low_memory=False,
    )
    lines = pd.RangeIndex(first_line, first_line + len(table), name="line")
    return table.set_axis(lines).set_axis(headings, axis=1), decimal


def _rows(content: bytes, sep: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with its line counted from 1."""
    lines = (line.decode(errors="ignore") for line in BytesIO(content))  # a cut may split a character
    rows = enumerate(csv.reader(lines, delimiter=sep, skipinitialspace=True), 1)
    for line, cells in islice(rows, first_line - 1, None):
        if any(stripped := [cell.strip() for cell in cells]):
            yield line, stripped


def _width(row: list[str]) -> int:
    """Up to the last cell that is not empty."""
    return next(end for end in range(len(row), 0, -1) if row[end - 1])


def _find_separator(lines: list[bytes]) -> str:
    """The separator that leaves most of the text as numbers; spaces and commas also occur within numbers."""
    scores = {}
    for sep in "\t;, ":
        spaced = (line.replace(b"\t", b" ") if sep == " " else line for line in lines[:100])
        rows = (row for line in spaced for _, row in _rows(line, sep) if len(row) > 1)
        scores[sep] = sum(len(cell) for row in rows for cell in row if is_value(cell))
    return next(sep for sep, score in scores.items() if score >= 0.8 * max(scores.values()))


def _find_start(rows: list[list[str]]) -> tuple[int, bool]:
    """The table's first row below any titles, and whether that is a header."""
    n_values = [sum(map(is_value, row)) for row in rows]
    n_filled = [sum(cell not in MISSING for cell in row) for row in rows]
    if not (most := max(n_values, default=0)):
        return len(rows), False
    width = mode(_width(row) for row, n in zip(rows, n_values, strict=True) if 2 * n > most)
    wide = [at for at, row in enumerate(rows) if _width(row) >= width - 1]
    above = takewhile(lambda at: 2 * n_values[at] <= min(most, n_filled[at]), wide)
    # The fullest row of words is the header: a title has fewer, and units come later.
    if headers := [at for at in above if 2 * sum(map(bool, rows[at])) >= width]:
        plain = [at for at in headers if rows[at][0][:1] != "#" and _width(rows[at]) <= width]
        return max(plain or headers[-1:], key=lambda at: sum(map(bool, rows[at]))), True
    # Numbers may be headings too, as in `gene,1,2,3` or pandas' `,0,1`.
    start = next(at for at in wide if n_values[at])
    corner, *others = rows[start][: _width(rows[start])]
    is_cornered = not corner or kind_of(corner) in ("gene", "site") or len(others) + 2 == width
    return start, is_cornered and len(set(others)) == len(others) and all(map(str.isdecimal, others))


def _headings(source: str, header: list[str], body: list[list[str]]) -> list[str]:
    headings = [header[0].lstrip("# "), *header[1 : _width(header)]]
    if header[0] == "#" and len(headings) > _width(body[0]):  # as numpy.savetxt writes it
        return headings[1:]
    if 2 * sum(_width(row) == len(headings) + 1 and len(row) > len(header) for row in body) <= len(body):
        return headings
    names = [row[0] for row in body]  # R writes no heading above them
    if all(map(is_number, names)) and (len(headings) == 1 or not all(map(str.isdigit, names))):
        raise ValueError(
            f"The header of {source} is one name short. Add the heading that is missing, or remove the line "
            "if it is a title. If the table is one column with decimal commas, pass sep=';'."
        )
    return ["", *headings]


def _check_widths(source: str, content: bytes, sep: str, first_line: int, width: int) -> None:
    """Pandas would pad a short row and cut a long one, and so shift its values unnoticed."""
    lines = islice(BytesIO(content), first_line - 1, None)
    if sep != " " and set(map(bytes.count, lines, repeat(sep.encode()))) == {width - 1}:
        return
    for number, row in _rows(content, sep, first_line):
        n_cells = max(_width(row), 0 if sep == " " else min(len(row), width))
        if n_cells > width or (n_cells < width and kind_of(row[0]) != "total"):
            raise ValueError(
                f"{source}, line {number} ({' | '.join(row[:4])[:60]} ...) has {n_cells} values, but the "
                f"table has {width} columns. Complete or remove that row, put quotes around values that "
                f"contain {sep!r}, or pass `sep` and `header`."
            )

"""Where the table is in a text: its separator, its header and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from typing import NamedTuple

from ._table_names import is_gene_heading, is_site_heading
from ._table_numbers import MISSING, TRUTHS, is_number

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 5000


class Row(NamedTuple):
    """The cells that start on a line, counted from 1."""

    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Up to the last cell that is not empty."""
        return next(end for end in range(len(self.cells), 0, -1) if self.cells[end - 1])

    def __str__(self) -> str:
        return f"line {self.line} ({' | '.join(self.cells[:4])[:60]}{' ...' * (len(self.cells) > 4)})"


@dataclass(frozen=True)
class Layout:
    """The columns' names, if there is a header, and the first rows below it."""

    names: list[str] | None
    sample: list[Row]


def rows_of(text: bytes, sep: str, first_line: int = 1) -> Iterator[Row]:
    """The rows that are not empty."""
    reader = _split(islice(BytesIO(text), first_line - 1, None), sep)
    line = first_line
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield Row(line, stripped)
        line = first_line + reader.line_num  # type: ignore[attr-defined]


def find_separator(text: bytes) -> str:
    """The separator that leaves most of the text as numbers; spaces and commas also occur within numbers."""
    lines = [line[:200] for line in islice(BytesIO(text), _SAMPLE_ROWS)]
    scores = {
        sep: sum(
            len(cell.strip())
            for line in lines
            for cells in _split([line.replace(b"\t", b" ") if sep == " " else line], sep)
            for cell in cells
            if len(cells) > 1 and _is_value(cell.strip())
        )
        for sep in "\t;, "
    }
    return next(sep for sep, score in scores.items() if score >= 0.8 * max(scores.values()))


def find_layout(source: str, text: bytes, sep: str, header: int | None) -> Layout:
    """Tell titles, the header and the data apart, unless `header` gives the header's line (0 for none)."""
    rows = _sample(rows_of(text, sep, header or 1))
    if header is None:
        heading, rows = _find_header(source, rows)
    else:
        heading, rows = (rows[0], rows[1:]) if header and rows else (None, rows)
    if not rows:
        raise ValueError(f"{source} has no rows of numbers. Check the file, `sep` and `header`.")
    if heading is None:
        return Layout(None, rows)
    names = [heading.cells[0].lstrip("# "), *heading.cells[1 : heading.width]]
    if sep == " " and heading.cells[0] == "#" and len(names) > rows[0].width:  # as numpy.savetxt writes it
        names = names[1:]
    longer = sum(row.width == len(names) + 1 and len(row.cells) > len(heading.cells) for row in rows)
    if 2 * longer > len(rows):  # R writes no heading above its row names
        first_cells = [row.cells[0] for row in rows]
        if all(map(is_number, first_cells)) and (len(names) == 1 or not all(map(str.isdigit, first_cells))):
            raise ValueError(
                f"{source}, {heading} is one name short. Add the heading that is missing, or remove the line "
                "if it is a title. If the table is one column with decimal commas, pass sep=';'."
            )
        names = ["", *names]
    return Layout(names, rows)


def _split(lines: Iterable[bytes], sep: str) -> Iterator[list[str]]:
    # A line that was cut short may end within a character.
    return csv.reader((line.decode(errors="ignore") for line in lines), delimiter=sep, skipinitialspace=True)


def _sample(rows: Iterable[Row]) -> list[Row]:
    sample, n_cells = [], 0
    for row in islice(rows, _SAMPLE_ROWS):
        sample.append(row)
        n_cells += min(row.width, _SAMPLE_CELLS // 8)
        if n_cells > _SAMPLE_CELLS:
            break
    return sample


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell in TRUTHS


def _find_header(source: str, rows: list[Row]) -> tuple[Row | None, list[Row]]:
    values = [{column for column, cell in enumerate(row.cells) if _is_value(cell)} for row in rows]
    with_values = [columns for columns in values if columns]
    if not with_values:
        return None, []
    tally = Counter(column for columns in with_values for column in columns)
    most = max(tally.values())
    numeric = {column for column, n in tally.items() if 2 * n >= most}
    first = next(
        (at for at, columns in enumerate(values) if 2 * len(columns & numeric) > len(numeric)), len(rows) - 1
    )
    width = max(Counter(row.width for row in rows[first:]).most_common(1)[0][0], max(numeric) + 1)

    def could_be_header(at: int) -> bool:
        row = rows[at]
        # Below the first row, NA is likelier a missing value than a gene.
        is_word = [bool(cell) and not _is_value(cell) and not (at and cell in MISSING) for cell in row.cells]
        n_words, n_values = sum(is_word), len(values[at])
        is_wide = row.width >= width - 1 and n_words + n_values >= min(width // 2 + 1, width - 1)
        names_the_numbers = row.width < width or any(is_word[min(numeric) :])
        return is_wide and n_words > n_values and names_the_numbers

    headers = [at for at in range(first) if could_be_header(at)]
    if headers:
        at = headers[-1]
        heading, above = rows[at], rows[at - 1]
        is_rival = at - 1 in headers and above.line == heading.line - 1 and above.cells[0][:1] != "#"
        if is_rival and max(width - 1, 2) <= sum(map(bool, above.cells)) <= max(width, heading.width):
            raise ValueError(
                f"{source}: both {above} and {heading} could be the header. Pass header={heading.line} if "
                f"the first is a title, or remove line {heading.line} if it holds units or labels."
            )
        return heading, rows[at + 1 :]
    first = next(at for at, columns in enumerate(values) if at == first or (columns & numeric) - {0})
    return (rows[first], rows[first + 1 :]) if _is_numbered_header(rows[first:]) else (None, rows[first:])


def _is_numbered_header(rows: list[Row]) -> bool:
    """As in `gene,1,2,3`, or pandas' `,0,1`."""
    corner, *others = cells = rows[0].cells[: rows[0].width]
    if len(set(cells)) < len(cells) or not all(re.fullmatch("[0-9]+", cell) for cell in others):
        return False
    is_short = len(rows) > 1 and all(row.width == len(cells) + 1 for row in rows[1:])
    return is_short or not corner or is_gene_heading(corner) or is_site_heading(corner)

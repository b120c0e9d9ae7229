"""Numbers as people and spreadsheets write them."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

MISSING = frozenset(
    ["", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None"]
)
TRUTHS = {spell(word): word == "true" for word in ("true", "false") for spell in (str.upper, str.title, str)}

_SPACES = " \u00a0\u202f'\u2019"  # these group thousands under either decimal mark


def _syntax(decimal: str, group: str) -> re.Pattern:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_SPACES}][0-9]{{3}})+)"
    digits = rf"{whole}(?:[{decimal}][0-9]+)?|[{decimal}][0-9]+|[0-9]+\."
    return re.compile(rf"[-+\u2212]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?)")


_NUMBER = {".": _syntax(".", ","), ",": _syntax(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("\u2212", "-", "," + _SPACES),
    ",": str.maketrans("\u2212,", "-.", "." + _SPACES),
}
# 12%, <0.01, (3.5), 3.5- and #DIV/0! are not labels, although they cannot be read.
_SPOILED = re.compile(r"\W*\d[\d.,\s]*\W*|#[A-Z/0]+[!?]")


def is_number(cell: str) -> bool:
    """Whether the text is a number under either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_meant_as_number(cell: str) -> bool:
    """Whether the text is a number, or what is left of one."""
    return is_number(cell) or bool(_SPOILED.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the telling cells use: 0,5 tells, but 12 and 1,234 do not."""
    votes: Counter[str] = Counter()
    for cell in cells:
        marks = [mark for mark, syntax in _NUMBER.items() if syntax.fullmatch(cell)]
        if len(marks) == 1:
            votes[marks[0]] += 1
    return max(votes, key=votes.__getitem__, default=None)


def parse_numbers(cells: pd.Series, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in a column of text, and which cells are neither a number nor missing."""
    codes, spellings = pd.factorize(cells)
    syntax, to_plain = _NUMBER[decimal], _TO_PLAIN[decimal]
    values = np.array(
        [float(cell.translate(to_plain)) if syntax.fullmatch(cell) else np.nan for cell in spellings]
    )
    return values[codes], (np.isnan(values) & ~spellings.isin(MISSING))[codes]

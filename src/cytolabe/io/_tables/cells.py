"""The cells of a table as numbers or as text, however people and spreadsheets write them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..._runtime.messages import logger
from .headings import kind_of

MISSING = {"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None"}
TRUTHS = {spell(word): word == "true" for word in ("true", "false") for spell in (str.upper, str.title, str)}
# 12%, <0.01, (3.5), 3.5- and #DIV/0! are no labels, although they cannot be read.
_SPOILED = re.compile(r"\W*\d[\d.,\s]*\W*|#[A-Z/0]+[!?]")

# What may group thousands under each decimal mark.
_GROUPS = {".": ", \u00a0\u202f'\u2019", ",": ". \u00a0\u202f'\u2019"}
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+)(?:[{mark}][0-9]+)?"
        rf"|[{mark}][0-9]+|[0-9]+\.)(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?)"
    )
    for mark, groups in _GROUPS.items()
}


def is_number(cell: str) -> bool:
    """Whether the text is a number under either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_value(cell: str) -> bool:
    """Whether the text is a number or a truth."""
    return is_number(cell) or cell in TRUTHS


def is_long_id(cell: str) -> bool:
    """Whether the text has more digits than a float can hold."""
    return cell.isdecimal() and len(cell) > 15


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the telling cells use: 0,5 tells, but 12 and 1,234 do not."""
    fitting = ([mark for mark in _NUMBER if _NUMBER[mark].fullmatch(cell)] for cell in cells)
    votes = Counter(marks[0] for marks in fitting if len(marks) == 1)
    return max(votes, key=votes.__getitem__, default=None)


def typed(
    table: pd.DataFrame, decimal: str | None, ids: Collection[str], obs: Collection[str]
) -> pd.DataFrame:
    """Without empty rows and closing totals, and with numbers wherever they were meant."""
    texts = [name for name, dtype in table.dtypes.items() if dtype.kind not in "iuf"]
    table = table.copy(deep=table.shape[1] > 1000)  # a deep copy joins the columns, which speeds later steps
    for name in texts:
        table[name] = _spelled_out(table[name])
    if (is_bare := table.iloc[:, :1].isna() | (table.iloc[:, :1] == "")).any(axis=None):
        bare = table[is_bare.iloc[:, 0]]
        table = table.drop(bare.index[(bare.isna() | (bare == "")).all(axis=1)])
    while len(table) > 1 and kind_of(next(filter(None, table.iloc[-1][texts]), "")) == "total":
        logger.info("%s ends in totals, which are left out.", table.columns.name)
        table = table.iloc[:-1]
    if table.empty:
        raise ValueError(f"{table.columns.name} has no rows of numbers. Check it, `sep` and `header`.")
    meant = [name for name in texts if name not in ids and not _is_label(table[name])]
    decimal = decimal or _settle_decimal(table, meant)
    to_plain = str.maketrans("\u2212" + decimal, "-.", _GROUPS[decimal])
    numbers = {}
    for name in meant:
        cells = table[name].unique()
        read = {cell: cell.translate(to_plain) for cell in cells if _NUMBER[decimal].fullmatch(cell)}
        if not (unread := set(cells) - MISSING - read.keys()):
            numbers[name] = pd.to_numeric(table[name].map(read))
        elif name not in obs and kind_of(name) != "annotation":
            problem = f"is not a number with the decimal mark {decimal!r}. Correct it, or check `header`"
            refuse_any(table, name, table[name].isin(unread), f"{problem}; name labels in `obs_columns`")
    return table.assign(**numbers) if numbers else table


def as_text(cells: pd.Series) -> pd.Series:
    """A column of a `typed` table as it was written; whole numbers lose a `.0`."""
    return cells if cells.dtype == object else _spelled_out(cells)


def _spelled_out(cells: pd.Series) -> pd.Series:
    entries = cells.astype(object).to_numpy(na_value="")
    spell = bytes.decode if infer_dtype(entries) == "bytes" else str
    texts = list(map(str.strip, map(spell, entries)))
    if all(re.fullmatch(r"\d+[.,]0", text) for text in texts):
        texts = [text[:-2] for text in texts]
    return pd.Series(texts, cells.index, object, cells.name)


def as_matrix(table: pd.DataFrame, names: list[str], dtype: type = np.float64) -> np.ndarray:
    """Columns of numbers, with NaN where a value is missing."""
    for name in table.select_dtypes(exclude="number").columns.intersection(names):
        refuse_any(
            table, name, ~table[name].isin(MISSING), "is not a number. Correct it, or name another column"
        )
    with np.errstate(over="ignore"):
        matrix = np.array(table[names].to_numpy(dtype, na_value=np.nan), order="C")
    for at in np.flatnonzero(np.isinf(matrix).any(axis=0)):
        refuse_any(table, names[at], np.isinf(matrix[:, at]), "is infinite or too large. Correct it")
    return matrix


def place(table: pd.DataFrame, row: int) -> str:
    """Where a row is, for a message."""
    return f"{table.columns.name}, {table.index.name} {table.index[row]}"


def refuse_any(table: pd.DataFrame, name: str, is_wrong: np.ndarray | pd.Series, problem: str) -> None:
    """Name the first wrong cell of a column, if there is one."""
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise ValueError(f"{place(table, row)}, column {name!r}: {str(table[name].iloc[row])!r} {problem}.")


def _is_label(cells: pd.Series) -> bool:
    """Whether a column is meant as text: under a tenth of its entries are numbers, or were."""
    entries = [cell for cell in cells.iloc[:: len(cells) // 500 + 1] if cell not in MISSING]
    numbers = [cell for cell in entries if is_number(cell) or _SPOILED.fullmatch(cell)]
    return 10 * len(numbers) < len(entries) or any(map(is_long_id, numbers))


def _settle_decimal(table: pd.DataFrame, names: list[str]) -> str:
    """The decimal mark of a table whose first rows did not show it."""
    columns = {name: table[name].unique() for name in names}
    if decimal := decimal_mark(cell for cells in columns.values() for cell in cells if not cell.isdigit()):
        return decimal
    for name, cells in columns.items():
        # A point is taken for a decimal one, unless it stands among whole numbers as in 980 and 1.020.
        marks = {",", "."} if any(cell.lstrip("-").isdigit() for cell in cells) else {","}
        doubtful = [cell for cell in cells if marks.intersection(cell) and is_number(cell)]
        problem = "may have a decimal mark or a thousands separator. Pass decimal='.' or decimal=','"
        refuse_any(table, name, table[name].isin(doubtful), problem)
    return "."

"""Checks of options, made before any work is done."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value that is not among `choices`."""
    if not np.isscalar(value) or value not in choices:
        raise ValueError(f"{name}={value!r} is not one of {', '.join(map(repr, choices))}.")


def entry(table: Any, where: str, name: str, argument: str) -> Any:
    """The column or array that an argument names; `where` is how the message calls `table`."""
    if name not in table:
        raise KeyError(f"{argument}={name!r} is not in {where}, which has {list(table)}.")
    return table[name]


def flag(name: str, value: object) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name}={value!r} must be True or False.")
    return bool(value)


def number(name: str, value: object, wanted: str, is_allowed: Callable[[float], bool]) -> float:
    """A number that `is_allowed`; `wanted` says in words which those are."""
    if not isinstance(value, Real) or isinstance(value, bool) or not is_allowed(float(value)):
        raise ValueError(f"{name}={value!r} must be {wanted}.")
    return float(value)


def whole_number(name: str, value: object, *, lowest: int = 1) -> int:
    """An integer from `lowest` up."""
    wanted = "a positive whole number" if lowest == 1 else f"a whole number, {lowest} or more"
    return int(number(name, value, wanted, lambda x: isinstance(value, Integral) and x >= lowest))


def probability(name: str, value: object) -> float:
    """A number strictly between 0 and 1."""
    return number(name, value, "a probability between 0 and 1, such as 0.9", lambda x: 0 < x < 1)


def positive(name: str, value: object) -> float:
    """A finite number above 0."""
    return number(name, value, "a positive number", lambda x: 0 < x < np.inf)


def share(name: str, value: object, *, highest: float = 1) -> float:
    """A number from 0 to `highest`."""
    return number(name, value, f"a number from 0 to {highest}", lambda x: 0 <= x <= highest)


def share_or_auto(name: str, value: object, *, highest: float = 1) -> float | None:
    """A `share`, or `None` for "auto"."""
    return None if isinstance(value, str) and value == "auto" else share(name, value, highest=highest)

"""Checks of options, made before any work is done."""

from collections.abc import Sequence
from numbers import Real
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


def probability(name: str, value: object) -> float:
    """A number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name}={value!r} must be a probability between 0 and 1, such as 0.9.")
    return float(value)


def positive(name: str, value: object) -> float:
    """A finite number above 0."""
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name}={value!r} must be a positive number.")
    return float(value)


def share(name: str, value: object, *, highest: float = 1) -> float:
    """A number from 0 to `highest`."""
    if not isinstance(value, Real) or not 0 <= float(value) <= highest:
        raise ValueError(f"{name}={value!r} must be a number from 0 to {highest}.")
    return float(value)


def share_or_auto(name: str, value: object, *, highest: float = 1) -> float | None:
    """A `share`, or `None` for "auto"."""
    return None if isinstance(value, str) and value == "auto" else share(name, value, highest=highest)

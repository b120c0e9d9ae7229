"""Compile loops with Numba. They run on `threads.all_cores`, since Numba's own pool breaks forking."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    """Compile for values that are never NaN. Infinities stay meaningful: a closed site has potential -inf."""
    return _compile(function, {"reassoc", "contract", "nsz", "nnan"})


def compiled_with_nan(function: Callable[..., Any]) -> Any:
    """Compile for values that may be NaN, and do the arithmetic in the order written."""
    return _compile(function, False)


def _compile(function: Callable[..., Any], fastmath: set[str] | bool) -> Any:
    jit = partial(numba.njit, nogil=True, error_model="numpy", fastmath=fastmath)
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # neither the installation nor the home folder can be written to
        return jit(cache=False)(function)

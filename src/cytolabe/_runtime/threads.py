"""Run block functions on every core.

Each thread makes its own single-threaded BLAS calls, so a block is still in that core's cache when the
next step reads it, and no idle BLAS thread spins against a working one.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from .settings import in_task

Item = TypeVar("Item")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)  # finding the loaded libraries takes milliseconds


class Threads:
    """The calling thread and its helpers; `NUMBA_NUM_THREADS` sets how many there are in all."""

    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self._pool = pool
        self.count = count

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply `function` to at most `count` items at once, keeping their order."""
        futures = [self._pool.submit(function, item) for item in items[1:]]
        return [function(items[0]), *(future.result() for future in futures)]

    def rounds(self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """Group items, one for each thread; between groups an interrupt gets through."""
        return [items[start : start + self.count] for start in range(0, len(items), self.count)]


@contextmanager
def all_cores() -> Iterator[Threads]:
    """Lend threads for one operation; none outlives it, so the process stays safe to fork."""
    if in_task.get():
        yield Threads(ThreadPoolExecutor(), 1)
        return
    count = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    with _controller().limit(limits=1, user_api="blas"), ThreadPoolExecutor(max(count - 1, 1)) as pool:
        yield Threads(pool, count)


def split(length: int, longest: int, multiple_of: int = 1) -> list[slice]:
    """Cut `range(length)` into even slices, in a number that `multiple_of` threads share evenly."""
    count = -(-length // (longest * multiple_of)) * multiple_of
    count = min(count, length)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def in_place(
    function: Callable[..., np.ndarray], values: np.ndarray, *per_row: np.ndarray, longest: int = 4096
) -> np.ndarray:
    """Overwrite `values` with a function of each row, a few rows at a time so that no copy of all is made."""

    def apply(rows: slice) -> None:
        values[rows] = function(values[rows], *(each[rows] for each in per_row))

    with all_cores() as threads:
        for group in threads.rounds(split(len(values), longest)):
            threads.map(apply, group)
    return values

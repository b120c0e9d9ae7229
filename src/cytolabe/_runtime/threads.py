"""Run block functions on every core.

Each thread makes its own single-threaded BLAS calls, so a block is still in that core's cache when the
next step reads it, and no idle BLAS thread spins against a working one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import numpy as np

from .blas import limit_this_thread, one_blas_thread
from .limits import allowed_cores
from .settings import in_task, settings

Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads:
    """The calling thread and its helpers, `count` in all."""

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


def thread_count() -> int:
    """How many threads an operation may use here."""
    if in_task.get():
        return 1
    return settings.n_jobs if settings.n_jobs > 0 else max(1, allowed_cores() + 1 + settings.n_jobs)


@contextmanager
def all_cores() -> Iterator[Threads]:
    """Lend threads for one operation; none outlives it, so the process stays safe to fork."""
    count = thread_count()
    with helpers(max(count - 1, 1)) as pool:
        yield Threads(pool, count)


@contextmanager
def helpers(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool whose threads, like the calling one, each keep to one core."""
    with one_blas_thread(), ThreadPoolExecutor(count, initializer=_become_helper) as pool:
        yield pool


def on_all_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to every item, taking from `items` only as many at a time as there are threads."""
    results = []
    items = iter(items)
    with all_cores() as threads:
        while group := list(islice(items, threads.count)):
            results += threads.map(function, group)
    return results


def _become_helper() -> None:
    in_task.set(True)
    limit_this_thread()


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

    on_all_cores(apply, split(len(values), longest, thread_count()))
    return values

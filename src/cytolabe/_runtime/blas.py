"""Hold BLAS and OpenMP to one thread while any call works, and give the user's limits back afterwards.

OpenBLAS has one limit for the whole process, whereas MKL and OpenMP have one for each thread. So the first
call to arrive sets the process's and the last to leave restores it, and each thread sets its own as well.
An OpenMP pool that never starts cannot hang a forked child.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from threading import RLock
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = RLock()  # the garbage collector may close a generator that is inside a call
_n_calls = 0
_process_limit: Any = None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Safe to nest, and to enter from several threads that leave in any order."""
    global _n_calls, _process_limit
    with _lock:
        if not _n_calls:
            _process_limit = _in_another_thread(limit_this_thread)
        _n_calls += 1
    try:
        with limit_this_thread():
            yield
    finally:
        with _lock:
            _n_calls -= 1
            if not _n_calls:
                _in_another_thread(_process_limit.restore_original_limits)


def limit_this_thread() -> Any:
    """Set every limit that this thread sees; the result can restore them."""
    return _libraries(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can load another."""
    return ThreadpoolController()


def _in_another_thread(function: Callable[[], Any]) -> Any:
    """Of the limits set there, only the process's outlast the call."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()

"""Run block functions as Dask tasks, on whichever scheduler is active."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from .blas import one_blas_thread
from .progress import progress
from .settings import in_task
from .threads import helpers, thread_count


def is_dask(array: object) -> bool:
    """Whether `array` is a Dask collection; asking does not import Dask."""
    return hasattr(array, "__dask_graph__")


def shared(value: object) -> Any:
    """One node of the graph, which travels to a worker once however many of its tasks use it."""
    import dask

    return dask.delayed(value, traverse=False)


def task(function: Any, *arguments: Any) -> Any:
    """`function(*arguments)`, delayed; the function or any argument may be `shared` or another task."""
    import dask

    return dask.delayed(_on_one_core)(function, *arguments)


def compute(tasks: Sequence[Any], description: str | None = None) -> list[Any]:
    """The tasks' results."""
    import dask

    with _running(tasks, description) as options:
        return list(dask.compute(*tasks, **options))


def persist(tasks: Sequence[Any], description: str | None = None) -> list[Any]:
    """Keep the tasks' results where they are made; if a worker is lost, its share is made again."""
    import dask

    with _running(tasks, description) as options:
        return list(dask.persist(*tasks, **options))


def reduce(merge: Callable[[Any, Any], Any], tasks: Sequence[Any]) -> Any:
    """One task that merges the results pairwise, in an order that does not depend on the scheduler."""
    if len(tasks) == 1:
        return tasks[0]
    half = len(tasks) // 2
    return task(merge, reduce(merge, tasks[:half]), reduce(merge, tasks[half:]))


@contextmanager
def _running(tasks: Sequence[Any], description: str | None) -> Iterator[dict[str, Any]]:
    """Show the tasks' progress, and lend the options for their scheduler."""
    import dask.threaded
    from tqdm.dask import TqdmCallback

    # Dask's own pool has a thread for each of the host's cores, and hangs in a forked child.
    is_threaded = dask.base.get_scheduler(collections=tasks) is dask.threaded.get
    with (
        helpers(dask.config.get("num_workers", None) or thread_count()) as pool,
        warnings.catch_warnings(),
        TqdmCallback(tqdm_class=partial(progress, None, description)),
    ):
        # Each task carries its own cells' share of a few arrays, so the graph is meant to grow with them.
        warnings.filterwarnings("ignore", "Sending large graph")
        yield {"pool": dask.config.get("pool", None) or pool} if is_threaded else {}


def _on_one_core(function: Callable[..., Any], *arguments: Any) -> Any:
    token = in_task.set(True)
    try:
        with one_blas_thread():
            return function(*arguments)
    finally:
        in_task.reset(token)

"""The progress bar."""

import os
import sys
from collections.abc import Iterable, Sized

from tqdm.std import TqdmDefaultWriteLock, tqdm

from .messages import in_notebook
from .settings import in_task, settings

_SECONDS_BEFORE_SHOWING = 2  # shorter work needs no bar
_SECONDS_BETWEEN_DRAWINGS = 0.1
_SECONDS_BETWEEN_LOG_ENTRIES = 30  # a file keeps every drawing


class _Bar(tqdm):
    """A bar that leaves no thread behind, and does not fix the start method of `multiprocessing`."""

    monitor_interval = 0


_Bar.set_lock(TqdmDefaultWriteLock.th_lock)


def progress(items: Iterable | None, description: str | None, *, total: int | None = None) -> tqdm:
    """Wrap `items` in a bar, which appears once the work has proved long, and never without a description.

    Give `total` unless `items` has a length. For work that may stop early, it is the most that can be done.
    """
    if total is None and not isinstance(items, Sized):
        raise TypeError(f"The bar {description!r} needs a total.")
    is_switched_off = os.environ.get("TQDM_DISABLE", "").lower() not in {"", "0", "false", "no", "off"}
    is_shown = settings.progress and description and not in_task.get() and not is_switched_off
    is_watched = in_notebook() or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
    return _Bar(
        items,
        desc=description,
        total=total,
        disable=not is_shown,
        delay=_SECONDS_BEFORE_SHOWING,
        mininterval=_SECONDS_BETWEEN_DRAWINGS if is_watched else _SECONDS_BETWEEN_LOG_ENTRIES,
        miniters=1,
        leave=False,
    )

"""Settings shared by every function."""

import logging
import math
from contextvars import ContextVar

from .limits import allowed_memory
from .messages import logger
from .options import check_choice, flag, number

_DEFAULT_MEMORY = 2 * 2**30  # holds the kernel of 20,000 cells onto 20,000 sites
_LEAST_MEMORY = 1000  # a smaller number was meant as gigabytes

# scanpy's names, in the order of its numbers.
_LOG_LEVELS = {
    "error": logging.ERROR,
    "warning": logging.WARNING,
    "info": logging.INFO,
    "hint": (logging.INFO + logging.DEBUG) // 2,
    "debug": logging.DEBUG,
}


class Settings:
    """The type of `cytolabe.settings`; assign to an attribute to change it."""

    __slots__ = ("_memory", "_n_jobs", "_progress")

    def __init__(self) -> None:
        self.memory = min(_DEFAULT_MEMORY, allowed_memory() // 2)
        self.n_jobs = -1
        self.progress = True

    def __repr__(self) -> str:
        names = ("memory", "n_jobs", "progress", "verbosity")
        return f"Settings({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @property
    def memory(self) -> int:
        """Bytes that a call may use for working arrays, beyond its inputs and results."""
        return self._memory

    @memory.setter
    def memory(self, value: float) -> None:
        wanted = "a number of bytes, such as 4 * 2**30 for 4 GiB"
        self._memory = int(number("settings.memory", value, wanted, lambda x: _LEAST_MEMORY <= x < math.inf))

    @property
    def n_jobs(self) -> int:
        """Threads that a call uses: -1 is every core that the process is allowed, and -2 all but one."""
        return self._n_jobs

    @n_jobs.setter
    def n_jobs(self, value: int) -> None:
        wanted = "a number of threads, or -1 for all cores"
        self._n_jobs = int(number("settings.n_jobs", value, wanted, lambda x: x.is_integer() and x != 0))

    @property
    def progress(self) -> bool:
        """Whether work that lasts more than two seconds shows a progress bar."""
        return self._progress

    @progress.setter
    def progress(self, value: bool) -> None:
        self._progress = flag("settings.progress", value)

    @property
    def verbosity(self) -> str:
        """The least that is reported: "error", "warning", "info", "hint" or "debug". Takes 0 to 4 as well."""
        shown = [name for name, level in _LOG_LEVELS.items() if level >= logger.getEffectiveLevel()]
        return shown[-1] if shown else "error"

    @verbosity.setter
    def verbosity(self, value: str | int) -> None:
        levels = _LOG_LEVELS | dict(enumerate(_LOG_LEVELS.values()))
        check_choice("settings.verbosity", value, list(levels))
        logger.setLevel(levels[value])


settings = Settings()

# A helper thread or a Dask task has one core and no terminal: whoever started it owns both.
in_task = ContextVar("in_task", default=False)

"""Settings shared by every function."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class Settings:
    """The type of `cytolabe.settings`; assign to an attribute to change it.

    Attributes
    ----------
    memory
        Bytes that a call may use for working arrays, beyond its inputs and results.
    progress
        Whether work that lasts more than two seconds shows a progress bar.
    """

    memory: int = 2 * 2**30
    progress: bool = True


settings = Settings()

# A Dask task has one core and no terminal: the scheduler owns both.
in_task = ContextVar("in_task", default=False)

"""The progress bar."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from .settings import in_task, settings


def progress(items: Iterable | None, description: str, *, total: int | None = None) -> tqdm:
    """Wrap `items` in a bar."""
    return tqdm(items, total=total, **progress_options(description))


def progress_options(description: str | None) -> dict[str, Any]:
    """Those of a bar that appears only once the work has proved long, and never without a description."""
    is_shown = settings.progress and description and not in_task.get()
    return {"desc": description, "delay": 2, "leave": False, "disable": not is_shown}

"""The progress bar."""

from collections.abc import Iterable

from tqdm import tqdm

from ._settings import settings


def progress(items: Iterable | None, description: str, *, total: int | None = None) -> tqdm:
    """Wrap `items` in a bar that appears only once the work has proved long."""
    return tqdm(items, desc=description, total=total, delay=2, leave=False, disable=not settings.progress)

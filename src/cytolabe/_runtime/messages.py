"""Wording that messages share."""

from collections.abc import Iterable


def preview(names: Iterable[object]) -> str:
    """The first few names, for a message."""
    names = list(names)
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(repr(str(name)) for name in names[:5]) + more

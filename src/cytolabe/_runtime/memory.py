"""Refuse results that cannot fit in memory."""

from .limits import free_memory


def check_fits(n_bytes: int, what: str, remedy: str) -> None:
    """Refuse a result that is larger than the memory left to this process."""
    if n_bytes > (free := free_memory()):
        raise MemoryError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB are free. {remedy}"
        )

"""Refuse results that cannot fit in memory."""

import psutil


def check_fits(n_bytes: int, what: str, remedy: str) -> None:
    """Refuse a result that is larger than the machine's free memory."""
    if n_bytes > (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB are free. {remedy}"
        )

"""Time calls and print tables."""

import argparse
import ctypes
import gc
import logging
import os
import re
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import cytolabe as cyl

DATA = Path(os.environ.get("CYTOLABE_TEST_DATA") or "data")


def command_line(parts: Mapping[str, Any], description: str | None) -> argparse.ArgumentParser:
    """The options that every benchmark has. Also keeps the output to the tables."""
    cyl.settings.progress = False
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}; all by default"
    )
    parser.add_argument("--data", type=Path, default=DATA, help="the folder that `benchmarks.data` filled")
    return parser


def best_time(
    call: Callable[[], Any], *, budget: float = 3.0, most: int = 15, warm_up: Callable[[], Any] | None = None
) -> tuple[float, Any]:
    """The shortest of as many runs as fit in `budget` seconds, after one that compiles; and the result."""
    (warm_up or call)()
    times: list[float] = []
    while sum(times) < budget and len(times) < most:
        time.sleep(0.15)  # idle BLAS threads stop spinning
        seconds, result = timed(call)
        times.append(seconds)
    return min(times), result


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def peak_memory(call: Callable[[], Any]) -> tuple[float, int, Any]:
    """Seconds, the peak of resident bytes above what the process held before, and the result. Linux only."""

    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # freed memory that the process still holds would hide new use
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak()
    seconds, result = timed(call)
    return seconds, peak() - before, result


def show(title: str, rows: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(rows).to_string(index=False, float_format=lambda x: f"{x:.3g}", na_rep="")
    print(f"\n{title}\n{table}", flush=True)

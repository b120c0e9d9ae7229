"""Time calls and print tables."""

import time
from collections.abc import Callable
from typing import Any

import pandas as pd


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


def show(title: str, rows: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(rows).to_string(index=False, float_format=lambda x: f"{x:.3g}", na_rep="")
    print(f"\n{title}\n{table}", flush=True)

"""The cores and memory that this process may use: the least that the machine, a container and SLURM allow.

joblib and distributed read only the root of the control groups. A scheduler's limit is further down.
"""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

_OWN_GROUPS = Path("/proc/self/cgroup")
_ALL_GROUPS = Path("/sys/fs/cgroup")

# A limit, what is used of it, and the prefix of the entries in memory.stat: cgroup v2, then v1.
_MEMORY_FILES = [
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]


def allowed_cores() -> int:
    """How many threads can run at once."""
    machine = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [machine, _variable("NUMBA_NUM_THREADS"), _slurm_cores(), *_core_quotas()]
    return min(filter(None, limits), default=1)


def allowed_memory() -> int:
    """Bytes that the process may hold in all."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())])


def free_memory() -> int:
    """Bytes that the process may still allocate."""
    left = [max(0, limit - used) for limit, used in _memory_limits()]
    return min([psutil.virtual_memory().available, *left])


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit below the machine's own, and how much of it is used."""
    job_cores = _variable("SLURM_CPUS_ON_NODE") or _slurm_cores() or 1
    if mebibytes := _variable("SLURM_MEM_PER_NODE") or _variable("SLURM_MEM_PER_CPU") * job_cores:
        yield mebibytes * 2**20, psutil.Process().memory_info().rss
    for group in _groups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            if limit := _numbers(group / limit_file):
                words = _text(group / "memory.stat").split()
                stat = dict(zip(words[::2], words[1::2], strict=True))
                # Files that were read count as used, but the kernel drops them when memory is needed.
                cached = sum(int(stat.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))
                yield limit[0], sum(_numbers(group / usage_file)) - cached


def _slurm_cores() -> int:
    return _variable("SLURM_CPUS_PER_TASK") or _variable("SLURM_CPUS_ON_NODE")


@cache
def _core_quotas() -> list[int]:
    quotas = [
        _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in _groups("cpu")
    ]
    return [math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2]


def _groups(resource: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, whose limits all apply."""
    for line in _text(_OWN_GROUPS).splitlines():
        _, resources, path = line.split(":", 2)
        if not resources or resource in resources.split(","):
            group = Path(path.lstrip("/"))
            root = _ALL_GROUPS / resource if resources else _ALL_GROUPS
            yield from (root / each for each in (group, *group.parents))


def _numbers(*paths: Path) -> list[int]:
    """The whole numbers in these files; "max" and -1, which mean no limit, are left out."""
    return [int(word) for path in paths for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _variable(name: str) -> int:
    """A count from the environment, or 0."""
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0

"""Limits of containers and of SLURM, from files laid out as the kernel lays them out."""

import os
from types import SimpleNamespace

import psutil
import pytest

import cytolabe as cyl
from cytolabe._runtime import limits
from cytolabe._runtime.memory import check_fits
from cytolabe._runtime.settings import Settings
from cytolabe._runtime.threads import thread_count

GIB = 2**30


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A machine of 64 cores and 512 GiB; call it with this process's groups and their files."""
    for name in list(os.environ):
        if name.startswith("SLURM_") or name == "NUMBA_NUM_THREADS":
            monkeypatch.delenv(name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(
        psutil, "virtual_memory", lambda: SimpleNamespace(total=512 * GIB, available=400 * GIB)
    )
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_ALL_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_core_quotas", limits._core_quotas.__wrapped__)
    monkeypatch.setattr(cyl.settings, "n_jobs", -1)

    def confine(own, files):
        for name, content in (files | {"own": own}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return confine


LAYOUTS = {
    "a container": (
        "0::/",
        {
            "cpu.max": "250000 100000",
            "memory.max": 3 * GIB,
            "memory.current": 2 * GIB,
            "memory.stat": f"anon {GIB}\nactive_file {GIB // 2}\ninactive_file {GIB // 2}",
        },
    ),
    "a step of a job": (
        "0::/job/step",
        {
            "job/cpu.max": "300000 100000",
            "job/memory.max": 3 * GIB,
            "job/memory.current": GIB,
            "job/step/cpu.max": "max 100000",
            "job/step/memory.max": "max",
        },
    ),
    "version 1": (
        "4:memory:/job/step\n2:cpu,cpuacct:/docker/seen-only-by-the-host",
        {
            "cpu/cpu.cfs_quota_us": 300000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/job/memory.limit_in_bytes": 3 * GIB,
            "memory/job/memory.usage_in_bytes": 2 * GIB,
            "memory/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB}",
            "memory/job/step/memory.limit_in_bytes": 2**63 - 4096,
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_control_groups_limit_threads_and_memory(host, layout):
    host(*LAYOUTS[layout])
    assert thread_count() == 3
    assert Settings().memory == 1.5 * GIB
    check_fits(2 * GIB, "This", "")
    with pytest.raises(MemoryError, match=r"2\.0 GiB are free"):
        check_fits(2 * GIB + 1, "This", "")


def test_without_limits_the_machine_counts(host):
    assert (thread_count(), limits.free_memory()) == (64, 400 * GIB)
    host("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000})
    assert thread_count() == 64


@pytest.mark.parametrize("memory", [("SLURM_MEM_PER_NODE", "65536"), ("SLURM_MEM_PER_CPU", "16384")])
def test_a_slurm_job_without_control_groups(host, monkeypatch, memory):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv(*memory)
    assert thread_count() == 4
    assert limits.free_memory() == pytest.approx(64 * GIB - psutil.Process().memory_info().rss, abs=2**24)


@pytest.mark.parametrize(("n_jobs", "count"), [(-1, 6), (-2, 5), (-99, 1), (8, 8)])
def test_n_jobs_and_numbas_variable(host, monkeypatch, n_jobs, count):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "6")
    monkeypatch.setattr(cyl.settings, "n_jobs", n_jobs)
    assert thread_count() == count

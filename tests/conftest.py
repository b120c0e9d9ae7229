import contextlib
import gc
import os
import sys
from pathlib import Path

import anndata as ad
import matplotlib
import psutil
import pytest
from hypothesis import settings

import cytolabe as cyl
from cytolabe._runtime.limits import allowed_cores

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")

NAMED_DATA = os.environ.get("CYTOLABE_TEST_DATA")  # whoever names a folder means all of it to be tested
DATA = Path(NAMED_DATA or Path(__file__).parents[1] / "data").resolve()


def pytest_xdist_auto_num_workers():
    """A process for each core, with one thread; tests of threads set `n_jobs` themselves."""
    if (n_cores := allowed_cores()) == 1:
        return 0
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    return min(n_cores, 4)  # each imports and compiles anew, so more gain little


def pytest_collection_finish():
    gc.freeze()  # or every collection of garbage walks through all that was imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test that misses a file of the published data, unless the folder was named."""
    try:
        return (yield)
    except OSError as error:
        if NAMED_DATA or str(DATA) not in str(error):
            raise
        pytest.skip(f"needs published data, which `python -m benchmarks.data data` builds: {error}")


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def real_data():
    """The folder of published data sets, which the repository does not hold."""
    if not DATA.is_dir():
        raise FileNotFoundError(f"There is no folder {DATA}.")
    return DATA


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(scope="session")
def _embryo():
    return cyl.datasets.simulated_embryo(400, n_sites=500, n_markers=30, n_genes=160)


@pytest.fixture
def embryo(_embryo):
    """Simulated cells and their atlas."""
    return _embryo[0].copy(), _embryo[1].copy()


@pytest.fixture(scope="session")
def _mapped(_embryo):
    return cyl.tl.map_to_atlas(*_embryo, copy=True)


@pytest.fixture
def mapped(_mapped, _embryo):
    """The simulated cells after the default call, and their atlas."""
    return _mapped.copy(), _embryo[1].copy()


@pytest.fixture(scope="session")
def fly(real_data):
    """The real fly cells and the BDTNP atlas; copy before writing."""
    return ad.read_h5ad(real_data / "fly" / "cells.h5ad"), ad.read_h5ad(real_data / "fly" / "atlas.h5ad")


@pytest.fixture
def little_memory(monkeypatch):
    """So little that every matrix is read, and every plan computed, in many blocks."""
    monkeypatch.setattr(cyl.settings, "memory", 200_000)


@pytest.fixture(scope="session")
def _cluster():
    import dask
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        # Or the cluster gives a worker up for good, if it is down again 15 s after it first died.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(_cluster):
    """A client of two worker processes, which is the active scheduler during this test alone."""
    import dask

    with _cluster.as_current(), dask.config.set(scheduler="dask.distributed"):
        yield _cluster


@pytest.fixture
def kill_a_worker_midway(cluster):
    """`with kill_a_worker_midway(after=10):` kills the worker that finishes the tenth task."""
    from distributed import SchedulerPlugin

    @contextlib.contextmanager
    def killing(after):
        pids = cluster.run(os.getpid)
        finished = []

        class Killer(SchedulerPlugin):
            def transition(self, key, start, finish, *args, worker=None, **kwargs):
                if (start, finish) == ("processing", "memory"):
                    finished.append(key)
                    if len(finished) == after:
                        psutil.Process(pids[worker]).kill()

        cluster.cluster.scheduler.add_plugin(Killer(), name="killer")
        try:
            yield
        finally:
            cluster.cluster.scheduler.remove_plugin("killer")
        assert len(finished) > after, f"only {len(finished)} tasks ran, so no worker died midway"
        cluster.wait_for_workers(2, timeout=60)  # closing a cluster while it restarts a worker can hang

    return killing


@pytest.fixture
def interrupt():
    def run(call, *, at, within):
        """Press Ctrl-C before the `at`-th line run in files whose path holds `within`; count lines."""
        lines = 0

        def trace(frame, event, _):
            nonlocal lines
            lines += event == "line"
            if lines == at:
                raise KeyboardInterrupt
            return trace

        earlier = sys.gettrace()
        sys.settrace(lambda frame, *_: trace if within in frame.f_code.co_filename else None)
        try:
            call()
        finally:
            sys.settrace(earlier)
        return lines

    return run

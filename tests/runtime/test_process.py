"""Threads, forks and read-only installations."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numba.core import caching
from numpy.testing import assert_allclose

import cytolabe as cyl
from cytolabe._runtime import blas, tasks
from cytolabe._runtime.compiler import compiled, compiled_with_nan
from cytolabe._runtime.threads import all_cores


class Library:
    """A BLAS with one limit for the process, as OpenBLAS, or one for each thread, as MKL."""

    user_api = "blas"
    prefix = filepath = "library"

    def __init__(self, is_per_thread):
        self.state = threading.local() if is_per_thread else self

    @property
    def num_threads(self):
        return getattr(self.state, "limit", 8)

    def set_num_threads(self, limit):
        self.state.limit = limit

    def info(self, **_):
        return {"num_threads": self.num_threads}


@pytest.fixture(params=["one limit", "a limit for each thread", "installed"])
def limit(request, monkeypatch):
    """A function that gives the limit of the thread that calls it, and the limit that the user has set."""
    controller = threadpoolctl.ThreadpoolController().select(user_api="blas")
    monkeypatch.setattr(blas, "_libraries", lambda _: controller)
    monkeypatch.setattr(cyl.settings, "n_jobs", 3)
    if request.param != "installed":
        controller.lib_controllers = [Library(request.param != "one limit")]
    elif not controller.lib_controllers:
        pytest.skip("this BLAS has no limit to set")
    library = controller.lib_controllers[0]
    with ThreadPoolExecutor(1) as pool:  # so that no thread that lives on is in control of OpenBLAS
        user = pool.submit(controller.limit, limits=8).result()
    yield lambda *_: library.num_threads, library.num_threads
    with ThreadPoolExecutor(1) as pool:
        pool.submit(user.restore_original_limits).result()


def test_the_limit_reaches_helpers_and_tasks(limit):
    current, before = limit
    with all_cores() as threads:
        assert threads.map(current, range(3)) == [1, 1, 1]
    assert tasks.compute([tasks.task(current)]) == [1]
    assert current() == before > 1


def test_calls_that_overlap_keep_the_limit_and_then_restore_it(limit):
    current, before = limit
    calls = [all_cores(), all_cores()]
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(calls[0].__enter__).result()
        second.submit(calls[1].__enter__).result()
        first.submit(calls[0].__exit__, None, None, None).result()
        during = second.submit(current).result()
        second.submit(calls[1].__exit__, None, None, None).result()
        after = [first.submit(current).result(), second.submit(current).result(), current()]
    assert during == 1
    assert after == [before] * 3


def test_the_number_of_threads_changes_no_result(embryo, monkeypatch):
    def run(_):
        cells = cyl.tl.map_to_atlas(*embryo, temperature=0.1, copy=True)
        return cyl.tl.project_genes(cells, embryo[1]).X

    monkeypatch.setattr(cyl.settings, "n_jobs", 1)
    alone = run(0)
    monkeypatch.setattr(cyl.settings, "n_jobs", 3)
    with ThreadPoolExecutor(2) as pool:
        for together in pool.map(run, range(2)):
            assert_allclose(together, alone, atol=1e-3)


FORK = """
import multiprocessing, threading
import dask.array, numba, numpy, cytolabe as cyl
from cytolabe._numerics.neighbors import nearest
from scipy import sparse

def job():
    points = numpy.random.default_rng(0).random((1500, 20))
    nearest(points, points, 3)  # scikit-learn would start OpenMP's pool here
    data, atlas = cyl.datasets.simulated_embryo(200, n_sites=100, n_markers=20, n_genes=60, n_proteins=8)
    cells = data["rna"].copy()
    assert sparse.issparse(cells.X)
    cyl.tl.fuse_modalities(data)
    cyl.tl.map_to_atlas(cells, atlas)
    cyl.tl.transfer_labels(cells, atlas, "germ_layer")
    cells.X = dask.array.from_array(cells.X.toarray(), chunks=(100, -1))
    cyl.tl.project_genes(cells, atlas)

job()
assert threading.active_count() == 1
assert not numba.np.ufunc.parallel._is_initialized
multiprocessing.set_start_method("fork")
child = multiprocessing.Process(target=job, daemon=True)
child.start()
child.join(120)
assert child.exitcode == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_worker_can_be_forked_after_calls():
    several = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2")
    done = subprocess.run(
        [sys.executable, "-c", FORK], env=os.environ | several, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_loops_compile_where_no_cache_can_be_written(monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert compiled(lambda x: x + 1)(-np.inf) == -np.inf
    assert compiled_with_nan(lambda x: x != x)(np.nan)

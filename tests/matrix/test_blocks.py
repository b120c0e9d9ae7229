import os

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from cytolabe._matrix.blocks import map_row_blocks

VALUES = np.random.default_rng(0).poisson(0.5, (900, 120)).astype(np.float32)


def weighted_sums(matrix):
    parts = map_row_blocks(lambda block, weights: block.sum(axis=1) * weights, matrix, np.arange(900))
    return np.concatenate([part for _, part in parts])


@pytest.mark.parametrize("chunks", [(100, 120), (70, 50), (900, 7), ((0, 500, 0, 400, 0), 120)])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_any_chunking_gives_each_row_once(chunks, kind, little_memory):
    matrix = da.from_array(VALUES, chunks).map_blocks(kind)
    np.testing.assert_array_equal(weighted_sums(matrix), VALUES.sum(axis=1) * np.arange(900))


@pytest.mark.parametrize("order", [np.s_[:], np.s_[::-1]])
def test_a_matrix_stored_by_column_is_read_in_bands(order, little_memory):
    matrix = sparse.csc_matrix(VALUES[order])[np.arange(900)[order]]
    assert matrix.has_sorted_indices == (order.step is None)
    np.testing.assert_array_equal(weighted_sums(matrix), VALUES.sum(axis=1) * np.arange(900))


def test_blocks_are_read_on_the_workers(cluster, little_memory):
    pids = {pid for _, pid in map_row_blocks(lambda _: os.getpid(), da.from_array(VALUES, (30, 120)))}
    assert pids <= set(cluster.run(os.getpid).values())


def test_a_lost_worker_changes_nothing(kill_a_worker_midway, little_memory):
    with kill_a_worker_midway(after=10):
        sums = weighted_sums(da.from_array(VALUES, (30, 120)) + 0)
    np.testing.assert_array_equal(sums, VALUES.sum(axis=1) * np.arange(900))

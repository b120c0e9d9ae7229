"""The largest entries of each row."""

import numpy as np

from .._runtime.compiler import compiled

_FEW = 32  # entries, up to which insertion beats partitioning


def top_columns(block: np.ndarray, k: int) -> np.ndarray:
    """Where each row of finite values has its `k` largest, in no set order."""
    return _by_insertion(block, k) if k <= _FEW else np.argpartition(block, -k, axis=1)[:, -k:]


@compiled
def _by_insertion(block: np.ndarray, k: int) -> np.ndarray:
    """Few entries get past the first comparison."""
    columns = np.empty((len(block), k), np.int64)
    largest = np.empty(k, block.dtype)
    for i in range(len(block)):
        row = block[i]
        top = columns[i]
        largest[:] = lowest = -np.inf
        for j in range(len(row)):
            if row[j] > lowest:
                at = k - 1
                while at and largest[at - 1] < row[j]:
                    largest[at] = largest[at - 1]
                    top[at] = top[at - 1]
                    at -= 1
                largest[at] = row[j]
                top[at] = j
                lowest = largest[k - 1]
    return columns

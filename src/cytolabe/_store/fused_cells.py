"""Pick cells and state axes of a stored fusion."""

from collections.abc import Iterable

import numpy as np

from .._data.cells import Cells, find_cells
from .._data.modalities import Data
from .._fusion.gaussian.result import Fusion
from .fusion import read_fusion

Dims = int | Iterable[int]


def select_cells(data: Data, cells: Cells | None, fused_key: str) -> tuple[Fusion, np.ndarray | slice]:
    """The stored fusion of these cells, and their positions."""
    rows = slice(None) if cells is None else find_cells(data.obs_names, cells)
    return read_fusion(data, fused_key, rows).fusion, rows


def check_dims(dims: Dims | None, n_dims: int, *, default: int, what: str = "The state") -> np.ndarray:
    """Distinct axes, counted from 0; the first `default` of them if none are given."""
    if dims is None:
        return np.arange(min(default, n_dims))
    chosen = np.array(list(dims) if isinstance(dims, Iterable) else [dims])
    if not len(chosen):
        return np.zeros(0, int)
    if (
        chosen.dtype.kind not in "iu"
        or len(set(chosen)) < len(chosen)
        or chosen.min() < 0
        or chosen.max() >= n_dims
    ):
        raise ValueError(
            f"{what} has {n_dims} axes, so dims={dims!r} must be distinct numbers from 0 to {n_dims - 1}."
        )
    return chosen

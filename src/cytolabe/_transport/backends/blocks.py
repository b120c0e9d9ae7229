"""The size and the precision of a block of a plan."""

import numpy as np

from ..._numerics.moments import squared_norms
from ..._runtime.settings import settings
from ..._runtime.threads import Threads, split

# float32 holds a logit of this size to about 3e-5, just inside the solver's default tolerance.
_LARGEST_FLOAT32_LOGIT = 500.0
_BLOCK_ROWS = 384  # enough for BLAS to reach its full rate


def working_dtype(cell_factors: np.ndarray, site_factors: np.ndarray) -> np.dtype:
    """float32, unless the plan is so cold that float32 cannot resolve its logits."""
    cell_norm = squared_norms(cell_factors).max(initial=0) ** 0.5
    site_norm = squared_norms(site_factors).max(initial=0) ** 0.5
    return np.dtype(np.float32 if cell_norm * site_norm <= _LARGEST_FLOAT32_LOGIT else np.float64)


def cell_blocks(n_cells: int, row_bytes: int, threads: Threads) -> list[slice]:
    """Blocks of cells such that one block a thread takes at most a quarter of the memory setting."""
    rows = settings.memory // (4 * threads.count * row_bytes)
    return split(n_cells, max(1, min(rows, _BLOCK_ROWS)), threads.count)

"""The solver's pass over cells x sites, on an NVIDIA GPU.

One fused kernel gives each row's log normaliser and, with the two sides swapped, each site's mass. No part
of the cost matrix ever reaches memory.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

try:
    import cupy as cp
except ImportError as error:
    raise ImportError(
        "device='cuda' needs CuPy. Install cytolabe's extra `cuda12` or `cuda13` beside that version's CUDA "
        "toolkit, or use device='cpu'."
    ) from error

# These follow cuda.cu.
_THREADS, _TILE_ROWS, _SHARED_BYTES = 256, 128, 96 * 1024
_LOG2_E = 1 / np.log(2)


@cache
def _compiled(device: int, split: bool) -> Any:
    if int(cp.cuda.Device(device).compute_capability) < 80:
        raise RuntimeError(
            "device='cuda' needs a GPU of compute capability 8.0 (Ampere) or newer. Use device='cpu'."
        )
    name = f"log_sums<{str(split).lower()}>"
    source = (files(__package__) / "cuda.cu").read_text(encoding="utf-8")
    kernel = cp.RawModule(code=source, options=("--std=c++17",), name_expressions=[name]).get_function(name)
    kernel.max_dynamic_shared_size_bytes = _SHARED_BYTES
    return kernel


@dataclass(frozen=True)
class _Packed:
    """Factors on the device, in float16 and in the tensor cores' order, to be multiplied by `scale`."""

    units: Any
    n_rows: int
    scale: float

    @classmethod
    def of(cls, factors: Any, *, split: bool) -> "_Packed":
        n_rows, n_columns = factors.shape
        # A power of two that lifts the remainders clear of float16's subnormals.
        scale = 2.0 ** (int(np.frexp(float(abs(factors).max()))[1]) - 12)
        padded = cp.zeros(
            (n_rows + -n_rows % (2 * _TILE_ROWS), n_columns + -n_columns % (16 if split else 32)), cp.float32
        )
        padded[:n_rows, :n_columns] = factors / scale
        high = padded.astype(cp.float16)
        parts = cp.stack([high, (padded - high).astype(cp.float16)]) if split else high[None]
        # Rows are (tile, group of 16, half, lane // 4); columns are (unit, half, lane % 4, pair).
        parts = parts.reshape(len(parts), -1, 8, 2, 8, padded.shape[1] // 16, 2, 4, 2)
        units = cp.ascontiguousarray(parts.transpose(1, 5, 0, 2, 4, 7, 6, 3, 8))
        return cls(units.reshape(len(units), -1, _TILE_ROWS * 16), n_rows, scale)


class CudaKernel:
    """The block pass on the current CUDA device; with `is_rough`, the next `load` rounds to float16."""

    def __init__(self) -> None:
        self.is_rough = False
        self._host_cells: np.ndarray | None = None

    def load(self, cell_factors: np.ndarray, site_factors: np.ndarray) -> None:
        """Start on new factors."""
        if cell_factors is not self._host_cells:
            self._host_cells, self._device_cells = cell_factors, cp.asarray(cell_factors, cp.float32)
        self._kernel = _compiled(cp.cuda.Device().id, not self.is_rough)
        self._cells = _Packed.of(self._device_cells, split=not self.is_rough)
        self._sites = _Packed.of(cp.asarray(site_factors, cp.float32), split=not self.is_rough)

    def sweep(self, potential: np.ndarray, cell_mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of the cells' mass that each site receives, and each row's log normaliser."""
        bias = cp.asarray(potential - potential.max())
        log_normalisers = self._log_sums(self._cells, self._sites, bias)
        cell_bias = cp.log(cp.asarray(cell_mass) + 1e-30) - log_normalisers
        mass = cp.exp(bias + self._log_sums(self._sites, self._cells, cell_bias))
        return cp.asnumpy(mass / mass.sum()), cp.asnumpy(log_normalisers) + potential.max()

    def _log_sums(self, rows: _Packed, columns: _Packed, bias: Any) -> Any:
        """`logsumexp(rows @ columns.T + bias, axis=1)`, in float64."""
        n_blocks, n_tiles = len(rows.units), len(columns.units) // 2
        padded_bias = cp.full(2 * n_tiles * _TILE_ROWS, -1e30, cp.float32)
        padded_bias[: columns.n_rows] = bias * _LOG2_E
        # With few rows, the columns are shared out too, so that every multiprocessor has work.
        n_shares = min(n_tiles, -(-4 * cp.cuda.Device().attributes["MultiProcessorCount"] // n_blocks))
        peaks, sums = cp.empty((2, 4 * n_shares, n_blocks * _TILE_ROWS), cp.float32)
        sizes = (
            np.float32(rows.scale * columns.scale * _LOG2_E),
            np.int32(rows.units.shape[1] // 2),
            np.int32(n_tiles),
        )
        arguments = (rows.units, columns.units, padded_bias, *sizes, peaks, sums)
        self._kernel((n_blocks, n_shares), (_THREADS,), arguments, shared_mem=_SHARED_BYTES)
        peak = peaks.max(axis=0).astype(cp.float64)
        return ((peak + cp.log2((sums * cp.exp2(peaks - peak)).sum(axis=0))) / _LOG2_E)[: rows.n_rows]

"""Pack a matrix of patterns tightly, with a bound on the error of every value.

A gene is `low + step * (weights @ basis + rest)`. The basis holds the patterns that genes share, and only
saves space: `rest` is whatever it misses, rounded to whole steps. So no value is off by more than half a
step, however badly the data compress. `static/matrix.js` does the reverse.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._matrix.matrix import Matrix
from ..._numerics.pca import pca
from ..._runtime.progress import progress
from ..._runtime.threads import all_cores, split
from .._colors import color_limits, expression_limits

Store = Callable[[bytes], int]

_STEPS = 100  # from a gene's 1st to its 99th percentile, at least
_RANKS = (0, 8, 16, 32, 64, 128, 256, 384, 512)
_BLOCK_VALUES = 2**19  # the page unpacks a whole block to show one gene
_READ_VALUES = 2**24
_WEIGHT_STEP = 2  # the length of a pattern, in steps; a weight is a whole number of them
_OUTLIER = 10 * _STEPS


@dataclass(frozen=True)
class _Scaled:
    """Genes x sites in steps above each gene's 1st percentile, and a few numbers a gene."""

    steps: np.ndarray
    missing: np.ndarray
    summary: dict[str, np.ndarray]

    @classmethod
    def of(cls, values: np.ndarray, supported: np.ndarray) -> "_Scaled":
        missing = ~np.isfinite(values)
        low, high = np.array(color_limits(values.compress(supported, axis=1)), np.float64)
        values = np.where(missing, low[:, None], values)
        shown = values.compress(supported, axis=1)
        absent = missing.compress(supported, axis=1).sum(axis=1)
        mean = (shown.sum(axis=1) - absent * low) / np.maximum(shown.shape[1] - absent, 1)
        spread = shown.std(axis=1) if shown.size else np.zeros(len(low))
        lowest = values.min(axis=1)
        highest = values.max(axis=1)
        finest = (highest - lowest) / 2**29  # the steps must fit 32 bits
        high = np.maximum(high, low + _STEPS * finest)
        # Rare genes and small tissues need finer steps, or the rounding would blur their correlations.
        step = spread * min(1 / 16, np.sqrt(shown.shape[1]) / 800)
        step = np.maximum(step.clip((high - low) / 2**12, (high - low) / _STEPS), finest)
        summary = {"low": low, "high": high, "lowest": lowest, "highest": highest, "step": step, "mean": mean}
        summary["spread"] = np.where(absent > 0, 0, spread)
        return cls((values - low[:, None]) / step[:, None], missing, summary)


@dataclass(frozen=True)
class _Basis:
    """Patterns x sites as whole numbers, and the unit of each row."""

    patterns: np.ndarray
    units: np.ndarray

    def split(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Genes' weights (patterns x genes) and the rest (genes x sites)."""
        patterns = self.patterns * self.units[:, None].astype(np.float32)
        weights = np.rint(patterns @ _tamed(steps).T / _WEIGHT_STEP**2)
        return weights, np.rint(steps - weights.T @ patterns)


def pack_matrix(
    matrix: Matrix, columns: np.ndarray, reliability: np.ndarray, supported: np.ndarray, store: Store
) -> dict[str, Any]:
    """Hand the genes in `columns` to `store` part by part, and return what the page needs to unpack them."""

    def read(some: np.ndarray | slice) -> np.ndarray:
        return np.ascontiguousarray(matrix.select(columns=columns[some]).dense().T)

    def pack(genes: tuple[np.ndarray, np.ndarray]) -> tuple[dict[str, np.ndarray], dict[str, bytes]]:
        values, trust = genes
        scaled = _Scaled.of(values, supported)
        palest, darkest = expression_limits(values.compress(supported, axis=1), trust)
        summary = {**scaled.summary, "palest": palest, "darkest": darkest}
        weights, rest = basis.split(scaled.steps)
        parts = {"weights": weights, "rest": rest}
        if scaled.missing.any():
            parts["missing"] = scaled.missing
        return summary, {name: pack_integers(part) for name, part in parts.items()}

    n_genes = len(columns)
    n_sites = len(supported)
    blocks = []
    summaries = []
    with all_cores() as threads:
        basis = _best_basis(lambda some: _Scaled.of(read(some), supported).steps, n_genes, n_sites)
        for batch in progress(split(n_genes, max(1, _READ_VALUES // n_sites)), "Packing genes"):
            values = read(batch)
            for spans in threads.rounds(split(len(values), max(1, _BLOCK_VALUES // n_sites))):
                packed = threads.map(pack, [(values[span], reliability[batch][span]) for span in spans])
                for span, (summary, parts) in zip(spans, packed, strict=True):
                    numbers = {name: store(part) for name, part in parts.items()}
                    blocks.append(
                        {"start": batch.start + span.start, "count": span.stop - span.start, **numbers}
                    )
                    summaries.append(summary)
    return {
        "basis": store(pack_integers(basis.patterns)),
        "units": basis.units.tolist(),
        "blocks": blocks,
        "isNormalized": matrix.scale.target > 0,
        **{name: np.concatenate([each[name] for each in summaries]).tolist() for name in summaries[0]},
    }


def pack_floats(values: np.ndarray) -> bytes:
    """Deflate numbers as they are, in single precision."""
    return zlib.compress(values.astype("<f4").tobytes(), 1)


def pack_integers(values: np.ndarray) -> bytes:
    """Deflate 0, -1, 1, -2... as 0, 1, 2, 3..., the low bytes first, and no more bytes than needed."""
    signed = values.astype(np.int32).ravel()
    codes = ((signed << 1) ^ (signed >> 31)).view(np.uint32)
    planes = [
        (codes >> shift).astype(np.uint8) for shift in range(0, int(codes.max(initial=1)).bit_length(), 8)
    ]
    # Noise has no repeats worth looking for, apart from runs.
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)
    return deflater.compress(b"".join(planes)) + deflater.flush()


def _best_basis(read: Callable[[np.ndarray], np.ndarray], n_genes: int, n_sites: int) -> _Basis:
    """The leading patterns of a sample of genes; as many as make the file smallest, which may be none."""
    rng = np.random.default_rng(0)
    most = max(1, _READ_VALUES // n_sites)
    sample = read(np.sort(rng.permutation(n_genes)[: min(4096, most)]))
    trial = read(np.sort(rng.permutation(n_genes)[: 1 + most // 32]))
    ranks = [rank for rank in _RANKS if 2 * rank <= min(sample.shape)]
    variances, axes = pca(_tamed(sample), max(ranks[-1], 1), rng, center=False, n_rounds=1)
    # A pattern that genes use little is stored coarsely; together their errors come to a tenth of a step.
    typical_weight = np.maximum(np.sqrt(variances.clip(min=0)), 1)
    units = 0.35 / np.sqrt(len(variances)) / typical_weight
    whole = np.rint(axes.T / units[:, None]).astype(np.float32)
    candidates = [_Basis(whole[:rank], _WEIGHT_STEP * units[:rank].astype(np.float32)) for rank in ranks]

    def size(basis: _Basis) -> float:
        per_gene = sum(len(pack_integers(part)) for part in basis.split(trial)) / len(trial)
        return len(pack_integers(basis.patterns)) + n_genes * per_gene

    return min(candidates, key=size)


def _tamed(steps: np.ndarray) -> np.ndarray:
    """Without outliers, which would spread over a gene's other sites."""
    return steps.clip(-_OUTLIER, _OUTLIER).astype(np.float32)

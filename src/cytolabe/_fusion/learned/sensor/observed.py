"""Rows of an assay, with a record of which values were never measured."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ...._matrix.counts import SMALL_PANEL, row_totals, stored_values, with_values
from ...._numerics.blocks import Block
from ...._numerics.moments import column_moments
from ...._runtime.cached import cached_property
from ...._runtime.compiler import compiled

NOT_COUNTED = ("values", "embedding")
KINDS = ("rna", "protein", "atac", *NOT_COUNTED)


@dataclass(frozen=True)
class Observed:
    """`values` are 0 wherever `gaps[pattern]` is 1, so a panel that lacks most features stays sparse."""

    values: Block
    pattern: np.ndarray
    gaps: sparse.csr_array

    @classmethod
    def of(cls, block: Block, lacking: np.ndarray, groups: np.ndarray) -> Self:
        """The gaps of a block are its NaN, and the features that `lacking` marks for each row's group."""
        values = stored_values(block)
        is_nan = np.isnan(values)
        is_gap = is_nan
        if lacking.any():
            if isinstance(block, np.ndarray):
                is_gap = is_nan | lacking[groups]
            else:
                is_gap = is_nan | lacking[np.repeat(groups, np.diff(block.indptr)), block.indices]
        cleared = with_values(block, np.where(is_gap, 0, values)) if is_gap.any() else block
        declared = sparse.csr_array(lacking, dtype=np.float32)
        if not is_nan.any():
            return cls(cleared, groups, declared)
        nans = sparse.csr_array(with_values(block, is_nan), dtype=np.float32, copy=True)
        nans.eliminate_zeros()
        return cls(cleared, *_union(np.arange(len(groups)), nans, groups, declared))

    def __getitem__(self, rows: np.ndarray) -> Self:
        used, pattern = np.unique(self.pattern[rows], return_inverse=True)
        return type(self)(self.values[rows], pattern, self.gaps[used])

    def __add__(self, other: "Observed") -> Self:
        """The sums of two sets of cells, over the features that both have."""
        pattern, gaps = _union(self.pattern, self.gaps, other.pattern, other.gaps)
        return self.of(self.values + other.values, gaps.astype(bool).toarray(), pattern)

    @cached_property
    def totals(self) -> np.ndarray:
        """Each row's sum."""
        return row_totals(self.values)

    def lacks(self, per_feature: np.ndarray) -> np.ndarray:
        """Each row's sum of `per_feature` over its gaps."""
        return (self.gaps @ per_feature)[self.pattern]

    def coverage(self, row_weights: np.ndarray) -> np.ndarray:
        """For each feature, the weight of the rows that have it."""
        lost = np.bincount(self.pattern, row_weights, self.gaps.shape[0]) @ self.gaps
        return np.maximum(row_weights.sum() - lost, 0)

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's mean and variance over the rows that have it, and the share of those rows."""
        n_rows = len(self.pattern)
        mean, variance = column_moments(self.values, np.full(n_rows, 1 / n_rows))
        share = self.coverage(np.ones(n_rows)) / n_rows
        if not self.gaps.nnz:
            return mean, variance, share
        own_mean = mean / np.maximum(share, 1 / n_rows)
        own_variance = (variance + mean**2) / np.maximum(share, 1 / n_rows) - own_mean**2
        return own_mean, np.maximum(own_variance, 0), share

    def columns(self, features: np.ndarray) -> Self:
        """Only these features, which are sorted and distinct."""
        if len(features) == self.gaps.shape[1]:
            return self
        return replace(self, values=self.values[:, features], gaps=self.gaps[:, features])


def is_measured(block: Block) -> np.ndarray:
    """Which rows have any value that is not NaN."""
    gaps = np.isnan(stored_values(block))
    if not gaps.any():
        return np.ones(block.shape[0], bool)
    return with_values(block, gaps).sum(axis=1) < block.shape[1]


def has_evidence(block: Block, kind: str | None) -> np.ndarray:
    """Which rows are measured; in an assay that captures molecules, a row of zeros is an empty droplet."""
    if kind in NOT_COUNTED or block.shape[1] <= SMALL_PANEL:
        return is_measured(block)
    values = stored_values(block)
    detected = (values < 0) | (values > 0)
    if isinstance(block, np.ndarray):
        return detected.any(axis=1)
    return (np.diff(block.indptr) if detected.all() else with_values(block, detected).sum(axis=1)) > 0


def fingerprints(block: Block) -> np.ndarray:
    """A number for each row that depends on its values alone, whether it is stored dense or sparse."""
    keys = (np.arange(1, block.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)) ** 3
    bits = (stored_values(block) + np.float32(0)).view(np.uint32)  # -0 becomes 0
    return (
        bits @ keys if isinstance(block, np.ndarray) else _sum_rows(bits, block.indices, block.indptr, keys)
    )


@compiled
def _sum_rows(bits: np.ndarray, indices: np.ndarray, indptr: np.ndarray, keys: np.ndarray) -> np.ndarray:
    # SciPy would first copy the matrix in 64 bits.
    sums = np.zeros(len(indptr) - 1, np.uint64)
    for row in range(len(sums)):
        for entry in range(indptr[row], indptr[row + 1]):
            sums[row] += bits[entry] * keys[indices[entry]]
    return sums


def distinct_patterns(gaps: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """One row of `gaps` for each distinct pattern, and every row's position among those."""
    _, examples, pattern = np.unique(_pattern_keys(gaps), return_index=True, return_inverse=True)
    return examples, pattern


def _pattern_keys(gaps: sparse.csr_array) -> np.ndarray:
    # Sums of the keys of `fingerprints`, which are cubes, coincide for some sets of columns.
    keys = np.random.default_rng(0).integers(2**64, size=gaps.shape[1], dtype=np.uint64)
    return gaps.astype(np.uint64) @ keys


def _union(
    pattern: np.ndarray, gaps: sparse.csr_array, other_pattern: np.ndarray, other_gaps: sparse.csr_array
) -> tuple[np.ndarray, sparse.csr_array]:
    """The patterns and gaps of rows that lack what either description says."""
    pairs = distinct_patterns(gaps)[1][pattern] * other_gaps.shape[0] + other_pattern
    _, examples, joint_pattern = np.unique(pairs, return_index=True, return_inverse=True)
    return joint_pattern, gaps[pattern[examples]].maximum(other_gaps[other_pattern[examples]])

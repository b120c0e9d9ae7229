"""Binomial thinning of counts, several times faster than NumPy draws it with a probability for each row."""

import numpy as np
from scipy import sparse

from ...._runtime.compiler import compiled

_FEW = 8  # molecules, which are drawn one by one
_MANY = 2048  # molecules, from which on the normal law is right to 0.01% for fair coins


def thin(counts: sparse.csr_array, fractions: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
    """Keep each molecule of a row with that row's probability, as shallower sequencing would."""
    seed = rng.integers(2**64, dtype=np.uint64)
    return sparse.csr_array(_thin(counts.data, counts.indices, counts.indptr, fractions, seed), counts.shape)


@compiled
def _thin(
    counts: np.ndarray, indices: np.ndarray, indptr: np.ndarray, fractions: np.ndarray, seed: np.uint64
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept_counts = np.empty(len(counts), np.float32)
    kept_indices = np.empty_like(indices)
    kept_indptr = np.zeros_like(indptr)
    state = np.full(1, seed)
    end = 0
    for row, fraction in enumerate(fractions):
        for entry in range(indptr[row], indptr[row + 1]):
            kept = _binomial(int(counts[entry]), fraction, state)
            kept_counts[end] = kept
            kept_indices[end] = indices[entry]
            end += kept > 0
        kept_indptr[row + 1] = end
    return kept_counts[:end], kept_indices[:end], kept_indptr


@compiled
def _binomial(count: int, probability: float, state: np.ndarray) -> int:
    """How many of `count` uniform numbers lie below `probability`, settled one binary digit at a time."""
    kept = 0
    while count > _FEW and probability > 0:
        in_lower_half = _heads(count, state)
        probability *= 2
        if probability >= 1:
            kept += in_lower_half
            count -= in_lower_half
            probability -= 1
        else:
            count = in_lower_half
    for _ in range(count if probability > 0 else 0):
        kept += _uniform(state) < probability
    return kept


@compiled
def _heads(count: int, state: np.ndarray) -> int:
    """Of `count` fair coins."""
    if count >= _MANY:
        normal = np.sqrt(-2 * np.log(1 - _uniform(state))) * np.cos(2 * np.pi * _uniform(state))
        return int(np.rint((count + normal * np.sqrt(count)) / 2))
    heads = 0
    for left in range(count, 0, -64):
        bits = _random_bits(state) >> np.uint64(max(64 - left, 0))
        while bits:  # compiled to one instruction
            bits &= bits - np.uint64(1)
            heads += 1
    return heads


@compiled
def _uniform(state: np.ndarray) -> float:
    return np.int64(_random_bits(state) >> np.uint64(11)) * 2.0**-53


@compiled
def _random_bits(state: np.ndarray) -> np.uint64:
    """The SplitMix64 generator (Steele, Lea and Flood, 2014)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))

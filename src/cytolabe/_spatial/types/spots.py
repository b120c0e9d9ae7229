"""Spots as sums of cells: a negative binomial mixture of the types' mean counts."""

import numpy as np

from ..._runtime.threads import in_place

_SIZE = 50.0  # of the negative binomial: cells of one type differ too
_N_ROUNDS = 6
_SPOTS_IN_CACHE = 256


def fit_gains(counts: np.ndarray, profiles: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each gene's efficiency in the spots' assay relative to the cells', fitted with the spots' make-up."""
    gains = (counts.sum(axis=0) + 1) / (shares @ profiles * len(counts) + 1)
    amounts = None
    for _ in range(_N_ROUNDS):
        amounts = cells_per_spot(counts, profiles * gains, shares, n_steps=20, start=amounts)
        gains = (counts.sum(axis=0) + 1) / (amounts.sum(axis=0) @ profiles + 1)
    return gains.astype(np.float32)


def cells_per_spot(
    counts: np.ndarray,
    profiles: np.ndarray,
    shares: np.ndarray,
    *,
    n_steps: int = 150,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Spots x types, by multiplicative updates of the likelihood."""
    profiles, size = profiles.astype(np.float32), np.float32(_SIZE)
    amounts = (
        np.outer(counts.sum(axis=1), shares / (shares @ profiles).sum()).astype(np.float32)
        if start is None
        else start
    )

    def iterate(amounts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        for _ in range(n_steps):
            means = amounts @ profiles + np.float32(1e-6)
            amounts *= ((counts / means) @ profiles.T) / (((counts + size) / (means + size)) @ profiles.T)
            amounts += np.float32(1e-9)
        return amounts

    return in_place(iterate, amounts, counts, longest=_SPOTS_IN_CACHE)

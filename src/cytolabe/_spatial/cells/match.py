"""Find the cells that the atlas has no place for.

A type that the atlas lacks still has a most similar site. What gives it away is that such cells have many
more close cells than close sites, which a kernel regression of "is a cell" on both sides' points measures.
"""

from dataclasses import dataclass

import numpy as np

from ..._numerics.moments import squared_norms
from ..._numerics.sampling import sample
from ..._transport.plan import Plan
from .constants import (
    KERNEL_PENALTY,
    KERNEL_WIDTH,
    LANDMARK_WIDTH,
    LEAST_SHARE,
    N_COMPARED,
    N_KERNELS,
    N_LANDMARKS,
    UNSHRINKING,
)


@dataclass(frozen=True)
class Landmarks:
    """A sample of the cells, each with the log of the sites' density over the cells' density around it."""

    points: np.ndarray
    log_ratio: np.ndarray

    @classmethod
    def fit(
        cls,
        cells: np.ndarray,
        sites: np.ndarray,
        density: np.ndarray,
        rng: np.random.Generator,
        *,
        aligned: np.ndarray | None = None,
    ) -> "Landmarks":
        """Compare the two. `aligned` holds the same cells on a scale that no excess of a type has shifted."""
        rows = rng.permutation(sample(len(cells), rng, N_COMPARED))
        open_sites = np.flatnonzero(density > 0)
        chosen = open_sites[sample(len(open_sites), rng, N_COMPARED)]
        share = _share_of_cells((cells if aligned is None else aligned)[rows], sites[chosen], density[chosen])
        log_ratio = UNSHRINKING * np.log((1 - share) / share)[:N_LANDMARKS]
        return cls(cells[rows[:N_LANDMARKS]], log_ratio - np.median(log_ratio))

    def supply(self, cells: np.ndarray) -> np.ndarray:
        """From 0, for a cell among many like it that have no sites, to 1 where there are sites enough."""
        width = LANDMARK_WIDTH * _typical_cost(self.points) or 1.0
        nearby = Plan(cells, self.points * np.float32(2 / width), -squared_norms(self.points) / width)
        return np.exp(np.minimum(nearby.apply(self.log_ratio.astype(np.float32)), 0))


def _share_of_cells(cells: np.ndarray, sites: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Around each cell, the share of the points that are cells, when both sides weigh the same."""
    points = np.vstack([cells, sites])
    kernels = points[:N_KERNELS][: len(cells)]
    norms = squared_norms(points).astype(np.float32)
    costs = norms[:, None] + norms[: len(kernels)] - 2 * points @ kernels.T
    features = np.exp(costs / np.float32(-KERNEL_WIDTH * _typical_cost(points) or -1))
    penalty = KERNEL_PENALTY * (features[: len(kernels)] + 1e-3 * np.eye(len(kernels)))
    weights = np.concatenate([np.full(len(cells), 1 / len(cells)), density / density.sum()]).astype(
        np.float32
    )
    features -= weights @ features / 2
    weighted = features.T * (weights * min(len(cells), len(sites)))
    targets = np.repeat(np.float32([0.5, -0.5]), [len(cells), len(sites)])
    coefficients = np.linalg.solve(weighted @ features + penalty, weighted @ targets)
    return np.clip(0.5 + features[: len(cells)] @ coefficients, LEAST_SHARE, 1 - LEAST_SHARE)


def _typical_cost(points: np.ndarray) -> float:
    return 2 * float(points.var(axis=0).sum())

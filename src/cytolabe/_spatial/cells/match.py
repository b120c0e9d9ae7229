"""Find the cells that the atlas has no place for.

A type that the atlas lacks still has a most similar site. What gives it away is that such cells have many
more close cells than close sites. Counting both nearby finds a distinct type; a broad regression of "is a
cell" on both sides' points finds a subtype that differs a little in many markers. The two are added.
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
    USUAL_EXCESS,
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
        compared = (cells if aligned is None else aligned)[rows], sites[chosen], density[chosen]
        log_ratio = _counted_ratio(*compared) + _regressed_ratio(*compared)
        return cls(cells[rows[:N_LANDMARKS]], log_ratio)

    def supply(self, cells: np.ndarray) -> np.ndarray:
        """From 0, for a cell among many like it that have no sites, to 1 where there are sites enough."""
        nearby = _nearby(cells, self.points, LANDMARK_WIDTH * _typical_cost(self.points))
        return np.exp(np.minimum(nearby.apply(self.log_ratio.astype(np.float32)), 0))


def _counted_ratio(cells: np.ndarray, sites: np.ndarray, density: np.ndarray) -> np.ndarray:
    """From the sites and the other landmarks that are near each landmark's neighbours."""
    landmarks = cells[:N_LANDMARKS]
    width = LANDMARK_WIDTH * _typical_cost(landmarks)
    others = _nearby(landmarks, landmarks, width).rows()
    # A landmark's own term is known, so its share of the row gives the row's sum.
    log_cells = squared_norms(landmarks) / width - np.log(others.diagonal())
    np.fill_diagonal(others, 0)
    others += 1e-20  # a landmark that is far from all others takes their mean
    shares = others.sum(axis=1)
    log_ratio = _nearby(landmarks, sites, width, np.log(density)).logsumexp() - log_cells - np.log(shares)
    log_ratio = others @ log_ratio.astype(np.float32) / shares
    return log_ratio - np.median(log_ratio)


def _regressed_ratio(cells: np.ndarray, sites: np.ndarray, density: np.ndarray) -> np.ndarray:
    """From kernel ridge regression, in which both sides weigh the same."""
    points = np.vstack([cells, sites])
    kernels = cells[:N_KERNELS]
    norms = squared_norms(points).astype(np.float32)
    costs = norms[:, None] + norms[: len(kernels)] - 2 * points @ kernels.T
    features = np.exp(costs / np.float32(-KERNEL_WIDTH * _typical_cost(points)))
    penalty = KERNEL_PENALTY * (features[: len(kernels)] + 1e-3 * np.eye(len(kernels)))
    weights = np.concatenate([np.full(len(cells), 1 / len(cells)), density / density.sum()], dtype=np.float32)
    features -= weights @ features / 2
    weighted = features.T * (weights * min(len(cells), len(sites)))
    targets = np.repeat(np.array([0.5, -0.5], np.float32), [len(cells), len(sites)])
    coefficients = np.linalg.solve(weighted @ features + penalty, weighted @ targets)
    share = np.clip(0.5 + features[: len(cells)][:N_LANDMARKS] @ coefficients, LEAST_SHARE, 1 - LEAST_SHARE)
    log_ratio = UNSHRINKING * np.log((1 - share) / share)
    log_ratio -= np.median(log_ratio)
    return log_ratio * USUAL_EXCESS / max(np.quantile(-log_ratio, 0.75), USUAL_EXCESS)


def _nearby(points: np.ndarray, others: np.ndarray, width: float, log_weight: np.ndarray | float = 0) -> Plan:
    return Plan(points, others * np.float32(2 / width), log_weight - squared_norms(others) / width)


def _typical_cost(points: np.ndarray) -> float:
    return 2 * float(points.var(axis=0).sum()) or 1.0

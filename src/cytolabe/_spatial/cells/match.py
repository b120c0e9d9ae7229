"""Find the cells that the atlas has no place for.

A type that the atlas lacks still has a most similar site, and standardising each side by itself even hides
the gap. What gives it away is that such cells have many more close cells than close sites.
"""

from dataclasses import dataclass

import numpy as np

from ..._numerics.moments import squared_norms
from ..._numerics.sampling import sample
from ..._transport.cost import Cost
from ..._transport.plan import Plan
from .constants import FEWEST_LANDMARKS, LANDMARK_WIDTH, N_LANDMARKS, N_ROUNDS


@dataclass(frozen=True)
class Landmarks:
    """A sample of the cells, each with the log of the sites' density over the cells' density around it."""

    points: np.ndarray
    log_ratio: np.ndarray

    @classmethod
    def fit(
        cls, cells: np.ndarray, sites: np.ndarray, density: np.ndarray, cost: Cost, rng: np.random.Generator
    ) -> "Landmarks":
        """Compare the two, each time standardising the cells again by those that the atlas does hold."""
        points = cells[sample(len(cells), rng, N_LANDMARKS)]
        chosen = rng.permutation(np.flatnonzero(density > 0))[: 2 * N_LANDMARKS]
        sites, log_density = sites[chosen], np.log(density[chosen])
        moved, log_ratio, log_weight = points, np.zeros(len(points)), np.zeros(len(points))
        if len(points) < FEWEST_LANDMARKS:
            return cls(points, log_ratio)
        width = _width(points)
        among = _soft_neighbors(points, points, width).rows()
        np.fill_diagonal(among, 0)
        among += 1e-20
        among /= among.sum(axis=1, keepdims=True)
        for step in range(N_ROUNDS):
            if step:
                log_weight = log_weight / 2 + 2 * np.minimum(log_ratio, 0)
                weight = (np.exp(log_weight) / np.exp(log_weight).sum()).astype(np.float32)
                centred = points - weight @ points
                moved = cost.reshape(
                    centred * (points.std(axis=0) / np.sqrt(weight @ centred**2 + np.float32(1e-12)))
                    + points.mean(axis=0)
                )
            to_sites, to_cells = (
                _soft_neighbors(moved, sites, width, log_density),
                _soft_neighbors(moved, moved, width),
            )
            log_ratio = among @ (to_sites.logsumexp() - _without_self(to_cells))
            log_ratio -= np.median(log_ratio)
        return cls(points, log_ratio)

    def supply(self, cells: np.ndarray) -> np.ndarray:
        """From 0, for a cell among many like it that have no sites, to 1 where there are sites enough."""
        log_ratio = _soft_neighbors(cells, self.points, _width(self.points)).apply(
            self.log_ratio.astype(np.float32)
        )
        return np.exp(np.minimum(log_ratio, 0))


def _width(points: np.ndarray) -> float:
    return 2 * LANDMARK_WIDTH * float(points.var(axis=0).sum()) or 1.0


def _soft_neighbors(
    points: np.ndarray, others: np.ndarray, width: float, log_weight: np.ndarray | float = 0
) -> Plan:
    return Plan(points, others * np.float32(2 / width), log_weight - squared_norms(others) / width)


def _without_self(plan: Plan) -> np.ndarray:
    """The log normalisers of a plan of points onto themselves, leaving out each point's own term."""
    rows = plan.rows()
    np.fill_diagonal(rows, 0)
    return plan.logsumexp() + np.log(rows.sum(axis=1) + 1e-26)

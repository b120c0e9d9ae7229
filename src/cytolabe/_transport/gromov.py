"""Fused Gromov-Wasserstein transport on factors: points that are close on one side stay close on the other.

With closeness written as `U @ U.T` among the cells and `V @ V.T` among the sites, Gromov-Wasserstein
transport maximises `|V.T @ P.T @ U|^2`. Its gradient in the plan `P` is a product of factors, so each step
is ordinary transport from the points `U` to the points `V @ link`, where `link = V.T @ P.T @ U`.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.moments import squared_norms
from .backends.kernel import Kernel
from .solver import Solver

_STEP_TOLERANCE = 0.03  # of each step's marginal, which the next step replaces anyway
_SETTLED = 0.01  # the relative change of the link at which the steps stop


@dataclass(frozen=True)
class Side:
    """The cells or the sites: the factors of their closeness, and their marker points."""

    factors: np.ndarray
    markers: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Side":
        return Side(self.factors[rows], self.markers[rows])

    def points(self, share: float) -> np.ndarray:
        """Points whose squared distances mix structure, by `share`, with the markers."""
        return np.hstack([self.factors * share**0.5, self.markers * (1 - share) ** 0.5], dtype=np.float32)

    def linked(self, link: np.ndarray, shares: np.ndarray) -> "Side":
        """Sites as points among the cells' factors; a fixed size keeps the plan from fading to uniform."""
        points = self.factors @ link
        points -= shares @ points
        size = np.sqrt(shares @ squared_norms(points)) or 1
        return replace(self, factors=(points / size).astype(np.float32))


@dataclass(frozen=True)
class Coupling:
    """Where an ascent ended.

    Attributes
    ----------
    link
        Turns the sites' factors into points among the cells' factors.
    fit
        From 0 to 1: the root of the correlation between closeness in expression and closeness in space.
    objective
        `fit`, mixed with the mean product of the cells' and their sites' marker points.
    places
        The mean site factors of each cell.
    """

    link: np.ndarray
    fit: float
    objective: float
    places: np.ndarray

    def similarity(self, other: "Coupling") -> float:
        """From 0 to 1: whether both put the same cells near each other, as mirror images do."""
        first = self.places - self.places.mean(axis=0)
        second = other.places - other.places.mean(axis=0)
        return float(np.linalg.norm(first.T @ second) ** 2 / (_size(first) * _size(second) or 1))


@dataclass(frozen=True)
class GromovProblem:
    """Transport onto sites that receive `site_shares` of the cells; structure is `share` of the cost."""

    cells: Side
    sites: Side
    site_shares: np.ndarray
    share: float
    temperature: float
    most_steps: int

    def ascend(self, kernel: Kernel, link: np.ndarray) -> Coupling:
        """Alternate between the plan and the link until they settle."""
        cells = self.cells
        sites = self.sites
        cell_points = cells.points(self.share)
        cell_values = np.hstack([cells.factors, cells.markers])
        site_factors = sites.factors - self.site_shares @ sites.factors
        for _ in range(self.most_steps):
            site_points = sites.linked(link, self.site_shares).points(self.share)
            solver = Solver(kernel, cell_points, site_points, self.site_shares)
            solution = solver.solve(self.temperature, tolerance=_STEP_TOLERANCE)
            means = solution.plan.on(kernel).apply_transposed(cell_values).means
            sums = means * solution.site_shares[:, None]
            factor_sums, marker_sums = np.hsplit(sums, [cells.factors.shape[1]])
            before = link
            link = site_factors.T @ factor_sums
            if np.linalg.norm(link - before) <= _SETTLED * np.linalg.norm(link):
                break
        cell_size = _size(cells.factors) / len(cell_points)
        site_size = _size(site_factors * np.sqrt(self.site_shares)[:, None])
        fit = float(np.linalg.norm(link) / np.sqrt(cell_size * site_size or 1))
        objective = self.share * fit + (1 - self.share) * float(np.vdot(marker_sums, sites.markers))
        return Coupling(link, fit, objective, solution.plan.apply(sites.factors))


def _size(factors: np.ndarray) -> float:
    """The norm of `factors @ factors.T`."""
    return float(np.linalg.norm(factors.T @ factors))

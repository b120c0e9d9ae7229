"""Give each cell one site, within the sites' capacities."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._numerics.moments import squared_norms
from .._runtime.compiler import compiled
from .solver import solve

_LARGEST_EXACT = 2000**2
_N_CANDIDATES = 16
_COLDNESS = 0.005  # of the cost between unrelated points


def whole_shares(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers that sum to `total`, in proportion to `shares`: the method of largest remainders."""
    exact = shares / shares.sum() * total
    counts = exact.astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def assign(cells: np.ndarray, sites: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """Each cell's site at a low total squared distance, or -1 once every place is taken.

    A small problem is solved exactly. A large one rounds a cold plan, surest entries first, and starts
    again with the cells and places that are left, until those are few.
    """
    site_of, capacity = np.full(len(cells), -1), np.minimum(capacity, len(cells))
    temperature = _COLDNESS * float(cells.var(axis=0).sum() + sites.var(axis=0).sum()) or 1.0
    while len(waiting := np.flatnonzero(site_of < 0)) and len(free := np.flatnonzero(capacity)):
        if len(waiting) * capacity.sum() <= _LARGEST_EXACT:
            costs = (
                squared_norms(cells[waiting])[:, None]
                + squared_norms(sites[free])
                - 2 * cells[waiting] @ sites[free].T
            )
            places = np.repeat(np.arange(len(free)), capacity[free])
            rows, columns = linear_sum_assignment(costs[:, places])
            site_of[waiting[rows]] = free[places[columns]]
            break
        # Whichever side has some to spare is not held to its marginal.
        ratio = len(waiting) / capacity.sum()
        relaxation: dict[str, Any] = {
            "relax": max(0.0, 1 - ratio),
            "relax_cells": float(np.clip(1 - 1 / ratio, 0, 0.9)),
        }
        density = capacity[free].astype(float)
        plan = solve(
            cells[waiting], sites[free], temperature, density=density, tolerance=1e-2, **relaxation
        ).plan
        top = plan.top_k(_N_CANDIDATES).tocoo()
        order = np.argsort(-top.data * plan.masses[top.row], kind="stable")
        _fill(waiting[top.row[order]], free[top.col[order]], site_of, capacity)
    return site_of


@compiled
def _fill(cells: np.ndarray, sites: np.ndarray, site_of: np.ndarray, capacity: np.ndarray) -> None:
    for k in range(len(cells)):
        if site_of[cells[k]] < 0 and capacity[sites[k]] > 0:
            site_of[cells[k]] = sites[k]
            capacity[sites[k]] -= 1

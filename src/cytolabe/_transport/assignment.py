"""Give each cell one site, within the sites' capacities."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from .._numerics.moments import squared_norms
from .._runtime.compiler import compiled
from .._runtime.progress import progress
from .._runtime.threads import all_cores, split
from .backends.sampled import Effort, Sampled, is_large
from .backends.sampled_kernel import SampledKernel
from .backends.tiles import cluster_rows
from .solver import Solver, solve

_LARGEST_EXACT = 2000**2  # pairs of a cell and a place; the exact method takes cubic time
_N_CANDIDATES = 16  # sites that a cell can be given in one round
# Of the cost between unrelated points. A sampled plan goes through them for as long as sampling holds.
_COLDNESS = (0.05, 0.016, 0.005)
_ROUGH_ERROR = 0.05  # rounding moves the marginal by more than this anyway
_PASSES_PER_LEVEL = 8
_POORLY_PLACED_ONE_IN = 8  # about the share of cells that the first round leaves without a close site
_TRADING_CELLS = 1024  # a group that the exact method solves in a twentieth of a second


def whole_shares(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers that sum to `total`, in proportion to `shares`: the method of largest remainders."""
    exact = shares / shares.sum() * total
    counts = exact.astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def assign(cells: np.ndarray, sites: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """Each cell's site at a low total squared distance, or -1 once every place is taken.

    A small problem is solved exactly. A large one rounds a cold plan, surest entries first, and starts
    again with the cells and places that are left, until those are few. Where the plans were sampled,
    the cells that are placed worst then trade places, and so do similar cells.
    """
    site_of = np.full(len(cells), -1)
    capacity = np.minimum(capacity, len(cells))
    typical_cost = float(cells.var(axis=0).sum() + sites.var(axis=0).sum()) or 1.0
    temperatures = [coldness * typical_cost for coldness in _COLDNESS]
    while len(waiting := np.flatnonzero(site_of < 0)) and len(free := np.flatnonzero(capacity)):
        if len(waiting) * capacity.sum() <= _LARGEST_EXACT:
            rows, columns = _best_places(cells[waiting], sites[free], capacity[free])
        else:
            rows, columns = _candidates(cells[waiting], sites[free], capacity[free], temperatures)
        _fill(waiting[rows], free[columns], site_of, capacity)
    if is_large(len(cells), len(sites)):
        placed = np.flatnonzero(site_of >= 0)
        by_cost = np.argsort(-squared_norms(cells[placed] - sites[site_of[placed]]))
        _trade_places(cells, sites, site_of, placed[by_cost[: len(placed) // _POORLY_PLACED_ONE_IN]])
        by_cluster = np.argsort(cluster_rows(cells[placed] + sites[site_of[placed]]), kind="stable")
        _trade_places(cells, sites, site_of, placed[by_cluster])
    return site_of


def _trade_places(cells: np.ndarray, sites: np.ndarray, site_of: np.ndarray, order: np.ndarray) -> None:
    """Let each run of the cells in `order` share out its places anew, at the lowest cost."""

    def trade(some: slice) -> None:
        group = order[some]
        places = site_of[group]
        site_of[group] = places[_best_places(cells[group], sites[places], np.ones(len(group), int))[1]]

    with all_cores() as threads:
        for groups in progress(threads.rounds(split(len(order), _TRADING_CELLS)), "Trading places"):
            threads.map(trade, groups)


def _best_places(cells: np.ndarray, sites: np.ndarray, capacity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    costs = squared_norms(cells)[:, None] + squared_norms(sites) - 2 * cells @ sites.T
    places = np.repeat(np.arange(len(sites)), capacity)
    rows, columns = linear_sum_assignment(costs[:, places])
    return rows, places[columns]


def _candidates(
    cells: np.ndarray, sites: np.ndarray, capacity: np.ndarray, temperatures: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell with its likeliest sites under a cold plan, as pairs, the surest first."""
    # Whichever side has some to spare is not held to its marginal.
    ratio = len(cells) / capacity.sum()
    relax = max(0.0, 1 - ratio)
    relax_cells = float(np.clip(1 - 1 / ratio, 0, 0.9))
    density = capacity / capacity.sum()
    if is_large(len(cells), len(sites)):
        backend = Sampled()
        kernel = SampledKernel(backend, cells, sites, Effort.rough().fixed())
        solver = Solver(kernel, cells, sites, density, relax_cells)
        for temperature in temperatures:
            plan = solver.solve(
                temperature, relax=relax, tolerance=_ROUGH_ERROR, max_passes=_PASSES_PER_LEVEL
            ).plan
            if kernel.error > _ROUGH_ERROR:
                break
        top = backend.top_k_drawn(plan, _N_CANDIDATES)
    else:
        plan = solve(
            cells,
            sites,
            temperatures[-1],
            density=density,
            relax=relax,
            relax_cells=relax_cells,
            tolerance=1e-2,
        ).plan
        top = plan.top_k(_N_CANDIDATES)
    entries = sparse.coo_array(top)
    order = np.argsort(-entries.data * plan.masses[entries.row], kind="stable")
    return entries.row[order], entries.col[order]


@compiled
def _fill(cells: np.ndarray, sites: np.ndarray, site_of: np.ndarray, capacity: np.ndarray) -> None:
    for k in range(len(cells)):
        if site_of[cells[k]] < 0 and capacity[sites[k]] > 0:
            site_of[cells[k]] = sites[k]
            capacity[sites[k]] -= 1

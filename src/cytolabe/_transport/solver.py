"""Entropic optimal transport between two point clouds under squared distance."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Protocol

import numpy as np

from .._numerics.moments import squared_norms
from .._runtime.messages import logger
from .._runtime.progress import progress
from .._runtime.threads import all_cores
from .backends.blocks import working_dtype
from .backends.dask import ClusterKernel
from .backends.kernel import Kernel
from .backends.sampled import Effort, Sampled, is_large
from .backends.sampled_kernel import SampledKernel, TooSharpError
from .descent import Point, minimise
from .plan import Plan

TOLERANCE = 1e-4
MAX_PASSES = 2000

_SAMPLED_TOLERANCE = 2e-2  # about the error of a sampled pass, below which further passes fit only that
_MOST_SAMPLED_PASSES = 60  # a warm plan takes about 6
_GROUP_SLACK = 2.0  # times the tolerance, by which a group of sites may miss its own share
_COOLING = 4.0  # from one level of annealing to the next
_WARM_UP_TOLERANCE = 2e-2  # at the last level before the final one
_EASY_LOGIT_GAP = 50.0  # up to here, a direct solve was measured to beat annealing


class BlockPass(Protocol):
    """All that the solver needs of the hardware."""

    def load(self, cell_factors: np.ndarray, site_factors: np.ndarray) -> None:
        """Start on new factors."""

    def sweep(self, potential: np.ndarray, cell_mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of the cells' mass that each site receives, and each row's log normaliser."""


@dataclass(frozen=True)
class Solution:
    """A plan, and how far its site marginal is from the one asked for."""

    plan: Plan
    site_shares: np.ndarray
    marginal_error: float
    converged: bool
    passes: int


class Solver:
    """Solves one problem at a series of temperatures, each from the dual of the one before.

    The potential is `log(density) + dual - |site|^2 / T`. A relaxed marginal is a penalty of
    `T (1 - relax) / relax` times the KL divergence of the sites' shares from `density`, which must be
    positive and sum to 1. `relax_cells` does the same for the cells' masses, which are otherwise all 1.
    Between solves, a more precise `kernel` can take over. While there are `site_groups`, each group
    must come near its share too, however small it is.
    """

    def __init__(
        self,
        kernel: BlockPass,
        cells: np.ndarray,
        sites: np.ndarray,
        density: np.ndarray,
        relax_cells: float = 0.0,
    ) -> None:
        self.kernel = kernel
        self.site_groups: np.ndarray | None = None
        self._cells = cells
        self._sites = sites
        self._density = density
        self._relax_cells = relax_cells
        self._cell_mass = np.ones(len(cells))
        self._squared_norms = squared_norms(sites)
        self._temperature: float | None = None
        self._factors_temperature: float | None = None
        self._dual_in_cost_units = np.zeros(len(sites))

    def free_potential(self, temperature: float) -> np.ndarray:
        """The potential under which the sites' shares are left free."""
        return np.log(self._density) - self._squared_norms / temperature

    def solve(
        self,
        temperature: float,
        *,
        relax: float = 0.0,
        tolerance: float = TOLERANCE,
        max_passes: int = MAX_PASSES,
    ) -> Solution:
        """Anneal down to `temperature` and solve there; the kernel is left loaded with the result."""
        passes = 0
        with progress(None, "Solving", total=max_passes) as bar:
            descend = partial(self._descend, on_pass=bar.update)
            for level in self._warm_up_levels(temperature) if relax < 1 else []:
                if budget := max_passes // 2 - passes:
                    # What one level leaves unsettled grows fourfold at each of the next.
                    rough = _WARM_UP_TOLERANCE * (_COOLING * temperature / level) ** 2
                    same_penalty = relax * level / (relax * level + (1 - relax) * temperature)
                    passes += descend(level, same_penalty, max(tolerance, rough), budget)[2]
            plan, point, used = descend(temperature, relax, tolerance, max_passes - passes)
        return Solution(plan, point.received, point.error, point.error <= tolerance, passes + used)

    def _warm_up_levels(self, temperature: float) -> list[float]:
        easy = self._temperature / _COOLING if self._temperature else self._easy_temperature()
        levels = [temperature]
        while levels[0] < easy:
            levels.insert(0, levels[0] * _COOLING)
        return levels[:-1]

    def _easy_temperature(self) -> float:
        """The coldest temperature at which every site is within reach of three quarters of the cells."""
        sample = self._cells[:: -(-len(self._cells) // 32)]
        costs = self._squared_norms.astype(sample.dtype) - 2 * sample @ self._sites.T
        costs -= costs.min(axis=1, keepdims=True)
        return float(np.sort(costs, axis=0)[len(costs) * 3 // 4].max()) / _EASY_LOGIT_GAP

    def _descend(
        self,
        temperature: float,
        relax: float,
        tolerance: float,
        max_passes: int,
        *,
        on_pass: Callable[[], object],
    ) -> tuple[Plan, Point, int]:
        free = self.free_potential(temperature)
        density = self._density
        if temperature != self._factors_temperature:  # a million sites' factors take most of a gigabyte
            self._factors_temperature = temperature
            self._site_factors = self._sites * self._sites.dtype.type(2 / temperature)
        site_factors = self._site_factors
        self.kernel.load(self._cells, site_factors)

        def evaluate(dual: np.ndarray) -> Point:
            received, log_normaliser = self._sweep(free + dual, temperature)
            on_pass()
            if relax == 0:
                return Point(dual, log_normaliser - density @ dual, received, density)
            if relax == 1:
                return Point(dual, log_normaliser, received, received)
            softness = relax / (1 - relax)
            log_wanted = np.log(density) - softness * dual
            log_total = np.logaddexp.reduce(log_wanted)
            return Point(
                dual, log_normaliser + log_total / softness, received, np.exp(log_wanted - log_total)
            )

        start = self._dual_in_cost_units / temperature if relax < 1 else np.zeros(len(density))
        point, passes = minimise(
            evaluate,
            start,
            damping=1 - relax,
            is_close=partial(self._is_close, tolerance),
            max_passes=max_passes,
        )
        self._temperature = temperature
        self._dual_in_cost_units = point.dual * temperature
        cell_mass = self._cell_mass if self._relax_cells else None
        return Plan(self._cells, site_factors, free + point.dual, cell_mass), point, passes

    def _is_close(self, tolerance: float, point: Point) -> bool:
        if point.error > tolerance or self.site_groups is None:
            return point.error <= tolerance
        excess = np.abs(np.bincount(self.site_groups, point.gradient))
        return bool((excess <= _GROUP_SLACK * tolerance * np.bincount(self.site_groups, self._density)).all())

    def _sweep(self, potential: np.ndarray, temperature: float) -> tuple[np.ndarray, float]:
        """The sites' shares, and the cells' part of the objective."""
        received, log_normalisers = self.kernel.sweep(potential, self._cell_mass)
        if not self._relax_cells:
            return received, log_normalisers.mean()
        # The masses follow from the normalisers, so the shares take a second pass.
        log_mass = self._relax_cells * (log_normalisers - squared_norms(self._cells) / temperature)
        log_mean = np.logaddexp.reduce(log_mass) - np.log(len(log_mass))
        self._cell_mass = np.exp(log_mass - log_mean)
        return self.kernel.sweep(potential, self._cell_mass)[0], log_mean / self._relax_cells


def check_device(device: str) -> None:
    """Raise at once what a solve on `device` would raise later: that CuPy is missing."""
    if device == "cuda":
        import_module(".backends.cuda", __package__)


def solve(
    cells: np.ndarray,
    sites: np.ndarray,
    temperature: float,
    *,
    density: np.ndarray | None = None,
    relax: float = 0.0,
    relax_cells: float = 0.0,
    tolerance: float | None = None,
    max_passes: int = MAX_PASSES,
    device: str = "cpu",
    kernel: ClusterKernel | None = None,
) -> Solution:
    """Minimise `sum(P * |cell - site|^2) + temperature * sum(P log P)` over plans whose rows sum to 1.

    Each site receives cells in proportion to `density` (equally by default), strictly at `relax=0`; at
    `relax=1` the density is only a prior. A site of zero density receives exactly nothing. A `kernel` takes
    the place of the CPU's.

    Without a `tolerance`, a large problem is solved on sampled pairs. With one, the marginal meets it over
    all the pairs, and the plan's operations are exact too.
    """
    density = np.ones(len(sites)) if density is None else density
    is_open = density > 0
    open_sites = sites if is_open.all() else sites[is_open]
    if device == "cuda" and working_dtype(cells, sites * (2 / temperature)) != np.float32:
        logger.warning("A plan this cold needs float64, so it is solved on the CPU.")
        device = "cpu"
    sampled = Sampled(kernel, kernel.map_tiles) if kernel else Sampled()
    with all_cores() as threads:
        local = Kernel(threads)
        solver = Solver(kernel or local, cells, open_sites, density[is_open] / density.sum(), relax_cells)
        stages = _Stages(solver, temperature, relax, max_passes)
        if device == "cuda":
            solution = _solve_on_gpu(stages, tolerance or TOLERANCE)
        elif _is_worth_sampling(len(cells), len(open_sites)):
            solution = _solve_large(
                stages, SampledKernel(sampled, cells, open_sites, Effort.rough()), tolerance
            )
        else:
            solution = stages.run(tolerance or TOLERANCE)
    sampled.exact = kernel or local.as_backend()
    plan = solution.plan.on(sampled if tolerance is None else sampled.exact)
    if is_open.all():
        return replace(solution, plan=plan)
    potential = np.full(len(sites), -np.inf)
    potential[is_open] = plan.potential
    shares = np.zeros(len(sites))
    shares[is_open] = solution.site_shares
    plan = replace(plan, site_factors=sites * sites.dtype.type(2 / temperature), potential=potential)
    return replace(solution, plan=plan, site_shares=shares)


@dataclass
class _Stages:
    """Solves of one problem, each more precise than the one before, that share a budget of passes."""

    solver: Solver
    temperature: float
    relax: float
    max_passes: int
    passes: int = 0

    def run(self, tolerance: float, most_passes: int = sys.maxsize) -> Solution:
        allowed = min(most_passes, self.max_passes - self.passes)
        solution = self.solver.solve(
            self.temperature, relax=self.relax, tolerance=tolerance, max_passes=allowed
        )
        self.passes += solution.passes
        return replace(solution, passes=self.passes)

    def come_near(self, tolerance: float, most_passes: int = sys.maxsize) -> None:
        """Spend at most half of the passes that are left; a free marginal needs none."""
        if self.relax < 1 and (allowed := min(most_passes, (self.max_passes - self.passes) // 2)):
            self.run(tolerance, allowed)


def _is_worth_sampling(n_cells: int, n_sites: int) -> bool:
    """A smaller kernel fits the default memory, and then an exact pass costs less than a sampled one."""
    return is_large(n_cells, n_sites) and n_cells * n_sites > (10 * Effort.full().partners) ** 2


def _solve_large(stages: _Stages, kernel: SampledKernel, tolerance: float | None) -> Solution:
    """Come near on few pairs, and finish on more: on all, if there is a `tolerance` or sampling fails."""
    exact_kernel = stages.solver.kernel
    stages.solver.kernel = kernel
    with suppress(TooSharpError):
        # A rare type hardly shows in the total error, and is the slowest to settle.
        stages.solver.site_groups = kernel.clusters["sites"]
        stages.come_near(_SAMPLED_TOLERANCE, _MOST_SAMPLED_PASSES)
        stages.solver.site_groups = None
        if tolerance is None:
            kernel.effort = Effort.full()
            solution = stages.run(_SAMPLED_TOLERANCE, _MOST_SAMPLED_PASSES)
            if solution.converged or stages.passes >= stages.max_passes:
                error = np.hypot(solution.marginal_error, kernel.error) if stages.relax < 1 else 0
                return replace(solution, marginal_error=float(error))
    stages.solver.site_groups = None
    stages.solver.kernel = exact_kernel
    return stages.run(tolerance or TOLERANCE)


def _solve_on_gpu(stages: _Stages, tolerance: float) -> Solution:
    """Come near in half precision, at a third of the cost a pass, and finish in full precision."""
    from .backends.cuda import CudaKernel

    kernel = stages.solver.kernel = CudaKernel()
    kernel.is_rough = True
    stages.come_near(max(tolerance, TOLERANCE) / 2)
    kernel.is_rough = False
    return stages.run(tolerance)

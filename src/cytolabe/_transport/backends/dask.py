"""The solver's pass over cells whose points stay on Dask's workers."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..._runtime.tasks import compute, persist, reduce, shared, task
from ..._runtime.threads import all_cores
from ..plan import Plan
from .kernel import Kernel

Result = TypeVar("Result")


class ClusterKernel:
    """A `BlockPass` that sends the workers a potential, and gets column sums back.

    `blocks` are the tasks that make the cells' points, each with its rows. Only if the cells' masses can
    change do these travel too, and each row's log normaliser; otherwise `sweep` returns just their mean.
    """

    def __init__(self, blocks: Sequence[tuple[slice, Any]], *, has_masses: bool) -> None:
        self._rows, tasks = zip(*blocks, strict=True)
        self._points, self._has_masses = persist(tasks, "Reading markers"), has_masses

    def gather(self) -> np.ndarray:
        """All the points, which the result has to hold."""
        return np.concatenate(compute(self._points))

    def load(self, cell_factors: np.ndarray, site_factors: np.ndarray) -> None:
        """Start on new site factors; the workers have the cells' already."""
        (self._sites,) = persist([shared(site_factors)])

    def sweep(self, potential: np.ndarray, cell_mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of the cells' mass that each site receives, and the log normalisers."""
        at, blocks = shared(potential), zip(self._rows, self._points, strict=True)
        if self._has_masses:
            sums, logs = zip(
                *compute([task(_sweep, points, self._sites, at, cell_mass[rows]) for rows, points in blocks]),
                strict=True,
            )
            return np.sum(sums, axis=0) / len(cell_mass), np.concatenate(logs)
        tasks = [task(_summed_sweep, points, self._sites, at) for points in self._points]
        means = compute([reduce(operator.add, tasks)])[0] / len(cell_mass)
        return means[:-1], means[-1:]

    def map(self, function: Callable[[Plan], Result], plan: Plan, description: str) -> list[Result]:
        """Apply `function` to each block of the rows of a plan of these cells, ignoring their masses."""
        call, no_cells = shared(function), shared(Plan(np.empty(0), plan.site_factors, plan.potential))
        return compute([task(_on_rows, call, no_cells, points) for points in self._points], description)


def _sweep(
    cells: np.ndarray, sites: np.ndarray, potential: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    with all_cores() as threads:
        kernel = Kernel(threads, keep=False)
        kernel.load(cells, sites)
        shares, log_normalisers = kernel.sweep(potential, mass)
    return shares * len(cells), log_normalisers


def _summed_sweep(cells: np.ndarray, sites: np.ndarray, potential: np.ndarray) -> np.ndarray:
    sums, log_normalisers = _sweep(cells, sites, potential, np.ones(len(cells)))
    return np.append(sums, log_normalisers.sum())


def _on_rows(function: Callable[[Plan], Result], plan: Plan, cells: np.ndarray) -> Result:
    return function(replace(plan, cell_factors=cells))

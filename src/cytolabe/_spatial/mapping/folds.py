"""Plans that each leave out a fold of the markers, and how well they predict it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..._numerics.moments import pearson
from ..._transport.backends.kernel import Kernel
from ..._transport.cost import Cost
from ..._transport.plan import Plan
from ..._transport.solver import Solver
from .constants import JUDGED_CELLS, N_FOLDS, SEARCH_TOLERANCE

_ROWS_FOR_ENTROPY = 50  # of each fold's plan


@dataclass(frozen=True)
class Problem:
    """Markers on the atlas's scale: the `cells` as they are mapped, as they were `measured`, and the `sites`.

    Each cell's point is multiplied by its `confidence`, which warms the rows of uncertain cells.
    """

    cost: Cost
    cells: np.ndarray
    measured: np.ndarray
    confidence: np.ndarray
    sites: np.ndarray
    density: np.ndarray
    weights: np.ndarray

    def part(self, cells: np.ndarray | slice, sites: np.ndarray | slice) -> "Problem":
        """Some of the cells onto some of the sites."""
        of_cells = {name: getattr(self, name)[cells] for name in ("cells", "measured", "confidence")}
        return replace(self, **of_cells, sites=self.sites[sites], density=self.density[sites])


@dataclass(frozen=True)
class Trial:
    """One setting's scores.

    Attributes
    ----------
    held_out_r, in_sample_r
        Each marker's r across sites, from a plan that never saw it, and from one that it helped to build.
    cell_r
        Each held-out marker's r across cells, predicted from their sites. Unlike r across sites, it notices
        cells that are forced into a part of the tissue that they are not from.
    error
        The mean squared error of both held-out predictions. Unlike r, it notices a plan that is too flat.
    entropy
        The mean entropy of a row, in bits.
    """

    temperature: float
    held_out_r: np.ndarray
    in_sample_r: np.ndarray
    cell_r: np.ndarray
    error: float
    entropy: float


@dataclass(frozen=True)
class Folds:
    """Masks of the markers that are held out in turn, and the kernel that all their solves share."""

    masks: list[np.ndarray]
    kernel: Kernel
    on_solve: Callable[[], object]

    @classmethod
    def deal(cls, order: np.ndarray, kernel: Kernel, on_solve: Callable[[], object]) -> "Folds":
        """Deal the markers out in this order."""
        n_folds = min(N_FOLDS, len(order))
        return cls([np.argsort(order) % n_folds == fold for fold in range(n_folds)], kernel, on_solve)

    def plans(self, problem: Problem, temperature: float, relax: float) -> Iterator[Plan]:
        """Each fold's plan; the kernel holds it until the next is asked for."""
        for unseen in self.masks:
            weights = problem.weights * ~unseen
            cells = problem.cost.embed(problem.cells, weights) * problem.confidence[:, None]
            sites = problem.cost.embed(problem.sites, weights)
            solver = Solver(self.kernel, cells, sites, problem.density / problem.density.sum())
            yield solver.solve(temperature, relax=relax, tolerance=SEARCH_TOLERANCE).plan
            self.on_solve()

    def predict(self, problem: Problem, temperature: float, relax: float) -> tuple[np.ndarray, list[Plan]]:
        """Each measured marker's mean at the sites, by the plan that never saw it; and the plans."""
        predicted = np.empty(problem.sites.shape, np.float32)
        plans = []
        for unseen, plan in zip(self.masks, self.plans(problem, temperature, relax), strict=False):
            predicted[:, unseen] = plan.on(self.kernel).apply_transposed(problem.measured[:, unseen]).means
            plans.append(plan)
        return predicted, plans

    def score(self, problem: Problem, temperature: float, relax: float) -> Trial:
        """Predict the held-out markers at the sites from the cells, and in the cells from the sites."""
        judged = np.s_[:: -(-len(problem.cells) // JUDGED_CELLS)]
        measured = problem.measured[judged]
        at_sites = np.empty(problem.sites.shape, np.float32)
        in_sample = np.empty_like(at_sites)
        in_cells = np.empty_like(measured)
        step = max(1, len(problem.cells) // _ROWS_FOR_ENTROPY)
        entropies = []
        for fold, plan in enumerate(self.plans(problem, temperature, relax)):
            unseen = self.masks[fold]
            seen = self.masks[fold - 1]
            values = np.hstack([problem.measured[:, unseen], problem.measured[:, seen]])
            means = plan.on(self.kernel).apply_transposed(values).means
            at_sites[:, unseen], in_sample[:, seen] = np.hsplit(means, [unseen.sum()])
            in_cells[:, unseen] = plan.select(judged).apply(problem.sites[:, unseen])
            entropies.append(plan.select(np.s_[fold % step :: step]).row_stats().entropy.mean())
        return Trial(
            temperature,
            held_out_r=pearson(at_sites, problem.sites),
            in_sample_r=pearson(in_sample, problem.sites),
            cell_r=pearson(in_cells, measured),
            error=float(np.mean((at_sites - problem.sites) ** 2) + np.mean((in_cells - measured) ** 2)) / 2,
            entropy=float(np.mean(entropies)),
        )

"""Choose the mapping's settings by how well they predict markers that the plan never saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._numerics.moments import paired_gain, pearson
from ..._numerics.sampling import SAMPLE_SIZE, sample
from ..._runtime.progress import progress
from ..._runtime.threads import all_cores
from ..._transport.backends.kernel import Kernel
from ..._transport.cost import Cost
from ..._transport.plan import Plan
from ..._transport.solver import Solver
from ..genes.intervals import residual_quantiles
from ..tissue import Tissue

SEARCH_SIDE = 4096  # the search solves problems of this many cells by this many sites, or as large
_FEWEST_SITES = 1024
_FINAL_PAIRS = 2**26
_N_FOLDS = 5
_LADDER = 1.6 * 0.5 ** np.arange(10)
_PILOT_TEMPERATURE = 0.15
_SMOOTHING_SHARES = (0.0, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_TOLERANCE = 3e-2  # scores move in the fourth decimal beyond this
# In standard errors over markers. Against shuffled cells it also covers having picked the best setting.
_GAIN_WORTH_AN_OPTION = 1.0
_GAIN_OVER_SHUFFLED = 3.0


@dataclass(frozen=True)
class Problem:
    """Markers on a common scale (`cells`, `sites`) and as measured (`cell_values`, `site_values`).

    Each cell's point is multiplied by its `confidence`, which warms the rows of uncertain cells.
    """

    cost: Cost
    cells: np.ndarray
    sites: np.ndarray
    cell_values: np.ndarray
    site_values: np.ndarray
    weights: np.ndarray
    density: np.ndarray
    confidence: np.ndarray

    def part(self, cells: np.ndarray, sites: np.ndarray | slice) -> "Problem":
        """Some of the cells onto some of the sites."""
        of_cells = {name: getattr(self, name)[cells] for name in ("cells", "cell_values", "confidence")}
        of_sites = {name: getattr(self, name)[sites] for name in ("sites", "site_values", "density")}
        return replace(self, **of_cells, **of_sites)

    def shuffled(self, order: np.ndarray, rng: np.random.Generator) -> "Problem":
        """Each marker dealt out to the cells anew, which keeps its distribution and nothing else."""
        rows = rng.permuted(np.indices(self.cells.shape)[0], axis=0)[:, np.argsort(order)]
        cells, values = (np.take_along_axis(x, rows, axis=0) for x in (self.cells, self.cell_values))
        return replace(self, cells=cells, cell_values=values)


@dataclass(frozen=True)
class Trial:
    """One setting's plan for each fold, and what these predict at the sites, centred and not smoothed."""

    temperature: float
    plans: list[Plan]
    predicted: np.ndarray
    companion: np.ndarray
    measured: np.ndarray

    @cached_property
    def held_out_r(self) -> np.ndarray:
        """Each marker's r across sites."""
        return pearson(self.predicted, self.measured)

    @cached_property
    def in_sample_r(self) -> np.ndarray:
        """The same, from a plan that the marker helped to build."""
        return pearson(self.companion, self.measured)

    @property
    def entropy(self) -> float:
        """The mean entropy of a row in bits, over about 50 rows of each plan."""
        step = max(1, self.plans[0].shape[0] // 50)
        return float(
            np.mean(
                [
                    plan.select(np.s_[k % step :: step]).row_stats().entropy.mean()
                    for k, plan in enumerate(self.plans)
                ]
            )
        )


@dataclass(frozen=True)
class Selection:
    """The chosen settings, their r for each marker, and the trials of each temperature at that `relax`."""

    temperature: float
    relax: float
    smooth: float
    candidate: int
    held_out_r: np.ndarray
    shuffled_r: np.ndarray
    curve: list[Trial]
    residual_quantiles: np.ndarray

    @property
    def beats_shuffled(self) -> bool:
        """Whether the map predicts held-out markers clearly better than shuffled cells do."""
        return paired_gain(self.held_out_r, self.shuffled_r) > _GAIN_OVER_SHUFFLED


class Folds:
    """One solver for each fold of the markers, which never sees that fold."""

    def __init__(
        self, problem: Problem, order: np.ndarray, kernel: Kernel, on_solve: Callable[[], object]
    ) -> None:
        self._problem, self._kernel, self._on_solve = problem, kernel, on_solve
        n_folds = min(_N_FOLDS, len(order))
        self._folds = [np.argsort(order) % n_folds == fold for fold in range(n_folds)]
        self._values = problem.cell_values - problem.cell_values.mean(axis=0)
        self._solvers: dict[int, Solver] = {}

    def _solver(self, fold: int) -> Solver:
        problem, weights = self._problem, self._problem.weights * ~self._folds[fold]
        cells = problem.cost.embed(problem.cells, weights) * problem.confidence[:, None]
        sites = problem.cost.embed(problem.sites, weights)
        return Solver(self._kernel, cells, sites, problem.density / problem.density.sum())

    def run(
        self, temperature: float, relaxations: tuple[float, ...], *, is_final: bool = False
    ) -> list[Trial]:
        """Score one temperature at each relaxation; a second one can only be 1, and reuses the kernel.

        A trial's `companion` is the in-sample prediction or, if it `is_final`, the held-out mean square.
        A final trial is over all the sites, so it keeps neither solvers nor plans.
        """
        measured = self._problem.site_values
        held_out, companion = np.empty((2, len(relaxations), *measured.shape), np.float32)
        plans: list[list[Plan]] = [[] for _ in relaxations]
        for fold in range(len(self._folds)):
            solver = self._solvers.get(fold) or self._solver(fold)
            # Each marker is scored once held out, and once in a fold that it helped to map.
            unseen, other = self._folds[fold], self._folds[fold if is_final else fold - 1]
            values = np.column_stack(
                [self._values[:, unseen], self._values[:, other] ** (2 if is_final else 1)]
            )
            plan = solver.solve(temperature, relax=relaxations[0], tolerance=_TOLERANCE).plan
            for k in range(len(relaxations)):
                plan = replace(plan, potential=solver.free_potential(temperature)) if k else plan
                means = plan.on(self._kernel).apply_transposed(values).means
                held_out[k][:, unseen], companion[k][:, other] = np.hsplit(means, [unseen.sum()])
                if not is_final:
                    plans[k].append(plan)
                    self._solvers[fold] = solver
            self._on_solve()
        return [Trial(temperature, *each, measured) for each in zip(plans, held_out, companion, strict=True)]

    def cell_r(self, trial: Trial) -> np.ndarray:
        """Each held-out marker's r across cells, predicted from their sites.

        Unlike r across sites, it notices cells that a wrong density forces into a part that the sample lacks.
        """
        some = np.s_[:: -(-len(self._values) // 600)]
        predicted = np.empty_like(self._values[some])
        for unseen, plan in zip(self._folds, trial.plans, strict=True):
            predicted[:, unseen] = plan.select(some).apply(self._problem.site_values[:, unseen])
        return pearson(predicted, self._values[some])


def select(
    candidates: list[Problem],
    order: np.ndarray,
    neighbors: Tissue,
    rng: np.random.Generator,
    *,
    cells_per_site: float,
    relax: float | None,
    smooth: float | None,
) -> Selection:
    """Choose the temperature, one of the candidates (the plainest comes first), and whatever is `None`.

    Markers are dealt into folds in `order`. The search runs on samples of both sides; `cells_per_site` is
    that of the whole problem. The final scores are over all the sites.
    """
    relaxations = (0.0, 1.0) if relax is None else (relax,)
    n_cells, n_sites = len(candidates[0].cells), len(candidates[0].sites)
    # More cells a site bear a colder plan, so the sample keeps that ratio as far as it can at one cost.
    most_sites = max(
        SEARCH_SIDE / max(1.0, cells_per_site) ** 0.5, SEARCH_SIDE**2 / max(n_cells, SEARCH_SIDE)
    )
    sites = sample(n_sites, rng, max(_FEWEST_SITES, int(most_sites)))
    cells = sample(n_cells, rng, SEARCH_SIDE**2 // max(len(sites), _FEWEST_SITES))
    unit = candidates[0].cost.typical(candidates[0].cells, candidates[0].sites, candidates[0].weights) / 2
    with (
        all_cores() as threads,
        progress(None, "Choosing settings", total=_N_FOLDS * (len(_LADDER) + 5)) as bar,
    ):
        kernel = Kernel(threads)
        folds = [Folds(problem.part(cells, sites), order, kernel, bar.update) for problem in candidates]
        candidate = 0
        if len(folds) > 1:
            pilots = (each.run(_PILOT_TEMPERATURE * unit, relaxations) for each in folds)
            candidate = _choose(*(_best(trials).held_out_r for trials in pilots))
        curves = _trace_curves(folds[candidate], _LADDER * unit, relaxations)
        problem, chosen = candidates[candidate], 0
        if len(curves) > 1:
            judge, trials = folds[candidate], [_best(curve) for curve in curves]
            if len(sites) < min(n_sites, SAMPLE_SIZE):
                # Chance gaps among few sites would count against the density.
                judge = Folds(
                    problem.part(sample(n_cells, rng), sample(n_sites, rng)), order, kernel, bar.update
                )
                trials = judge.run(_PILOT_TEMPERATURE * unit, relaxations)
            chosen = _choose(*map(judge.cell_r, trials))
        temperature, relax = _peak_temperature(curves[chosen]), relaxations[chosen]
        problem = problem.part(sample(n_cells, rng, max(SEARCH_SIDE, _FINAL_PAIRS // n_sites)), np.s_[:])
        real, shuffled = (
            Folds(each, order, kernel, bar.update).run(temperature, (relax,), is_final=True)[0]
            for each in (problem, problem.shuffled(order, rng))
        )

    def score(trial: Trial, share: float) -> np.ndarray:
        return pearson(neighbors.smoother(share) @ trial.predicted, problem.site_values)

    if smooth is None:
        smooth = max(_SMOOTHING_SHARES, key=lambda share: score(real, share).mean())
    smoother = neighbors.smoother(smooth)
    quantiles = residual_quantiles(
        smoother @ real.predicted,
        smoother @ real.companion,
        problem.site_values,
        problem.cell_values.std(axis=0),
    )
    scores = score(real, smooth), score(shuffled, smooth)
    return Selection(temperature, relax, smooth, candidate, *scores, curves[chosen], quantiles)


def _trace_curves(folds: Folds, ladder: np.ndarray, relaxations: tuple[float, ...]) -> list[list[Trial]]:
    """Cool until the best score lies two steps behind."""
    steps: list[list[Trial]] = []
    for temperature in ladder:
        steps.append(folds.run(float(temperature), relaxations))
        if np.argmax([_best(trials).held_out_r.mean() for trials in steps]) < len(steps) - 2:
            break
    return [list(curve) for curve in zip(*steps, strict=True)]


def _best(trials: list[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.held_out_r.mean())


def _choose(plain: np.ndarray, other: np.ndarray) -> int:
    """1 if the other option's scores beat the plain one's beyond chance, else 0."""
    return int(paired_gain(other, plain) > _GAIN_WORTH_AN_OPTION)


def _peak_temperature(curve: list[Trial]) -> float:
    """The top of the parabola, in log temperature, through the best trial and its neighbours."""
    scores = [trial.held_out_r.mean() for trial in curve]
    top = int(np.argmax(scores))
    if top in (0, len(curve) - 1):
        return curve[top].temperature
    warmer, best, colder = scores[top - 1 : top + 2]
    steps = (colder - warmer) / (2 * (2 * best - warmer - colder))
    return float(f"{curve[top].temperature * 0.5**steps:.2g}")

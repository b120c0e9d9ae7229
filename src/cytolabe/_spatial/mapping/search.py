"""Choose the mapping's settings by how well they predict markers that the plan never saw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ..._numerics.moments import paired_gain
from ..._numerics.parabola import vertex
from ..._numerics.sampling import sample
from .constants import (
    FEWEST_SITES,
    FIRST_RUNG,
    GAIN_WORTH_AN_OPTION,
    LEAST_FUSED_GAIN,
    PILOT_TEMPERATURE,
    SEARCH_SIDE,
    TEMPERATURES,
)
from .folds import Folds, Problem, Trial


@dataclass(frozen=True)
class Recipe:
    """How the cells enter the cost, and how strictly the sites receive them."""

    partial: bool = False
    denoise: bool = False
    fused_share: float = 0.0
    relax: float = 1.0


def choose_recipe(
    start: Recipe,
    alternatives: Mapping[str, Sequence[Any]],
    problem_of: Callable[[Recipe], Problem],
    folds: Folds,
    rng: np.random.Generator,
    *,
    level_gain: float,
) -> Recipe:
    """Try each setting's alternatives in turn, at one temperature, and keep those that earn their place.

    `level_gain` is what the markers' levels say for a partial sample, in standard errors.
    """
    plain = problem_of(start)
    cells = sample(len(plain.cells), rng)
    sites = sample(len(plain.sites), rng)
    temperature = PILOT_TEMPERATURE * unit_of(plain)

    @cache
    def trial(recipe: Recipe) -> Trial:
        return folds.score(problem_of(recipe).part(cells, sites), temperature, recipe.relax)

    best = start
    for name, values in alternatives.items():
        if name == "relax" and best.partial:  # a part of the tissue cannot fill all its sites
            continue
        for value in values:
            other = replace(best, **{name: value})
            if _is_better(name, trial(other), trial(best), level_gain):
                best = other
    return best


def _is_better(setting: str, other: Trial, present: Trial, level_gain: float) -> bool:
    if setting == "partial":  # r is blind to levels, so the two are separate evidence
        return paired_gain(other.cell_r, present.cell_r) + level_gain > 0
    if setting == "relax":  # a held marginal is the plainer, and need only not lose
        return paired_gain(other.cell_r, present.cell_r) > -GAIN_WORTH_AN_OPTION
    # Cleaner markers are judged at the sites, as a cell's held-out counts may have helped to clean them.
    margin = LEAST_FUSED_GAIN if setting == "fused_share" else 0
    return paired_gain(other.held_out_r, present.held_out_r + margin) > GAIN_WORTH_AN_OPTION


def trace_curve(
    problem: Problem, relax: float, folds: Folds, rng: np.random.Generator, *, cells_per_site: float
) -> list[Trial]:
    """Trials from warm to cold, around the least error; `cells_per_site` is that of the whole problem."""
    n_cells = len(problem.cells)
    # More cells a site bear a colder plan, so the sample keeps that ratio as far as it can at one cost.
    most_sites = max(
        SEARCH_SIDE / max(1.0, cells_per_site) ** 0.5, SEARCH_SIDE**2 / max(n_cells, SEARCH_SIDE)
    )
    sites = sample(len(problem.sites), rng, max(FEWEST_SITES, int(most_sites)))
    cells = sample(n_cells, rng, SEARCH_SIDE**2 // max(len(sites), FEWEST_SITES))
    part = problem.part(cells, sites)
    unit = unit_of(problem)
    trials: dict[int, Trial] = {}
    untried = [FIRST_RUNG]
    while untried:
        trials[untried[0]] = folds.score(part, TEMPERATURES[untried[0]] * unit, relax)
        best = min(trials, key=lambda rung: trials[rung].error)
        untried = [
            rung for rung in (best + 1, best - 1) if 0 <= rung < len(TEMPERATURES) and rung not in trials
        ]
    return [trials[rung] for rung in sorted(trials)]


def best_temperature(curve: list[Trial]) -> float:
    """The bottom of the parabola, in log temperature, through the best trial and its neighbours."""
    errors = [trial.error for trial in curve]
    lowest = int(np.argmin(errors))
    if lowest in (0, len(curve) - 1):
        return curve[lowest].temperature
    steps = vertex(*errors[lowest - 1 : lowest + 2])
    return float(f"{curve[lowest].temperature * 0.5**steps:.2g}")


def unit_of(problem: Problem) -> float:
    """Half the cost between an unrelated cell and site."""
    return problem.cost.typical(problem.cells, problem.sites, problem.weights) / 2

"""Judge a map by held-out markers, between what shuffled cells reach and what the atlas's own sites do.

Shuffled cells alone are too weak a null. Depth moves every marker on both sides, so it is regressed out; and
some genes vary together in any organ, so the score is also set against the one that is attainable.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from ..._numerics.moments import paired_gain, pearson
from ..._transport.plan import Plan
from ..tissue import Tissue
from .constants import (
    CHANCE_OF_PASSING,
    DEPTH_DEGREE,
    N_SCORED_MARKERS,
    PILOT_TEMPERATURE,
    ROWS_PER_DEPTH_TERM,
)
from .folds import Folds, Problem
from .search import unit_of

_LARGEST_LOG = 30  # beyond, the values are counts that the user left as they were


@dataclass(frozen=True)
class Verdict:
    """Each marker's held-out r across sites: from the cells, from shuffled cells, and from other sites."""

    held_out_r: np.ndarray
    shuffled_r: np.ndarray
    attainable_r: np.ndarray
    is_scored: np.ndarray

    @property
    def beats_shuffled(self) -> bool:
        """Whether the scored markers are predicted better than by shuffled cells, by Student's t."""
        gain = paired_gain(self.held_out_r[self.is_scored], self.shuffled_r[self.is_scored])
        return bool(gain > stdtrit(self.is_scored.sum() - 1, 1 - CHANCE_OF_PASSING))


def judge(
    problem: Problem,
    shuffled: np.ndarray,
    temperature: float,
    relax: float,
    folds: Folds,
    tissue: Tissue,
    rng: np.random.Generator,
    *,
    cell_depth: np.ndarray | None,
    site_depth: np.ndarray | None,
) -> tuple[Verdict, list[Plan]]:
    """The verdict on these settings, and each fold's plan; `shuffled` has those cells' scaled markers."""
    problem = replace(problem, measured=without_depth(problem.measured, cell_depth))
    truth = without_depth(problem.sites, site_depth)
    is_scored = np.zeros(truth.shape[1], bool)
    is_scored[np.argsort(-tissue.coherence(truth))[:N_SCORED_MARKERS]] = True
    from_cells, plans = folds.predict(problem, temperature, relax)
    from_shuffled = folds.predict(replace(problem, cells=shuffled, measured=shuffled), temperature, 1.0)[0]
    from_sites = _from_other_sites(problem, truth, folds, rng)

    def score(predicted: np.ndarray) -> np.ndarray:
        return pearson(without_depth(predicted, site_depth), truth)

    return Verdict(score(from_cells), score(from_shuffled), score(from_sites), is_scored), plans


def without_depth(values: np.ndarray, depth: np.ndarray | None) -> np.ndarray:
    """Each column less its mean, and less what a smooth function of the rows' depth explains of it."""
    centred = values - values.mean(axis=0)
    if depth is None:
        return centred
    log_depth = np.log(np.maximum(depth, depth[depth > 0].min(initial=np.inf)))
    degree = min(DEPTH_DEGREE, len(depth) // ROWS_PER_DEPTH_TERM)
    terms = np.vander(log_depth - log_depth.mean(), degree + 1)
    return centred - terms.astype(np.float32) @ (np.linalg.pinv(terms, 1e-6).astype(np.float32) @ centred)


def shuffle(values: np.ndarray, order: np.ndarray, rng: np.random.Generator, *, are_logs: bool) -> np.ndarray:
    """Deal each marker out to the cells anew, taking the markers in this `order`.

    Counts that were scaled to one total predict each other by that alone, most of all in a small panel. So
    the shuffled cells' totals are drawn together until they vary no more than the real ones.
    """
    rows = rng.permuted(np.indices(values.shape)[0], axis=0)[:, np.argsort(order)]
    shuffled = np.take_along_axis(values, rows, axis=0)
    if not are_logs or values.min() < 0 or values.max() > _LARGEST_LOG:
        return shuffled
    linear = np.expm1(shuffled)
    totals = linear.sum(axis=1, dtype=np.float64)
    real_sd = np.expm1(values).sum(axis=1, dtype=np.float64).std()
    if totals.std() <= real_sd:
        return shuffled
    wanted = totals.mean() + (totals - totals.mean()) * real_sd / totals.std()
    return np.log1p(linear * (wanted / np.maximum(totals, 1e-12)).astype(np.float32)[:, None])


def _from_other_sites(
    problem: Problem, values: np.ndarray, folds: Folds, rng: np.random.Generator
) -> np.ndarray:
    """Predict `values` in each half of the sites, with the other half as the cells."""
    halves = np.array_split(rng.permutation(len(values)), 2)
    predicted = np.empty_like(values)
    for sources, targets in (halves, halves[::-1]):
        own = replace(
            problem.part(np.s_[:0], targets),
            cells=problem.sites[sources],
            measured=values[sources],
            confidence=np.ones(len(sources), np.float32),
        )
        predicted[targets] = folds.predict(own, PILOT_TEMPERATURE * unit_of(problem), 1.0)[0]
    return predicted

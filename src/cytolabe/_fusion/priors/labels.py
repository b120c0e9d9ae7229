"""Label cells by the reference's population that best explains their readings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ..._numerics.sampling import sample
from ..._runtime.cached import cached_property
from ..._runtime.progress import progress
from ..._runtime.threads import on_all_cores, split
from ..gaussian.evidence import Evidence, Prior, invert
from ..gaussian.posterior import mean_covariances, solve
from ..gaussian.result import Fusion
from . import constants
from .novelty import novelties
from .populations import coarsen, equal_rows, fit_populations, log_likelihoods, pick_examples, precision_root

_CELLS_AT_ONCE = 2**16


class WeighedLabels(NamedTuple):
    """Each cell's probabilities of the labels, and its novelty; NaN for a cell without readings."""

    probabilities: np.ndarray
    novelty: np.ndarray


@dataclass(frozen=True)
class _Examples:
    """The reference's states in the order of their labels, and each label's mean posterior covariance."""

    states: np.ndarray
    labels: np.ndarray
    errors: np.ndarray

    @cached_property
    def populations(self) -> Prior:
        return fit_populations(self.states, self.labels, self.errors)

    @cached_property
    def folds(self) -> list[tuple[Prior, np.ndarray]]:
        """Populations, and the cells that they were fitted without. The only cell of a label stays in."""
        is_alone = np.bincount(self.labels)[self.labels] == 1
        fold = np.where(is_alone, -1, np.arange(len(self.labels)) % constants.TRIAL_FOLDS)
        masks = [fold == each for each in np.unique(fold[~is_alone])]
        return [(fit_populations(self.states[~out], self.labels[~out], self.errors), out) for out in masks]


def weigh_labels(
    evidence: Sequence[Evidence], reference: Fusion, labels: np.ndarray, rng: np.random.Generator
) -> WeighedLabels:
    """Weigh the reference's `labels` (numbered from 0; -1 for none), all equally likely beforehand."""
    picked = pick_examples(reference, labels, rng)
    known = coarsen(reference[picked].evidence)
    members = labels[picked] == np.arange(labels.max() + 1)[:, None]
    errors = mean_covariances(reference.prior, known, members)
    examples = _Examples(reference.mean[picked], labels[picked], errors)

    evidence = coarsen(evidence)
    n_cells = len(evidence[0].scale)
    probabilities = np.full((n_cells, len(errors)), np.nan, np.float32)
    best = np.full(n_cells, -1)

    def label(own: Sequence[Evidence], calibration: tuple[float, float], cells: np.ndarray) -> None:
        scores = log_likelihoods(examples.populations, own, cells)
        probabilities[cells] = _soften(scores, *calibration)
        best[cells] = scores.argmax(axis=1)
        bar.update(len(cells))

    with progress(None, "Labelling", total=n_cells) as bar:
        for cells in _strata(evidence):
            own = [_on_one_panel(each, cells[0]) for each in evidence if each.scale[cells[0]] > 0]
            if not own:
                continue
            some = cells[sample(len(cells), rng, constants.NOISE_CELLS)]
            own, shares = _learn_noise(own, some, examples.populations)
            calibration = _calibrate([each[some] for each in own], shares, examples, rng)
            parts = [cells[part] for part in split(len(cells), _CELLS_AT_ONCE)]
            on_all_cores(partial(label, own, calibration), parts)
    return WeighedLabels(
        probabilities, novelties(evidence, best, known, examples.labels, examples.populations, rng)
    )


def _strata(evidence: Sequence[Evidence]) -> list[np.ndarray]:
    """Cells with the same assays and panels, at a similar depth."""
    columns = [each.panel for each in evidence if each.panel is not None]
    for each in evidence:
        doublings = np.log2(each.scale.clip(constants.LEAST_SCALE))
        columns += [each.scale > 0, np.rint(doublings / constants.DOUBLINGS_PER_STRATUM)]
    return list(equal_rows(columns))


def _on_one_panel(evidence: Evidence, cell: int) -> Evidence:
    if evidence.panel is None:
        return evidence
    return replace(evidence, precision=evidence.precision[evidence.panel[cell]], panel=None)


def _learn_noise(
    evidence: Sequence[Evidence], cells: np.ndarray, populations: Prior
) -> tuple[list[Evidence], np.ndarray]:
    """The evidence with the noise that `cells` show around their labels, and the labels' shares among them.

    Far below the reference's depth, or in another batch, noise has directions that the sensors do not know.
    """
    stated = [precision_root(each.precision) for each in evidence]
    evidence = list(evidence)
    pooled = populations.covariance.mean(axis=0)
    for _ in range(constants.NOISE_ROUNDS):
        best = log_likelihoods(populations, evidence, cells).argmax(axis=1)
        prior = Prior(populations.mean[best], pooled)
        local = [each[cells] for each in evidence]
        states = solve(prior, local).mean
        errors = mean_covariances(prior, local, np.array([each.scale for each in local]))
        for index, (each, root, error) in enumerate(zip(local, stated, errors, strict=True)):
            residual = each.residual(states) @ root * np.sqrt(each.scale)[:, None]
            observation = root.T @ each.observation
            scatter = residual.T @ residual + each.scale.sum() * observation @ error @ observation.T
            borrowed = constants.STATED_NOISE_CELLS * len(scatter)
            noise = (scatter + borrowed * np.eye(len(scatter))) / (len(cells) + borrowed)
            evidence[index] = replace(evidence[index], precision=root @ invert(noise) @ root.T)
    counts = np.bincount(best, minlength=len(populations.mean)) + 1
    return evidence, counts / counts.sum()


def _calibrate(
    evidence: Sequence[Evidence], shares: np.ndarray, examples: _Examples, rng: np.random.Generator
) -> tuple[float, float]:
    """The arguments of `_soften` under which confidence is as high as accuracy.

    They are found on held-out cells of the reference, in the query's `shares` and read with its noise.
    """
    if not examples.folds:
        return 1.0, 0.0
    scores = []
    truths = []
    weights = ((shares + shares.mean()) / np.bincount(examples.labels))[examples.labels]
    for populations, held_out in examples.folds:
        chances = weights * held_out / (weights @ held_out)
        cells = rng.choice(len(chances), constants.TRIAL_CELLS // len(examples.folds), p=chances)
        trial = [_read_like(each, examples.states[cells], rng) for each in evidence]
        scores.append(log_likelihoods(populations, trial, np.arange(len(cells))))
        truths.append(examples.labels[cells])
    stacked = np.vstack(scores, dtype=np.float64)
    truth = np.concatenate(truths)
    given = stacked.argmax(axis=1)
    weights = _match_shares(truth, given, shares)

    def surprise(parameters: np.ndarray) -> float:
        confidence = _soften(stacked, *parameters).max(axis=1)
        return -weights @ np.log(np.where(given == truth, confidence, 1 - confidence))

    bounds = constants.TEMPERATURES, (1 / len(examples.labels), 1)
    return tuple(optimize.minimize(surprise, (1.0, 0.02), bounds=bounds).x)


def _match_shares(truth: np.ndarray, given: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weights, equal within each true label, under which the labels `given` come near these shares."""
    sizes = np.bincount(truth)[truth]
    weights = shares[truth] / sizes
    for _ in range(constants.SHARE_ROUNDS):
        weights *= shares[given] / np.bincount(given, weights)[given]
        weights = np.bincount(truth, weights)[truth] / sizes
    return weights / weights.sum()


def _read_like(evidence: Evidence, states: np.ndarray, rng: np.random.Generator) -> Evidence:
    """Made-up readings of `states`, as noisy as the typical one of `evidence`."""
    scale = np.median(evidence.scale)
    color = np.linalg.pinv(precision_root(evidence.precision)) / np.sqrt(scale)
    widths = np.sqrt(constants.TRIAL_TAILS / rng.chisquare(constants.TRIAL_TAILS, (len(states), 1)))
    reading = states @ evidence.observation.T + widths * rng.normal(size=(len(states), len(color))) @ color
    return replace(evidence, reading=reading, scale=np.full(len(states), scale))


def _soften(scores: np.ndarray, temperature: float, doubt: float) -> np.ndarray:
    """Probabilities from log likelihoods; a share `doubt` of cells has a label that no reading foretells."""
    return (1 - doubt) * special.softmax(scores / temperature, axis=1) + doubt / scores.shape[1]

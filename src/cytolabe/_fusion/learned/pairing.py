"""Keep wrongly paired cells from teaching the fit that its modalities hardly agree.

Learned from all cells, the link would be so loose that none of the wrong pairs would stand out.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._numerics.moments import squared_norms
from ..._numerics.sampling import sample
from ..gaussian.canonical import canonical_pairs
from ..gaussian.conflict import DECISIVE_GAIN, NOTABLE_SHARE
from . import constants
from .links import CAUSES, has_signal, leading_axes
from .sensor.readings import Readings


class Pairing(NamedTuple):
    """Two modalities' scores in the `cells` that they share, and a bound on the share of wrong pairs."""

    cells: np.ndarray
    one: np.ndarray
    other: np.ndarray
    most_wrong: float


def without_mispaired(
    names: Sequence[str], readings: Sequence[Readings], rng: np.random.Generator
) -> list[Readings]:
    """The readings, less those that belong to other cells, if a notable share of a modality's do."""
    kept = list(readings)
    varying = [index for index, each in enumerate(readings) if has_signal(each)]
    for index in reversed(varying):
        pairings = [_pair(kept[index], kept[other], rng) for other in varying if other != index]
        best = min(filter(None, pairings), key=lambda each: each.most_wrong, default=None)
        if best is None or best.most_wrong <= NOTABLE_SHARE:
            continue
        wrong = _chances_of_wrong(best.one, best.other)
        is_mixture = wrong.mean() > NOTABLE_SHARE
        if best.most_wrong > (constants.MOSTLY_WRONG if is_mixture else constants.NEARLY_CHANCE):
            raise ValueError(
                f"Modality {names[index]!r} agrees with the others little better than chance. {CAUSES}"
            )
        if is_mixture:
            precision = kept[index].precision.copy()
            precision[best.cells[rng.random(len(wrong)) < wrong]] = 0
            kept[index] = replace(kept[index], precision=precision)
    return kept


def _pair(one: Readings, other: Readings, rng: np.random.Generator) -> Pairing | None:
    cells = np.flatnonzero((one.precision > 0) & (other.precision > 0))
    if len(cells) < constants.FEWEST_LINKING_CELLS:
        return None
    left, right = _canonical_scores(one.values[cells], other.values[cells], rng)
    distances = squared_norms(left - right)
    at_random = squared_norms(left - rng.permutation(right))
    # Half of all wrong pairs lie further apart than the median of random pairs.
    return Pairing(cells, left, right, 2 * float(np.mean(distances > np.median(at_random))))


def _canonical_scores(one: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Both modalities' standardised scores on the axes along which they agree best."""
    rows = sample(len(one), rng)
    scores = []
    for values in (one, other):
        centred = values - values[rows].mean(axis=0, dtype=np.float64)
        scores.append(centred @ leading_axes(centred[rows].T @ centred[rows], len(rows)))
    left, right = (each / each[rows].std(axis=0) for each in scores)
    pairs = canonical_pairs(np.eye(left.shape[1]), np.eye(right.shape[1]), left[rows].T @ right[rows])
    strong = pairs.correlations > pairs.correlations.max(initial=0) / 2
    count = min(strong.sum(), constants.PAIRING_AXES)
    return [left @ pairs.left[:, :count], right @ pairs.right[:, :count]]


def _chances_of_wrong(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Fit a mixture of correlated and unrelated pairs; all 0 if a link that is weak in every cell will do."""
    agreeing = (one + other) ** 2 / 2
    differing = (one - other) ** 2 / 2

    def log_ratio(weights: np.ndarray) -> np.ndarray:
        """Of each pair's density if correlated as the weighted pairs are, over that if unrelated."""
        together, apart = (np.average(each, axis=0, weights=weights) for each in (agreeing, differing))
        correlation = np.clip((together - apart) / (together + apart), 0, 0.999)
        misfit = agreeing @ (1 / (1 + correlation) - 1) + differing @ (1 / (1 - correlation) - 1)
        return -(misfit + np.log1p(-(correlation**2)).sum()) / 2

    wrong = np.full(len(one), 0.5)
    for _ in range(constants.PAIRING_ROUNDS):
        share = np.clip(wrong.mean(), 1e-3, 0.99)
        if_right = log_ratio(1 - wrong) + np.log1p(-share)
        wrong = special.expit(np.log(share) - if_right)
    gain = np.logaddexp(if_right, np.log(share)).sum() - log_ratio(np.ones(len(one))).sum()
    return wrong * (gain > DECISIVE_GAIN)

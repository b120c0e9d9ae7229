"""Disagreement between a cell's modalities, and whom to blame for it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._numerics.sampling import SAMPLE_SIZE
from .evidence import Evidence, Prior
from .posterior import Posterior, solve
from .priors import flat_prior

_FAILURE_ODDS = 0.01  # before its readings are seen, about one cell in a hundred has one that failed
# Doublets and odd cells make up to a tenth of good data disagree. A larger share is a fault of the study.
NOTABLE_SHARE = 0.15
DECISIVE_GAIN = 10.0  # in log likelihood; where links are weak, any share fits about as well as none
_FEWEST_CELLS = 50  # fewer cannot show a share
_SHARE_ROUNDS = 30
_BENEFIT_OF_DOUBT = 0.1  # a reading less likely than this to have failed keeps its whole weight
_USUAL_TAILS = 8  # degrees of freedom of Student's t: real cells stray further than a Gaussian allows
_FAILED_TAILS = 2  # a failed reading can lie anywhere


class Failures(NamedTuple):
    """Each cell's log odds that a reading failed, and the factor by which to trust each of its readings.

    `shares` has, for each modality, the share of its readings that failed, or 0 if that is not notable.
    """

    log_odds: np.ndarray
    trust: np.ndarray
    shares: np.ndarray


def reduced_chi_square(evidence: Sequence[Evidence], state: np.ndarray) -> np.ndarray:
    """How far apart the readings are, in units of their noise: about 1, or 0 with nothing to compare."""
    fit = solve(replace(flat_prior(evidence), mean=state), evidence)
    freedom = np.rint(sum(each.n_measured() for each in evidence) - state.shape[1] * fit.shares.sum(axis=1))
    return np.divide(fit.misfit, freedom, out=np.zeros(len(state)), where=freedom > 0)


def find_failures(prior: Prior, evidence: Sequence[Evidence], joint: Posterior, anchor: int) -> Failures:
    """Weigh "one reading has nothing to do with the cell's others" against "all are of one cell".

    Only disagreement raises the odds. Being unusual decides which reading is to blame, and no more: rare cell
    types are unusual too. Where many cells disagree, the modality `anchor` is the last to be blamed.
    """
    everything = tuple(range(len(evidence)))
    sizes = np.column_stack([each.n_measured() for each in evidence])
    if len(evidence) == 1:
        return Failures(np.full(len(sizes), -np.inf), np.ones(sizes.shape), np.zeros(1))

    @cache
    def fit(subset: tuple[int, ...]) -> np.ndarray:
        posterior = solve(prior, [evidence[index] for index in subset])
        return np.array([posterior.misfit, posterior.log_gain])

    # Both are 2 x cells x modalities.
    alone = np.stack([fit((index,)) for index in everything], axis=2)
    apart = alone + np.stack(
        [fit(everything[:index] + everything[index + 1 :]) for index in everything], axis=2
    )
    # A cell that lies far out on its own readings is allowed to disagree by as much more.
    allowance = (_USUAL_TAILS + apart[0]) / (_USUAL_TAILS + sizes.sum(axis=1, keepdims=True))
    log_ratio = ((joint.misfit[:, None] - apart[0]) / allowance + joint.log_gain[:, None] - apart[1]) / 2
    comparable = (sizes > 0) & (sizes < sizes.sum(axis=1, keepdims=True))
    shares = _failed_shares(log_ratio, comparable, anchor)
    log_ratio += np.log(np.maximum(shares / (1 - shares), _FAILURE_ODDS))
    log_odds = special.logsumexp(np.where(comparable, log_ratio, -np.inf), axis=1)

    unusual = _log_student(alone[0], sizes, _FAILED_TAILS) - _log_student(alone[0], sizes, _USUAL_TAILS)
    blame = special.softmax(np.where(comparable, log_ratio + unusual, -1e300), axis=1)
    failed = special.expit(log_odds)[:, None] * blame
    failed = np.maximum(failed - _BENEFIT_OF_DOUBT, 0) / (1 - _BENEFIT_OF_DOUBT)
    # At this trust, a reading pulls a typical axis (1 - failed) as far as it would have.
    strength = np.exp(alone[1] / np.maximum(sizes, 1))
    return Failures(log_odds, np.maximum((1 - failed) / (1 - failed + failed * strength), 1e-6), shares)


def _failed_shares(log_ratio: np.ndarray, comparable: np.ndarray, anchor: int) -> np.ndarray:
    """The share of each modality's readings that are unrelated to their cell, by expectation-maximisation."""
    cells = np.flatnonzero(comparable.any(axis=1))
    if len(cells) < _FEWEST_CELLS:
        return np.zeros(comparable.shape[1])
    cells = cells[:: 1 + len(cells) // SAMPLE_SIZE]
    ratios = np.exp(np.minimum(log_ratio[cells], 100)) * comparable[cells]
    # Between two modalities nothing says which is astray, so they keep the proportion that they start in.
    shares = np.where(np.arange(comparable.shape[1]) == anchor, _FAILURE_ODDS**2, NOTABLE_SHARE)
    for _ in range(_SHARE_ROUNDS):
        odds = ratios * shares / (1 - shares)
        failed = odds / (1 + odds.sum(axis=1, keepdims=True))
        shares = np.minimum(failed.sum(axis=0) / np.maximum(comparable[cells].sum(axis=0), 1), 0.99)
    gain = np.log1p(odds.sum(axis=1)).sum() - np.log1p(comparable[cells] @ (shares / (1 - shares))).sum()
    return shares * (shares > NOTABLE_SHARE) * (gain > DECISIVE_GAIN)


def _log_student(misfit: np.ndarray, size: np.ndarray, tails: float) -> np.ndarray:
    """The log density of a multivariate t, without the terms that do not depend on its tails."""
    constant = special.gammaln((tails + size) / 2) - special.gammaln(tails / 2) - size / 2 * np.log(tails)
    return constant - (tails + size) / 2 * np.log1p(misfit / tails)

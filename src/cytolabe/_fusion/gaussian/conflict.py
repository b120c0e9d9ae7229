"""Disagreement between a cell's modalities, and whom to blame for it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from .evidence import Evidence, Prior
from .posterior import Posterior, solve
from .priors import flat_prior

_FAILURE_ODDS = 0.01  # before its readings are seen, about one cell in a hundred has one that failed
_BENEFIT_OF_DOUBT = 0.1  # a reading less likely than this to have failed keeps its whole weight
_USUAL_TAILS = 8  # degrees of freedom of Student's t: real cells stray further than a Gaussian allows
_FAILED_TAILS = 2  # a failed reading can lie anywhere


def reduced_chi_square(evidence: Sequence[Evidence], state: np.ndarray) -> np.ndarray:
    """How far apart the readings are, in units of their noise: about 1, or 0 with nothing to compare."""
    fit = solve(replace(flat_prior(evidence), mean=state), evidence)
    freedom = np.rint(sum(each.n_measured() for each in evidence) - state.shape[1] * fit.shares.sum(axis=1))
    return np.divide(fit.misfit, freedom, out=np.zeros(len(state)), where=freedom > 0)


def failure_odds(
    prior: Prior, evidence: Sequence[Evidence], joint: Posterior
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh "one reading has nothing to do with the cell's others" against "all are of one cell".

    Returns each cell's log odds, and the factor by which to trust each of its readings. Only disagreement
    raises the odds. Being unusual decides which reading is to blame, and no more: rare cell types are
    unusual too.
    """
    everything = tuple(range(len(evidence)))
    sizes = np.column_stack([each.n_measured() for each in evidence])
    if len(evidence) == 1:
        return np.full(len(sizes), -np.inf), np.ones(sizes.shape)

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
    log_odds = special.logsumexp(np.where(comparable, log_ratio, -np.inf), axis=1) + np.log(_FAILURE_ODDS)

    unusual = _log_student(alone[0], sizes, _FAILED_TAILS) - _log_student(alone[0], sizes, _USUAL_TAILS)
    blame = special.softmax(np.where(comparable, log_ratio + unusual, -1e300), axis=1)
    failed = special.expit(log_odds)[:, None] * blame
    failed = np.maximum(failed - _BENEFIT_OF_DOUBT, 0) / (1 - _BENEFIT_OF_DOUBT)
    # At this trust, a reading pulls a typical axis (1 - failed) as far as it would have.
    strength = np.exp(alone[1] / np.maximum(sizes, 1))
    return log_odds, np.maximum((1 - failed) / (1 - failed + failed * strength), 1e-6)


def _log_student(misfit: np.ndarray, size: np.ndarray, tails: float) -> np.ndarray:
    """The log density of a multivariate t, without the terms that do not depend on its tails."""
    constant = special.gammaln((tails + size) / 2) - special.gammaln(tails / 2) - size / 2 * np.log(tails)
    return constant - (tails + size) / 2 * np.log1p(misfit / tails)

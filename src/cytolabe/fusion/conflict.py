"""Disagreement between a cell's modalities, and whom to blame for it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from .empirical import flat_prior
from .gaussian import Evidence, Prior
from .posterior import Posterior, solve

_FAILURE_ODDS = 0.01
_BENEFIT_OF_DOUBT = 0.1  # a reading less likely than this to have failed keeps its whole weight
_USUAL_TAILS, _FAILED_TAILS = 8, 2  # degrees of freedom of Student's t


def reduced_chi_square(evidence: Sequence[Evidence], state: np.ndarray) -> np.ndarray:
    """How far apart the readings are, in units of their noise: about 1, or 0 with nothing to compare."""
    fit = solve(replace(flat_prior(evidence), mean=state), evidence)
    freedom = np.rint(_n_measured(evidence) - state.shape[1] * fit.shares.sum(axis=1))
    return np.divide(fit.misfit, freedom, out=np.zeros(len(state)), where=freedom > 0)


def failure_odds(
    prior: Prior, evidence: Sequence[Evidence], joint: Posterior
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh "this reading has nothing to do with the cell's others" against "all are of one cell".

    Returns the log odds for each cell and modality, and the factor by which to trust each reading.
    """
    everything = tuple(range(len(evidence)))
    sizes = np.column_stack([_n_measured([each]) for each in evidence])
    if len(evidence) == 1:
        return np.full(sizes.shape, -np.inf), np.ones(sizes.shape)

    @cache
    def fit(subset: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        posterior = joint if subset == everything else solve(prior, [evidence[index] for index in subset])
        return posterior.misfit, posterior.log_gain

    def log_density(subset: tuple[int, ...], tails: float) -> np.ndarray:
        """Of the readings, up to terms that cancel. Heavy tails keep rare cell types from looking faulty."""
        (misfit, log_gain), size = fit(subset), sizes[:, subset].sum(axis=1)
        constant = special.gammaln((tails + size) / 2) - special.gammaln(tails / 2) - size / 2 * np.log(tails)
        return constant - log_gain / 2 - (tails + size) / 2 * np.log1p(misfit / tails)

    apart = [
        log_density((index,), _FAILED_TAILS)
        + log_density(everything[:index] + everything[index + 1 :], _USUAL_TAILS)
        for index in everything
    ]
    log_odds = np.log(_FAILURE_ODDS) + np.column_stack(apart) - log_density(everything, _USUAL_TAILS)[:, None]
    log_odds[(sizes == 0) | (sizes == sizes.sum(axis=1, keepdims=True))] = -np.inf

    failed = special.softmax(np.column_stack([np.zeros(len(sizes)), log_odds]), axis=1)[:, 1:]
    failed = np.maximum(failed - _BENEFIT_OF_DOUBT, 0) / (1 - _BENEFIT_OF_DOUBT)
    # At this trust, a reading pulls a typical axis (1 - failed) as far as it would have.
    strength = np.exp(np.column_stack([fit((index,))[1] for index in everything]) / np.maximum(sizes, 1))
    return log_odds, np.maximum((1 - failed) / (1 - failed + failed * strength), 1e-6)


def _n_measured(evidence: Sequence[Evidence]) -> np.ndarray:
    return np.sum([(~np.isnan(each.reading)).sum(axis=1) for each in evidence], axis=0)

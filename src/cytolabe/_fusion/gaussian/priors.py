"""Priors and noises that are not given, estimated from many cells in a known state space."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from .evidence import Evidence, Prior, invert
from .posterior import mean_covariances, solve, variances

_FLAT = 1e10  # a flat prior's variance over the sensors': wider would lose the digits of float64
_SAMPLE_CELLS = 5000  # they fix a variance to within 2%
_MAX_ROUNDS = 300  # of expectation-maximisation, which usually settles in a few dozen


def enough_cells(n_cells: int, n_dims: int) -> bool:
    """Whether so many cells can show a covariance."""
    return n_cells >= max(20, 3 * n_dims)


def flat_prior(evidence: Sequence[Evidence]) -> Prior:
    """A prior so wide, in the sensors' own units, that it moves no result by more than 1 part in 10^10."""
    information = np.zeros(evidence[0].observation.shape[1])
    for each in evidence:
        precision = each.precision if each.precision.ndim == 2 else each.precision.mean(axis=0)
        information += np.diag(each.observation.T @ precision @ each.observation)
    return Prior(np.zeros(len(information)), np.diag(_FLAT / np.where(information > 0, information, 1)))


def population_prior(states: np.ndarray, labels: np.ndarray | None = None) -> Prior:
    """The mean and covariance of reference states: of them all, or one for each label (numbered from 0)."""
    if labels is None:
        return Prior(states.mean(axis=0), np.atleast_2d(np.cov(states, rowvar=False)))
    groups = [states[labels == label] for label in range(labels.max() + 1)]
    means = np.array([group.mean(axis=0) for group in groups])
    scatters = np.array(
        [(group - mean).T @ (group - mean) for group, mean in zip(groups, means, strict=True)]
    )
    freedom = np.array([len(group) - 1 for group in groups])[:, None, None]
    # A label with too few cells to span the state borrows from the covariance within all labels.
    borrowed = np.maximum(2 * states.shape[1] - freedom, 0)
    pooled = scatters.sum(axis=0) / max(freedom.sum(), 1)
    return Prior(means, (scatters + borrowed * pooled) / (freedom + borrowed))


def maximize_likelihood(
    prior: Prior | None, evidence: Sequence[Evidence], unknown: Collection[int], rng: np.random.Generator
) -> tuple[Prior, dict[int, np.ndarray]]:
    """Estimate the prior, if None, and the noise of the `unknown` modalities, by expectation-maximisation.

    Those modalities have one reading a cell, and any starting precision.
    """
    order = rng.permutation(len(evidence[0].scale))
    # Each modality brings its own cells, so that one which few cells have is not left out.
    cells = np.unique(np.concatenate([order[each.scale[order] > 0][:_SAMPLE_CELLS] for each in evidence]))
    sample = [each[cells] for each in evidence]
    current = _starting_prior(sample) if prior is None else prior[cells]
    wholes = [~np.isnan(sample[index].reading).any(axis=1) for index in unknown]
    masks = np.array([np.ones(len(cells), bool), *wholes])
    noises: dict[int, np.ndarray] = {}
    previous = np.inf
    for _ in range(_MAX_ROUNDS):
        posterior = solve(current, sample)
        overall, *of_wholes = mean_covariances(current, sample, masks)
        deviance = np.mean(posterior.misfit + posterior.log_gain)
        if prior is None:
            centred = posterior.mean - posterior.mean.mean(axis=0)
            current = Prior(posterior.mean.mean(axis=0), centred.T @ centred / len(cells) + overall)
        for index, whole, covariance in zip(unknown, wholes, of_wholes, strict=True):
            each = sample[index]
            if index in noises:
                deviance += whole.mean() * np.linalg.slogdet(noises[index])[1]
            residual = each.residual(posterior.mean)[whole]
            spread = each.observation @ covariance @ each.observation.T
            noises[index] = residual.T @ residual / len(residual) + spread
            sample[index] = replace(each, scale=whole.astype(float), precision=invert(noises[index]))
        if abs(previous - deviance) < 1e-6:
            break
        previous = deviance
    return current if prior is None else prior, noises


def _starting_prior(evidence: Sequence[Evidence]) -> Prior:
    """The spread of the cells' own estimates, leaving out axes that a cell does not determine."""
    flat = flat_prior(evidence)
    states = solve(flat, evidence).mean
    axes = np.eye(flat.n_dims)
    errors = variances(flat, evidence, axes, axes)
    weights = np.where(errors < 1e-5 * np.diag(flat.covariance), 1, 1e-30)
    mean = np.average(states, axis=0, weights=weights)
    return Prior(mean, np.diag(np.average((states - mean) ** 2 + errors, axis=0, weights=weights)))

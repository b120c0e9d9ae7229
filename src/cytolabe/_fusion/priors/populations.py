"""A reference's labels as Gaussian priors, and how well each explains a cell's readings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from ..._runtime.threads import split
from ..gaussian.evidence import Evidence, Prior
from ..gaussian.result import Fusion
from . import constants

_VALUES_AT_ONCE = 2**18  # a block's residuals stay in the cache
_FEWEST_ROWS = 256  # or a product would spend its time fetching the labels' matrices


def pick_examples(reference: Fusion, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Some well-measured cells of each label, in the order of the labels (numbered from 0; -1 for none)."""
    known = reference.shares.sum(axis=1)
    picked = []
    for label in range(labels.max() + 1):
        cells = np.flatnonzero(labels == label)
        cells = cells[known[cells] >= constants.WELL_MEASURED * np.quantile(known[cells], 0.75)]
        picked.append(rng.permutation(cells)[: constants.CELLS_PER_LABEL])
    return np.concatenate(picked)


def fit_populations(states: np.ndarray, labels: np.ndarray, errors: np.ndarray) -> Prior:
    """One Gaussian for each label. `errors` holds the mean posterior covariance of each label's states."""
    sizes = np.bincount(labels, minlength=len(errors))[:, None, None]
    means = np.zeros(errors.shape[:2])
    scatters = np.zeros(errors.shape)
    for label in np.unique(labels):
        members = states[labels == label].astype(np.float64)
        means[label] = members.mean(axis=0)
        scatters[label] = (members - means[label]).T @ (members - means[label])
    freedom = np.maximum(sizes - 1, 0)
    pooled = scatters.sum(axis=0) / max(freedom.sum(), 1)
    borrowed = constants.BORROWED_CELLS * states.shape[1]
    covariances = (scatters + borrowed * pooled) / (freedom + borrowed)
    # The mean of a few cells is itself uncertain.
    return Prior(means, covariances * (1 + 1 / np.maximum(sizes, 1)) + constants.ERROR_WEIGHT * errors)


def coarsen(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Round precisions to powers of two: there is one factorisation for each label and distinct precision."""
    powers = [np.exp2(np.rint(np.log2(each.scale.clip(constants.LEAST_SCALE)))) for each in evidence]
    return [replace(each, scale=own * (each.scale > 0)) for each, own in zip(evidence, powers, strict=True)]


def equal_rows(columns: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """The positions of each set of rows that agree in every column."""
    order = np.lexsort(columns)
    is_new = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    yield from np.split(order, np.flatnonzero(is_new) + 1)


def precision_root(precision: np.ndarray) -> np.ndarray:
    """`reading @ root` has white noise, and lacks the directions in which `precision` says nothing."""
    values, vectors = np.linalg.eigh(precision)
    kept = values > 1e-6 * values.max(initial=0)
    return vectors[:, kept] * np.sqrt(values[kept])


def log_likelihoods(populations: Prior, evidence: Sequence[Evidence], cells: np.ndarray) -> np.ndarray:
    """`cells` x labels, up to a constant for each cell. These cells have all the readings, with no panels."""
    result = np.empty((len(cells), len(populations.mean)), np.float32)
    roots = [precision_root(each.precision) for each in evidence]
    for alike in equal_rows([each.scale[cells] for each in evidence]):
        first = cells[alike[0]]
        whiten = [root * np.sqrt(each.scale[first]) for each, root in zip(evidence, roots, strict=True)]
        observation = np.vstack(
            [own.T @ each.observation for each, own in zip(evidence, whiten, strict=True)]
        )
        spread = observation @ populations.covariance @ observation.T + np.eye(len(observation))
        factors = np.linalg.cholesky(spread)
        log_dets = 2 * np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        # One product gives a cell's white residual from every label: its last row takes off their means.
        inverses = np.array([linalg.lapack.dtrtri(factor, lower=True)[0] for factor in factors])
        shifts = -inverses @ (populations.mean @ observation.T)[:, :, None]
        to_residuals = np.concatenate([inverses, shifts], axis=2, dtype=np.float32)
        to_residuals = to_residuals.reshape(-1, len(observation) + 1).T
        for part in split(len(alike), max(_VALUES_AT_ONCE // to_residuals.shape[1], _FEWEST_ROWS)):
            rows = alike[part]
            parts = [each.reading[cells[rows]] @ own for each, own in zip(evidence, whiten, strict=True)]
            readings = np.hstack([*parts, np.ones((len(rows), 1))], dtype=np.float32)
            residuals = (readings @ to_residuals).reshape(len(rows), *inverses.shape[:2])
            result[rows] = -(np.einsum("nli,nli->nl", residuals, residuals) + log_dets) / 2
    return result

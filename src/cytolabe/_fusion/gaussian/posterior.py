"""The exact Gaussian posterior of every cell, in information form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._runtime.compiler import compiled
from ..._runtime.progress import progress
from ..._runtime.settings import settings
from .evidence import Evidence, Prior, invert, invert_with_log_det, of_cells, times

_CHUNK_VALUES = 2**20


@dataclass(frozen=True)
class Posterior:
    """Per-cell results of `solve`.

    Attributes
    ----------
    mean
        Cells x k.
    shares
        Cells x modalities: `tr(covariance @ information) / k`. The rest, up to 1, is the prior's.
    misfit
        The squared Mahalanobis distance of all the cell's readings from what the prior expects.
    log_gain
        `log det(posterior precision) - log det(prior precision)`.
    """

    mean: np.ndarray
    shares: np.ndarray
    misfit: np.ndarray
    log_gain: np.ndarray


def solve(prior: Prior, evidence: Sequence[Evidence]) -> Posterior:
    """Fuse the evidence. Cells that share a covariance share one factorisation."""
    n_cells = len(evidence[0].scale)
    n_dims = prior.n_dims
    mean = np.empty((n_cells, n_dims), np.result_type(*(modality.reading for modality in evidence)))
    shares = np.empty((n_cells, len(evidence)))
    misfit = np.empty(n_cells)
    log_gain = np.empty(n_cells)
    for cells, examples, pattern in _chunks(prior, evidence):
        prior_precision, prior_log_det = invert_with_log_det(of_cells(prior.covariance, examples))
        informations = [modality[examples].information() for modality in evidence]
        covariance, log_det = invert_with_log_det(sum(informations, prior_precision))
        log_gain[cells] = (log_det + prior_log_det)[pattern]
        for column, information in enumerate(informations):
            shares[cells, column] = np.einsum("pij,pij->p", covariance, information)[pattern] / max(n_dims, 1)

        start = prior[cells].mean
        local = [modality[cells] for modality in evidence]
        pull = np.sum([each.weigh(each.residual(start)) @ each.observation for each in local], axis=0)
        step = _times_own_matrix(covariance, pattern, pull)
        state = start + step
        mean[cells] = state
        distance = np.einsum("ni,ni->n", step, times(of_cells(prior_precision, pattern), step))
        for each in local:
            residual = each.residual(state)
            distance += np.einsum("ni,ni->n", residual, each.weigh(residual))
        misfit[cells] = distance
    return Posterior(mean, shares, misfit, log_gain)


def precision_terms(
    prior: Prior, evidence: Sequence[Evidence], per_cell: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield `(cells, pattern, terms)`: the precision of `cells[i]` is `terms[:, pattern[i]].sum(axis=0)`.

    The first term is the prior's; one per modality follows. The caller makes `per_cell` values for each cell.
    """
    for cells, examples, pattern in _chunks(prior, evidence, per_cell):
        informations = [modality[examples].information() for modality in evidence]
        prior_precision = invert(of_cells(prior.covariance, examples))
        yield cells, pattern, np.stack(np.broadcast_arrays(prior_precision, *informations))


def covariances(prior: Prior, evidence: Sequence[Evidence], axes: np.ndarray | None = None) -> np.ndarray:
    """Each cell's posterior covariance of `axes @ state`; of the whole state by default."""
    width = prior.n_dims if axes is None else len(axes)
    result = np.empty((len(evidence[0].scale), width, width))
    for cells, pattern, terms in precision_terms(prior, evidence, width**2):
        covariance = invert(terms.sum(axis=0))
        result[cells] = (covariance if axes is None else axes @ covariance @ axes.T)[pattern]
    return result


def mean_covariances(prior: Prior, evidence: Sequence[Evidence], masks: np.ndarray) -> np.ndarray:
    """The mean posterior covariance of the cells in each row of `masks`."""
    total = np.zeros((len(masks), prior.n_dims, prior.n_dims))
    for cells, pattern, terms in precision_terms(prior, evidence):
        counts = [np.bincount(pattern, mask[cells]) for mask in masks]
        total += np.tensordot(counts, invert(terms.sum(axis=0)), 1)
    return total / masks.sum(axis=1)[:, None, None]


def variances(prior: Prior, evidence: Sequence[Evidence], axes: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Each cell's posterior variances of `slopes @ axes @ state`, for when there are very many slopes."""
    result = np.empty((len(evidence[0].scale), len(slopes)), slopes.dtype)
    for cells, pattern, terms in precision_terms(prior, evidence, len(slopes)):
        distinct = (axes @ invert(terms.sum(axis=0)) @ axes.T).astype(slopes.dtype)
        result[cells] = np.einsum("pfi,fi->pf", slopes @ distinct, slopes)[pattern]
    return result


def _chunks(
    prior: Prior, evidence: Sequence[Evidence], per_cell: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield cells, one example cell for each distinct covariance among them, and each cell's example."""
    pattern = _patterns(prior, evidence)
    order = np.argsort(pattern, kind="stable")
    pattern = pattern[order]
    width = max(prior.n_dims, *(modality.reading.shape[1] for modality in evidence), 8)
    n_values = min(_CHUNK_VALUES, settings.memory // 256)  # a few dozen arrays of this size are alive at once
    many_cells = np.arange(0, len(order), max(n_values // max(width, per_cell), 1))
    many_patterns = np.arange(0, pattern.max(initial=-1) + 1, max(n_values // width**2, 1))
    starts = np.union1d(many_cells, np.searchsorted(pattern, many_patterns))
    for start, stop in progress(list(zip(starts, [*starts[1:], len(order)], strict=False)), "Fusing"):
        local = pattern[start:stop] - pattern[start]
        cells = order[start:stop]
        yield cells, cells[np.flatnonzero(np.diff(local, prepend=-1))], local


def _patterns(prior: Prior, evidence: Sequence[Evidence]) -> np.ndarray:
    """Number the cells from 0 so that equal numbers mean equal covariances."""
    n_cells = len(evidence[0].scale)
    matrices = [prior.covariance, *(modality.precision for modality in evidence if modality.panel is None)]
    if any(each.ndim == 3 for each in matrices):
        return np.arange(n_cells)
    pattern = np.zeros(n_cells, np.intp)
    panels = [modality.panel for modality in evidence if modality.panel is not None]
    for values in (*(modality.scale for modality in evidence), *panels):
        levels, level = np.unique(values, return_inverse=True)
        pattern = np.unique(pattern * len(levels) + level, return_inverse=True)[1]
    return pattern


@compiled
def _times_own_matrix(matrices: np.ndarray, pattern: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    # Indexing `matrices[pattern]` in NumPy would copy k x k values per cell.
    result = np.zeros_like(vectors)
    for cell in range(len(vectors)):
        matrix = matrices[pattern[cell]]
        for i in range(len(matrix)):
            total = 0.0
            for j in range(len(matrix)):
                total += matrix[i, j] * vectors[cell, j]
            result[cell, i] = total
    return result

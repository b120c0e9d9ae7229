"""What the prior and each modality contribute to a posterior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from .evidence import Evidence, Prior, invert
from .posterior import precision_terms


class Contributions(NamedTuple):
    """Means over each group of cells. The axes are groups x sources (the prior first), then state axes."""

    share: np.ndarray
    trace_share: np.ndarray
    area: np.ndarray
    fused_area: np.ndarray
    gain: np.ndarray
    gain_over_best: np.ndarray
    axis_share: np.ndarray
    axis_precision: np.ndarray


def average_contributions(
    prior: Prior, evidence: Sequence[Evidence], groups: np.ndarray, dims: np.ndarray
) -> Contributions:
    """Average over each group of cells (numbered from 0). Areas are of 1-sigma ellipses on any `dims`."""
    n_groups = groups.max() + 1
    sums = [0.0] * len(Contributions._fields)
    counts = [0.0] * len(Contributions._fields)
    for cells, pattern, terms in precision_terms(prior, evidence):
        members = sparse.csr_array(
            (np.ones(len(cells)), (groups[cells], pattern)), (n_groups, terms.shape[1])
        )
        for index, values in enumerate(_of_patterns(terms.swapaxes(0, 1), dims)):
            flat = values.reshape(len(values), -1)
            shape = (n_groups, *values.shape[1:])
            sums[index] += (members @ np.nan_to_num(flat)).reshape(shape)
            counts[index] += (members @ ~np.isnan(flat)).reshape(shape)
    return Contributions(
        *(total / np.where(count, count, np.nan) for total, count in zip(sums, counts, strict=True))
    )


def spans_state(information: np.ndarray) -> np.ndarray:
    """Whether each matrix of information determines every axis of the state without a prior."""
    scale = np.sqrt(np.diagonal(information, axis1=-2, axis2=-1))
    scale = np.where(scale > 0, scale, 1)
    return np.linalg.eigvalsh(information / scale[..., :, None] / scale[..., None, :])[..., 0] > 1e-9


def _of_patterns(terms: np.ndarray, dims: np.ndarray) -> Contributions:
    """`terms` is patterns x sources x k x k."""
    covariance = invert(terms.sum(axis=1))
    diagonal = np.diagonal(terms, axis1=2, axis2=3)
    trace = diagonal.sum(axis=2)
    area = np.full(trace.shape, np.nan)
    if len(dims):
        alone = terms + ~spans_state(terms)[..., None, None] * terms[:, :1]
        alone[:, 0] = terms[:, 0]
        area[trace > 0] = _area(invert(alone), dims)[trace > 0]
    fused_area = np.broadcast_to(_area(covariance, dims)[:, None], area.shape) if len(dims) else area
    return Contributions(
        share=np.einsum("pij,psij->ps", covariance, terms) / terms.shape[-1],
        trace_share=trace / trace.sum(axis=1, keepdims=True),
        area=area,
        fused_area=fused_area,
        gain=area / fused_area,
        gain_over_best=np.fmin.reduce(area[:, 1:], axis=1, keepdims=True) / fused_area,
        axis_share=diagonal / diagonal.sum(axis=1, keepdims=True),
        axis_precision=diagonal,
    )


def _area(covariance: np.ndarray, dims: np.ndarray) -> np.ndarray:
    unit_ball = np.pi ** (len(dims) / 2) / special.gamma(len(dims) / 2 + 1)
    return unit_ball * np.sqrt(np.linalg.det(covariance[..., dims[:, None], dims]))

"""Axes of a designed panel, where what a single marker shows is signal too."""

import numpy as np
from scipy import linalg

from ...._matrix.blocks import dense
from ...._numerics.blocks import Block
from ...._numerics.pca import pca
from . import constants
from .observed import Observed, distinct_patterns
from .spectrum import population_variances


def marker_axes(
    values: Block,
    sample: Observed,
    row_weights: np.ndarray,
    noise: np.ndarray,
    *,
    is_centred: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the components of `values`, and each one's ratio of true to sample variance.

    Markers that the same cells of `sample` have get components of their own. A smaller panel then reads some
    exactly and the others not at all, and what one of its markers alone shows is not spread over the rest.
    """
    groups = _marker_groups(sample)
    max_rank = min(constants.MAX_RANK, 2 * constants.MAX_RANK // len(groups))
    weights = []
    shrinkage = []
    for columns in groups:
        n_lacking = sample.lacks(np.bincount(columns, minlength=len(noise)))
        own_rows = row_weights * (n_lacking <= max(len(columns) / 2, n_lacking.min()))
        own_rows /= own_rows.sum()
        logs = dense(values)[:, columns]
        scales = (noise[columns] + constants.MARKER_NOISE_FLOOR * noise[columns].mean()) ** -0.25
        ratios = logs - is_centred * logs.mean(axis=1, keepdims=True)
        found = pca(ratios, max_rank, rng, row_weights=own_rows, column_scales=scales)
        true = population_variances(found.variances, noise[columns] * scales**2, 1 / (own_rows @ own_rows))
        own = found.vectors[:, : len(true)] * scales[:, None]
        weights.append(own - is_centred * own.mean(axis=0))
        shrinkage.append(true / found.variances[: len(true)])
    return linalg.block_diag(*weights)[np.argsort(np.concatenate(groups))], np.concatenate(shrinkage)


def _marker_groups(sample: Observed) -> list[np.ndarray]:
    """The largest groups; the markers of any other join the first."""
    sizes = np.bincount(sample.pattern, minlength=sample.gaps.shape[0])
    panels = np.flatnonzero(sizes >= constants.PANEL_CELLS)
    _, group = distinct_patterns(sample.gaps[panels].T.tocsr())
    n_markers = np.bincount(group)
    largest = np.argsort(-n_markers, kind="stable")[: constants.MOST_GROUPS]
    others = [number for number in largest[1:] if n_markers[number] >= constants.GROUP_MARKERS]
    return [np.flatnonzero(~np.isin(group, others)), *(np.flatnonzero(group == number) for number in others)]

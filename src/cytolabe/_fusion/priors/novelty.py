"""How unlike the reference's cells of its label a cell is.

One cell's noise hides a new type that is close to a known one, but the mean of similar cells shows it. Cells
are compared within a label and under its prior, so neither a label's share nor a cell's depth looks new.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ..._numerics.moments import squared_norms
from ..._numerics.neighbors import nearest, nearest_index
from ..._numerics.sampling import sample
from ..._runtime.progress import progress
from ..._runtime.threads import on_all_cores
from ..gaussian.evidence import Evidence, Prior, invert, matrix_power
from . import constants
from .populations import equal_rows


def novelties(
    query: Sequence[Evidence],
    query_labels: np.ndarray,
    reference: Sequence[Evidence],
    reference_labels: np.ndarray,
    populations: Prior,
    rng: np.random.Generator,
) -> np.ndarray:
    """A squared distance over what chance would give, so about 1 or less for a known type."""
    result = np.full(len(query_labels), np.nan, np.float32)
    outlying = special.chdtri(populations.n_dims, constants.OUTLIERS)
    members = {
        label: np.flatnonzero(query_labels == label) for label in np.unique(query_labels[query_labels >= 0])
    }
    sampled = {label: sample(len(cells), rng, constants.LANDMARKS) for label, cells in members.items()}

    def score(label: int) -> None:
        prior = Prior(populations.mean[label], populations.covariance[label])
        known = _deviations(prior, reference, np.flatnonzero(reference_labels == label))
        cells = members[label]
        deviations = _deviations(prior, query, cells)
        landmarks = deviations[sampled[label]]
        # Small crowds reach the label's fringe, as a larger query's do. Faint readings stay at its mean.
        sizes = [constants.CROWD >> halvings for halvings in range(constants.CROWD.bit_length())]
        usual = np.vstack([*_crowd_means(known, sizes), np.zeros_like(known[:1])])
        [crowds] = _crowd_means(landmarks, [constants.CROWD])
        chance = sum(1 / min(constants.CROWD, len(each)) for each in (known, landmarks))
        of_crowds = nearest(usual, crowds, 1).distances[:, 0] ** 2 / (chance * prior.n_dims)
        of_cells = squared_norms(deviations) / outlying
        result[cells] = np.maximum(of_crowds[nearest_index(landmarks, deviations)], of_cells)

    on_all_cores(score, progress(members, "Looking for new types"))
    return result


def _deviations(prior: Prior, evidence: Sequence[Evidence], cells: np.ndarray) -> np.ndarray:
    """The states of `cells` under a label's prior, from its mean and in its standard deviations."""
    deviations = np.zeros((len(cells), prior.n_dims), np.float32)
    whiten = matrix_power(prior.covariance, -0.5)
    panels = [each.panel[cells] for each in evidence if each.panel is not None]
    for alike in equal_rows([*panels, *(each.scale[cells] for each in evidence)]):
        examples = [each[cells[alike[:1]]] for each in evidence]
        covariance = invert(whiten @ whiten + sum(each.information()[0] for each in examples))
        for each, example in zip(evidence, examples, strict=True):
            if example.scale[0]:
                gain = example.cell_precision()[0] @ each.observation @ covariance @ whiten
                residual = each.reading[cells[alike]] - (each.observation @ prior.mean).astype(np.float32)
                deviations[alike] += residual @ gain.astype(np.float32)
    return deviations


def _crowd_means(points: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    crowds = points[nearest(points, points, max(sizes)).indices]
    return [crowds[:, :size].mean(axis=1) for size in sizes]

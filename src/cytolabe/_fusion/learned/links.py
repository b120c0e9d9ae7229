"""Whether the cells that two modalities share really link them, and how."""

from collections.abc import Sequence
from itertools import combinations
from typing import NoReturn

import numpy as np
from scipy import special, stats
from scipy.sparse.csgraph import connected_components

from ..._numerics.moments import group_means
from ..._numerics.sampling import SAMPLE_SIZE
from ..gaussian.canonical import canonical_pairs
from . import constants
from .batches import Batches
from .layout import presence
from .sensor.readings import Readings

CAUSES = (
    "Either the barcodes are paired wrongly, or one assay failed and holds only background. Check how "
    "obs_names were matched, or leave the failed assay out of `modalities`."
)


def check_links(
    names: Sequence[str], readings: Sequence[Readings], batches: Sequence[Batches], priority: np.ndarray
) -> None:
    """Refuse modalities that nothing ties to the others: they would be fused as if they were one cell's."""
    present = presence(readings)
    varying = [index for index, each in enumerate(readings) if has_signal(each)]
    shared = present.T.astype(float) @ present
    order = np.argsort(priority)
    linked = np.zeros(shared.shape, bool)
    for one, other in combinations(varying, 2):
        if shared[one, other] < constants.FEWEST_LINKING_CELLS:
            # A study too small to be tested is taken at its word.
            linked[one, other] = 2 * shared[one, other] >= max(shared[one, one], shared[other, other])
        else:
            cells = order[(present[:, one] & present[:, other])[order]][:SAMPLE_SIZE]
            linked[one, other] = _beats_chance(readings[one], readings[other], cells, batches)
    n_groups, groups = connected_components(linked[np.ix_(varying, varying)], directed=False)
    if n_groups > 1:
        is_main = groups == np.bincount(groups).argmax()
        main = np.array(varying)[is_main]
        odd = np.array(varying)[~is_main][0]
        _refuse(names[odd], [names[each] for each in main], int(shared[odd, main].max()))


def linked_correlation(sample: np.ndarray, one: np.ndarray, other: np.ndarray, n_cells: int) -> np.ndarray:
    """The correlation of two whitened readings, without the canonical pairs that chance would give.

    `one` and `other` are their covariances over all cells, and `sample` that of both in the cells they share.
    """
    left, right = (leading_axes(each, n_cells) for each in (one, other))
    if not (left.size and right.size):
        return np.zeros((len(one), len(other)))
    first = slice(len(one))
    second = slice(len(one), None)
    pairs = canonical_pairs(
        left.T @ sample[first, first] @ left,
        right.T @ sample[second, second] @ right,
        left.T @ sample[first, second] @ right,
    )
    a = left.shape[1] / n_cells
    b = right.shape[1] / n_cells
    chance = np.sqrt(a * (1 - b)) + np.sqrt(b * (1 - a))
    real = np.where(pairs.correlations > chance, pairs.correlations, 0)
    return left @ pairs.left * real @ (right @ pairs.right).T


def leading_axes(covariance: np.ndarray, n_cells: int) -> np.ndarray:
    """As many as so many cells can link."""
    variances, axes = np.linalg.eigh(covariance)
    axes = axes[:, variances > 1e-10 * variances.max(initial=0)]
    return axes[:, ::-1][:, : n_cells // constants.CELLS_PER_LINKED_AXIS]


def has_signal(readings: Readings) -> bool:
    """Whether some axis varies at least twice as much as the noise."""
    cells = np.flatnonzero(readings.precision > 0)[:: 1 + len(readings.values) // constants.JOINT_CELLS]
    if not len(cells):
        return False
    weights = np.minimum(readings.precision[cells], 1)
    values = readings.values[cells] - np.average(readings.values[cells], axis=0, weights=weights)
    return bool((weights @ values**2 > 2 * weights @ (1 / readings.precision[cells])).any())


def _beats_chance(one: Readings, other: Readings, cells: np.ndarray, batches: Sequence[Batches]) -> bool:
    """Pillai's test, on the few leading axes and on many. Sharing a batch is no link."""
    left, right = (_ranked_components(each.values[cells], batches, cells) for each in (one, other))
    squares = (left.T @ right) ** 2
    freedom = max(len(cells) - sum(len(np.unique(each.codes[cells])) - 1 for each in batches) - 1, 1)
    blocks = [squares[:width, :width] for width in (1, 3, 10, None)]
    chances = [special.chdtrc(block.size, freedom * block.sum()) for block in blocks if block.size]
    return min(chances, default=0) < constants.CHANCE_OF_FALSE_LINK


def _ranked_components(values: np.ndarray, batches: Sequence[Batches], cells: np.ndarray) -> np.ndarray:
    """Orthonormal scores of the leading axes. As ranks, so that no two outliers make a link by meeting."""
    values = _centred(values.astype(np.float64), batches, cells)
    scores = values @ leading_axes(values.T @ values, len(values))
    return np.linalg.qr(_centred(stats.rankdata(scores, axis=0), batches, cells))[0]


def _centred(values: np.ndarray, batches: Sequence[Batches], cells: np.ndarray) -> np.ndarray:
    for each in batches:
        values = values - group_means(values, each.codes[cells])[each.codes[cells]]
    return values - values.mean(axis=0)


def _refuse(name: str, others: list[str], n_shared: int) -> NoReturn:
    if not n_shared:
        raise ValueError(
            f"Modality {others[0]!r} shares no measured cells with {name!r}, so nothing links them. Fusion "
            "needs some cells that were measured in both; fuse unpaired assays each by itself."
        )
    if n_shared < constants.FEWEST_LINKING_CELLS:
        raise ValueError(
            f"Modality {name!r} shares only {n_shared} measured cells with {others}, too few to link them: "
            f"it takes {constants.FEWEST_LINKING_CELLS}. Add paired cells, or leave it out of `modalities`."
        )
    raise ValueError(
        f"Modality {name!r} agrees with {others} no better than chance, in the {n_shared:,} cells that they "
        f"share. {CAUSES}"
    )

"""How one batch's cells lie shifted from others, judged by pairs of mutual nearest neighbours.

Pairs need not be a fair sample of either side, so the two may hold any mix of cell types.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from ..._numerics.kmeans import kmeans
from ..._numerics.moments import group_means, squared_norms
from ..._numerics.neighbors import nearest
from ..._numerics.pca import Eigenpairs
from . import constants
from .layout import directions


class MutualPairs(NamedTuple):
    """The positions of paired cells on each side, and how many cells' worth of evidence each pair is."""

    cells: np.ndarray
    partners: np.ndarray
    weights: np.ndarray


class Match(NamedTuple):
    """One shift for a whole batch, the squared gap that it closes, and how well the two sides then agree.

    `agreement` is the share of the variance between clusters that paired clusters have in common.
    """

    shift: np.ndarray
    squared_gap: float
    agreement: float

    @property
    def is_confirmed(self) -> bool:
        """Some shift lays any one type on any other. Only the true one lays several types on their like."""
        return self.agreement > constants.CONFIRMING_AGREEMENT


def match_batch(points: np.ndarray, others: np.ndarray, rng: np.random.Generator) -> Match | None:
    """How all `points` lie shifted from `others`; None if the two seem to have no cell type in common."""
    unshared = _unshared_axes(_covariance(points), _covariance(others))
    # Between noisy cells, the nearest are those of whichever type is commonest; between centres, their like.
    own, theirs = (
        find_centres(each, constants.COARSE_CLUSTERS, rng, fewest=constants.STATES)
        for each in (points, others)
    )
    # From no shift, unequal mixes of types do not mislead. From the means, a shift of any length is found.
    near = _settle(own, theirs, np.zeros(points.shape[1], np.float32), unshared)
    far = _settle(own, theirs, points.mean(axis=0) - others.mean(axis=0), unshared)
    if far.is_confirmed and far.agreement > constants.CLEARLY_BETTER * near.agreement:
        return far
    # A gap longer than the cells' whole spread is as likely that between two types.
    return near if near.is_confirmed or near.squared_gap <= _larger_variance(points, others) else None


def find_centres(points: np.ndarray, most: int, rng: np.random.Generator, *, fewest: int = 1) -> np.ndarray:
    """The centres of as many clusters as there are cells for."""
    count = np.clip(len(points) // constants.CELLS_PER_CLUSTER, min(fewest, len(points)), most)
    return kmeans(points, count, rng).centres


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Points x centres. An axis that is NaN in a point, or in the centres, is left out."""
    seen = ~np.isnan(points) & ~np.isnan(centres[0])
    points = np.where(seen, points, 0)
    centres = np.nan_to_num(centres)
    return squared_norms(points)[:, None] - 2 * points @ centres.T + seen @ centres.T**2


def state_memberships(points: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Points x states, each row summing to 1."""
    closeness = -constants.STATE_SHARPNESS * np.log(np.maximum(squared_distances(points, states), 1e-12))
    return special.softmax(closeness, axis=1).astype(np.float32)


def state_shifts(points: np.ndarray, others: np.ndarray, match: Match, states: np.ndarray) -> np.ndarray:
    """A shift for each of the `states`, drawn towards that of the whole batch."""
    shift = match.shift
    memberships = state_memberships(points, states)
    center = others.mean(axis=0)
    targets = directions(others - center)
    isolation = _isolation(directions(points - shift - center), targets, memberships)
    doubt = 1 + isolation**constants.ISOLATION_POWER
    own = _covariance(points)
    theirs = _covariance(others)
    overall = np.linalg.eigh((own + theirs) / 2)
    unshared = _unshared_axes(own, theirs)
    local = [np.linalg.eigh(_covariance(points, weights**2)) for weights in memberships.T]
    ridge = np.diag(constants.STATE_SHRINKAGE * doubt)

    shifts = np.tile(shift, (len(states), 1))
    for _ in range(constants.STATE_ROUNDS):
        pairs = _mutual_pairs(directions(points - memberships @ shifts - center), targets, constants.PARTNERS)
        gaps = points[pairs.cells] - others[pairs.partners]
        design = memberships[pairs.cells]
        shift = np.average(gaps, axis=0, weights=pairs.weights * (design @ (1 / doubt)))
        weighted = design.T * pairs.weights
        deviations = np.linalg.solve(weighted @ design + ridge, weighted @ (gaps - shift))
        usual = np.median(squared_norms(memberships @ deviations)) / len(shift)
        if not match.is_confirmed:
            shift = match.shift + (shift - match.shift) @ _without_drift(shift, unshared)
        for state, deviation in enumerate(_damp(deviations, *overall, usual)):
            shifts[state] = shift + _damp(deviation, *local[state], usual)
    return shifts


def local_covariances(points: np.ndarray, others: np.ndarray, centres: np.ndarray) -> list[np.ndarray]:
    """Each side's covariance within the clusters, taken in the mix of clusters that both sides have."""
    labels = [squared_distances(each, centres).argmin(axis=1) for each in (points, others)]
    freedoms = np.array([np.bincount(each, minlength=len(centres)) - 1 for each in labels]).clip(0)
    shared = freedoms.min(axis=0)
    scatters = []
    for values, own, freedom in zip((points, others), labels, freedoms, strict=True):
        residuals = values - group_means(values, own)[own]
        scatters.append(residuals.T * (shared / np.maximum(freedom, 1))[own] @ residuals)
    # Few cells show no difference: both sides are drawn towards one covariance.
    usual = np.diag(np.diag(scatters[0] + scatters[1])) / max(2 * shared.sum(), 1) + 1e-12 * np.eye(
        len(centres.T)
    )
    return [each + constants.SPREAD_SHRINKAGE * usual for each in scatters]


def _isolation(points: np.ndarray, others: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """How far each state lies from the other side, over how far the batch's states usually do.

    Well above 1, the state is probably one that only this batch holds.
    """
    own = nearest(points, points, constants.SPACING_NEIGHBORS + 1).distances[:, -1]
    across = nearest(others, points, constants.SPACING_NEIGHBORS).distances[:, -1]
    excess = np.maximum((across / np.maximum(own, 1e-6)) ** 2 - 1, 0)
    states = memberships.argmax(axis=1)
    of_states = ndimage.labeled_comprehension(
        excess, states, range(memberships.shape[1]), np.median, float, 0
    )
    usual = np.median(of_states[states])
    # Where all states lie far off, they also differ more in how far.
    limit = constants.USUAL_EXCESS + usual * (1 + usual)
    return of_states / limit


def _larger_variance(one: np.ndarray, other: np.ndarray) -> float:
    return max(one.var(axis=0).sum(), other.var(axis=0).sum())


def _covariance(points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    weights = np.ones(len(points), np.float32) if weights is None else weights
    centred = points - weights @ points / weights.sum()
    return centred.T * weights @ centred / weights.sum()


def _damp(deviations: np.ndarray, variances: np.ndarray, axes: np.ndarray, usual: float) -> np.ndarray:
    """Drop what lies along axes on which cells differ far more than the `usual` squared deviation.

    A gap along such an axis more likely means that two related types were paired.
    """
    limit = max(variances.mean(), constants.PROTECTED_OVER_SHIFTS * usual)
    return deviations @ axes * _below(variances, limit) @ axes.T


def _unshared_axes(one: np.ndarray, other: np.ndarray) -> Eigenpairs:
    """The axes along which only one of two covariances is wide, as a whole sample is beside a sorted lane."""
    excess = np.zeros_like(one)
    for wide, narrow in ((one, other), (other, one)):
        variances, axes = np.linalg.eigh(wide - constants.WIDER * narrow)
        excess += axes * np.maximum(variances, 0) @ axes.T
    return Eigenpairs(*np.linalg.eigh(excess))


def _without_drift(shift: np.ndarray, unshared: Eigenpairs) -> np.ndarray:
    """A matrix that drops the part of a shift along `unshared` axes, unless it is large on all axes.

    Along them, pairs draw the narrow side towards the wide side's commonest types.
    """
    variances, axes = unshared
    usual = np.median((shift @ axes) ** 2) / special.chdtri(1, 0.5)
    return (axes * _below(variances, constants.UNSHARED_OVER_SHIFTS * usual) @ axes.T).astype(np.float32)


def _below(values: np.ndarray, limit: float) -> np.ndarray:
    """A smooth step: 0.94 at half of the limit, and 0.06 at twice it."""
    return 1 / (1 + (values.astype(np.float64) / max(limit, 1e-12)) ** 4)


def _settle(points: np.ndarray, others: np.ndarray, shift: np.ndarray, unshared: Eigenpairs) -> Match:
    """Refine a shift until the pairs coincide on average."""
    for _ in range(constants.COARSE_ROUNDS):
        pairs = _mutual_pairs(points - shift, others, 1)
        shares = (pairs.weights / pairs.weights.sum()).astype(np.float32)
        own = points[pairs.cells]
        theirs = others[pairs.partners]
        gap = shares @ (own - theirs)
        shift = gap @ _without_drift(gap, unshared)
    in_common = shares @ ((own - shares @ own) * theirs).sum(axis=1)
    return Match(shift, gap @ gap, in_common / max(_larger_variance(points, others), 1e-12))


def _mutual_pairs(points: np.ndarray, others: np.ndarray, n_nearest: int) -> MutualPairs:
    forward = nearest(others, points, n_nearest)
    backward = nearest(points, others, n_nearest)
    reach = backward.distances[forward.indices, -1]
    cells, ranks = np.nonzero((forward.distances <= reach) | np.isclose(forward.distances, reach, 1e-4, 1e-3))
    partners = forward.indices[cells, ranks]
    distances = forward.distances[cells, ranks] ** 2
    weights = np.maximum(distances / max(np.median(distances), 1e-12), 1) ** -constants.MISMATCH_DECAY
    # A cell counts once, however many partners it has.
    weights /= np.maximum(np.bincount(cells)[cells], np.bincount(partners)[partners])
    return MutualPairs(cells, partners, weights)

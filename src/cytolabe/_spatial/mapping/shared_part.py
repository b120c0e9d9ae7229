"""Find the part of the tissue that cells and atlas share, and put the cells on the atlas's scale there.

Standardising each side by itself is right only for two fair samples of one tissue: it makes a sorted type
look average. A marker's mean in the cells, over its mean in the atlas, is its efficiency times the effect of
the two make-ups. Efficiencies differ from marker to marker, while a make-up moves all of a type's markers
together. So groups of similar rows are reweighted on both sides until those ratios are as alike as they get.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._numerics.moments import column_moments, group_means, paired_gain, squared_norms
from ..._numerics.pca import leading_eigenpairs, pca
from ..._numerics.sampling import sample
from ..._runtime.threads import on_all_cores, split
from ..._transport.cost import CorrelationCost
from ..._transport.plan import Plan
from ..._transport.scalers import QuantileMap, Scaler, Standardizer
from .constants import (
    FEWEST_FOR_LEVELS,
    LEVEL_FLOOR,
    MAKE_UP_PENALTY,
    N_FOLDS,
    N_GROUP_AXES,
    N_GROUPS,
    ROWS_FOR_SHARED_PART,
    ROWS_PER_GROUP,
    VARIANCE_FLOOR,
)

_MOST_STEPS = 60
_FLAT_SLOPE = 0.02  # in nats
_ROWS_AT_ONCE = 32_768
_LEAST_MAKE_UP = 1e-3  # no site is closed
_LEAST_VARIANCE = 1e-4  # of the log ratios, which are all 0 for a copy of the atlas


class Groups(NamedTuple):
    """A sample of one side's `rows`, the group of each, and the groups' log shares and mean markers.

    `membership(values)` is a plan of any of that side's rows onto the groups.
    """

    rows: np.ndarray
    labels: np.ndarray
    log_shares: np.ndarray
    means: np.ndarray
    membership: Callable[[np.ndarray], Plan]


class Rescaling(NamedTuple):
    """What takes cells from their own standard scale to the atlas's: `scaled * stretch + shift`."""

    stretch: np.ndarray
    shift: np.ndarray

    def after(self, scaler: Scaler) -> Scaler:
        """The scaler that makes this move too."""
        if isinstance(scaler, QuantileMap):
            return replace(scaler, targets=scaler.targets * self.stretch[:, None] + self.shift[:, None])
        scale = scaler.scale / self.stretch
        limit = scaler.limit * self.stretch + np.abs(self.shift)
        return Standardizer(scaler.center - self.shift * scale, scale, limit)


@dataclass(frozen=True)
class SharedPart:
    """Both sides' groups, and their log shares in the part that is shared: the cells', then the sites'."""

    cells: Groups
    sites: Groups
    log_shares: list[np.ndarray]

    @classmethod
    def fit(
        cls,
        cells: np.ndarray,
        sites: np.ndarray,
        density: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
    ) -> "SharedPart | None":
        """From the markers as measured; `None` if too few have levels, as scaled values do not."""
        has_level = (cells.min(axis=0) >= 0) & (sites.min(axis=0) >= 0)
        if has_level.sum() < FEWEST_FOR_LEVELS:
            return None
        sides = [
            (values, mass, sample(len(values), rng, ROWS_FOR_SHARED_PART))
            for values, mass in ((cells, np.ones(len(cells))), (sites, density))
        ]
        cell_groups, site_groups = on_all_cores(lambda side: _group(*side, weights, has_level), sides)
        every_marker = np.ones(has_level.sum(), bool)
        return cls(cell_groups, site_groups, _match_levels([cell_groups, site_groups], every_marker))

    def gain(self) -> float:
        """In standard errors, how much more alike it makes the ratios of markers that it never saw."""
        sides = [self.cells, self.sites]
        before = _log_ratios(sides, [side.log_shares for side in sides])
        after = np.empty(len(before))
        # Dealt by ratio, the folds are alike, and the markers' names and order have no say.
        folds = np.argsort(np.argsort(before)) % N_FOLDS
        for fold in range(N_FOLDS):
            ratios = _log_ratios(sides, _match_levels(sides, folds != fold))
            after[folds == fold] = ratios[folds == fold] - ratios[folds != fold].mean()
        return paired_gain((before - before.mean()) ** 2, after**2)

    def make_up(self, sites: np.ndarray) -> np.ndarray:
        """How much likelier than under the atlas's density a cell is to come from each of these sites.

        Only the cells of the shared part are known to come from its sites; the others may be from anywhere.
        """
        overlap = np.exp(np.minimum(self.cells.log_shares, self.log_shares[0])).sum()
        of_groups = overlap * np.exp(self.log_shares[1] - self.sites.log_shares) + 1 - overlap
        parts = (
            self.sites.membership(sites[rows]).apply(of_groups) for rows in split(len(sites), _ROWS_AT_ONCE)
        )
        return np.maximum(np.concatenate(list(parts)), _LEAST_MAKE_UP)

    def move(self, cells: np.ndarray, sites: np.ndarray) -> Rescaling:
        """From the same rows, scaled: what gives both sides one mean and variance over the shared part."""
        cell_mean, cell_variance = _moments(cells, self.cells, self.log_shares[0])
        site_mean, site_variance = _moments(sites, self.sites, self.log_shares[1])
        stretch = np.sqrt((site_variance + VARIANCE_FLOOR) / (cell_variance + VARIANCE_FLOOR))
        return Rescaling(stretch.astype(np.float32), (site_mean - cell_mean * stretch).astype(np.float32))


def _group(
    values: np.ndarray, mass: np.ndarray, rows: np.ndarray, weights: np.ndarray, has_level: np.ndarray
) -> Groups:
    values = values[rows]
    scaler = Standardizer.fit(values)
    points = CorrelationCost().embed(scaler(values), weights)
    axes = pca(points, N_GROUP_AXES, np.random.default_rng(0)).vectors.astype(np.float32)
    scores = points @ axes
    labels = _bisect(scores, min(N_GROUPS, len(rows) // ROWS_PER_GROUP))
    centres = group_means(scores, labels)
    variance = np.mean((scores - centres[labels]) ** 2) + _LEAST_VARIANCE
    log_shares = np.log(np.bincount(labels, mass[rows]) / mass[rows].sum())
    means = group_means(values, labels)[:, has_level]
    overall = np.exp(log_shares) @ means
    floor = LEVEL_FLOOR * (np.median(overall) or overall.mean() or 1)

    def membership(others: np.ndarray) -> Plan:
        potential = log_shares - squared_norms(centres) / (2 * variance)
        return Plan(CorrelationCost().embed(scaler(others), weights) @ axes, centres / variance, potential)

    return Groups(rows, labels, log_shares, means + floor, membership)


def _bisect(points: np.ndarray, count: int) -> np.ndarray:
    """Labels of up to `count` groups: the widest is cut across its longest axis, which needs no seed."""
    labels = np.zeros(len(points), int)
    widths = [np.inf]
    while len(widths) < count:
        widest = int(np.argmax(widths))
        members = np.flatnonzero(labels == widest)
        group = points[members]
        group -= group.mean(axis=0)
        is_beyond = group @ leading_eigenpairs(group.T @ group, 1).vectors[:, 0] > 0
        if is_beyond.all() or not is_beyond.any():
            break
        labels[members[is_beyond]] = len(widths)
        widths[widest] = _scatter(group[~is_beyond])
        widths.append(_scatter(group[is_beyond]))
    return labels


def _scatter(points: np.ndarray) -> float:
    total = points.sum(axis=0)
    return float(np.vdot(points, points) - total @ total / len(points))


def _log_ratios(sides: list[Groups], log_shares: list[np.ndarray]) -> np.ndarray:
    cells, sites = (np.exp(shares) @ side.means for side, shares in zip(sides, log_shares, strict=True))
    return np.log(cells / sites)


def _match_levels(sides: list[Groups], used: np.ndarray) -> list[np.ndarray]:
    """The likeliest log shares, if the `used` markers' log efficiencies are normal, of unknown variance."""
    from scipy.optimize import minimize  # it is slow to import

    sides = [side._replace(means=side.means[:, used]) for side in sides]
    n_cell_groups = len(sides[0].means)

    def log_shares_of(logits: np.ndarray) -> list[np.ndarray]:
        return [part - np.logaddexp.reduce(part) for part in (logits[:n_cell_groups], logits[n_cell_groups:])]

    def objective(logits: np.ndarray) -> tuple[float, np.ndarray]:
        log_shares = log_shares_of(logits)
        errors = _log_ratios(sides, log_shares)
        errors -= errors.mean()
        variance = errors @ errors / len(errors) + _LEAST_VARIANCE
        value = len(errors) / 2 * np.log(variance)
        gradients = []
        for sign, side, logs in zip((1, -1), sides, log_shares, strict=True):
            shares = np.exp(logs)
            penalty = MAKE_UP_PENALTY * (logs - side.log_shares)
            slope = sign / variance * side.means @ (errors / (shares @ side.means)) + penalty
            value += shares @ penalty
            gradients.append(shares * (slope - shares @ slope))
        return value, np.concatenate(gradients)

    start = np.concatenate([side.log_shares for side in sides])
    options = {"maxiter": _MOST_STEPS, "gtol": _FLAT_SLOPE}
    return log_shares_of(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)


def _moments(values: np.ndarray, groups: Groups, log_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    row_weights = (np.exp(log_shares) / np.bincount(groups.labels))[groups.labels]
    return column_moments(values[groups.rows], row_weights)

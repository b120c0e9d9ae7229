"""How one batch's readings of one modality are brought onto those of other cells."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..gaussian.evidence import matrix_power
from . import constants
from .layout import companions, in_blocks, presence, side_by_side, spans_of
from .matching import (
    find_centres,
    local_covariances,
    match_batch,
    squared_distances,
    state_memberships,
    state_shifts,
)
from .sensor.readings import Readings


@dataclass(frozen=True)
class Move:
    """A shift for each of the batch's `states`, and then a `rescaling` about the nearest of the `clusters`.

    Both kinds of centre are readings of all modalities side by side, NaN in those that played no part.
    """

    states: np.ndarray
    shifts: np.ndarray
    clusters: np.ndarray
    rescaling: np.ndarray

    @classmethod
    def by(cls, shift: np.ndarray, n_columns: int) -> Self:
        """The same shift for every cell."""
        center = np.zeros((1, n_columns), np.float32)
        return cls(center, shift[None].astype(np.float32), center, np.eye(len(shift), dtype=np.float32))


def learn_moves(
    batch: Sequence[Readings], others: Sequence[Readings], metric: np.ndarray, rng: np.random.Generator
) -> tuple[list[Move], bool]:
    """Each modality's move onto `others`, and whether all that could be compared were matched.

    Cells are paired on a modality together with those that both sides usually have beside it.
    """
    spans = spans_of(batch)
    moves = [Move.by(np.zeros(each.values.shape[1]), len(metric)) for each in batch]
    sides = [(side_by_side(each), presence(each)) for each in (batch, others)]
    has_axes = np.array([bool(each.values.shape[1]) for each in batch])
    views = defaultdict(list)
    for modality in np.flatnonzero(has_axes).tolist():
        view = np.all([has_axes, *(companions(present, modality) for _, present in sides)], axis=0)
        if view.any():
            views[tuple(np.flatnonzero(view).tolist())].append(modality)

    is_matched = True
    for viewed, modalities in views.items():
        columns = np.r_[tuple(spans[each] for each in viewed)]
        forward = metric[np.ix_(columns, columns)]
        points, targets = (
            values[present[:, viewed].all(axis=1)][:, columns] @ forward for values, present in sides
        )
        enough_cells = min(len(points), len(targets)) >= constants.FEWEST_BATCH_CELLS
        if not enough_cells or (match := match_batch(points, targets, rng)) is None:
            is_matched = False
            continue
        states = find_centres(points, constants.STATES, rng)
        shifts = state_shifts(points, targets, match, states)
        points -= state_memberships(points, states) @ shifts
        clusters = find_centres(np.vstack([points, targets]), constants.CLUSTERS, rng)

        back = np.zeros((len(columns), len(metric)), np.float32)
        back[:, columns] = np.linalg.inv(forward)
        unviewed = np.where(back.any(axis=0), 0, np.nan).astype(np.float32)
        own, wanted = (back.T @ each @ back for each in local_covariances(points, targets, clusters))
        for modality in modalities:
            span = spans[modality]
            moves[modality] = Move(
                states=states @ back + unviewed,
                shifts=shifts @ back[:, span],
                clusters=clusters @ back + unviewed,
                rescaling=_rescaling(own[span, span], wanted[span, span]),
            )
    return moves, is_matched


def apply_moves(
    moves: Sequence[Move], readings: Sequence[Readings], cells: np.ndarray, metric: np.ndarray | None
) -> None:
    """Move these cells' readings in place, a block at a time."""
    for block in in_blocks(cells, constants.CLUSTERS):
        points = _locate([each.pick(block) for each in readings], metric)
        for move, each in zip(moves, readings, strict=True):
            each.values[block] -= state_memberships(points, _project(move.states, metric)) @ move.shifts
        points = _locate([each.pick(block) for each in readings], metric)
        for move, each, span in zip(moves, readings, spans_of(readings), strict=True):
            # Rescaling would mix what a smaller panel does not see into what it does.
            whole = each.panel[block] == 0
            closest = squared_distances(points[whole], _project(move.clusters, metric)).argmin(axis=1)
            residuals = each.values[block[whole]] - move.clusters[closest, span]
            each.values[block[whole]] += residuals @ (
                move.rescaling - np.eye(len(move.rescaling), dtype="f4")
            )
            # Stretched noise is larger. Shrunk noise earns no trust, as the signal has shrunk with it.
            each.precision[block[whole]] /= max((move.rescaling**2).sum() / max(len(move.rescaling), 1), 1)


def _locate(readings: Sequence[Readings], metric: np.ndarray | None) -> np.ndarray:
    """The cells' points, from the modalities of which they have the whole panel."""
    whole = [replace(each, precision=each.precision * (each.panel == 0)) for each in readings]
    return _project(side_by_side(whole), metric)


def _project(values: np.ndarray, metric: np.ndarray | None) -> np.ndarray:
    """`values @ metric`, which never mixes modalities, so that one that is NaN stays so."""
    return values if metric is None else np.where(np.isnan(values), np.nan, np.nan_to_num(values) @ metric)


def _rescaling(own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The matrix that gives rows of covariance `own` the covariance `wanted`, without turning them."""
    whiten = matrix_power(wanted, -0.5)
    return (whiten @ matrix_power(whiten @ own @ whiten, -0.5) @ matrix_power(wanted, 0.5)).astype(np.float32)

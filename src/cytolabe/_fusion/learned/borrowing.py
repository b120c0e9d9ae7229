"""Let cells that lack an assay, or part of a panel, mix with cells that have it.

Their posterior means lack all that only that assay shows, and so lie closer to each other than to any cell
that has it. For a neighbour search they borrow that part from cells that are alike in the assays they share.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..._numerics.neighbors import nearest, neighbor_graph
from ..._runtime.progress import progress
from ..gaussian.evidence import Evidence
from . import constants
from .layout import companions, directions, in_blocks

Locate = Callable[[Sequence[Evidence]], np.ndarray]

_ABSENT = -1


def add_borrowed(
    points: np.ndarray,
    evidence: Sequence[Evidence],
    anchors: Sequence[Evidence],
    can_lend: np.ndarray,
    locate: Locate,
) -> None:
    """Change `points` in place. `locate` gives the points of cells from some of their evidence."""
    panels = np.column_stack(
        [np.where(each.scale > 0, 0 if each.panel is None else each.panel, _ABSENT) for each in evidence]
    )
    incomplete = np.flatnonzero(panels.any(axis=1))
    designs, design_of = np.unique(panels[incomplete], axis=0, return_inverse=True)
    for number, design in enumerate(designs):
        cells = incomplete[design_of == number]
        lacking = design != 0
        for modality in np.flatnonzero(lacking).tolist():
            lent = companions(can_lend, modality)
            shared = np.flatnonzero(lent & (design != _ABSENT)).tolist()
            lenders = can_lend[:, lent].all(axis=1)
            if not (lacking[modality] and len(shared) and lenders.any()):
                continue
            lacking &= ~lent
            alike = locate([_seen_as(anchors[j][lenders], evidence[j], design[j]) for j in shared])
            extra = locate([anchors[j][lenders] for j in np.flatnonzero(lent).tolist()]) - alike
            for block in progress(
                in_blocks(cells, points.shape[1] + constants.LENDERS), "Matching incomplete cells"
            ):
                own = locate([evidence[j][block] for j in shared])
                points[block] += _blend(directions(own), directions(alike), extra)


def _seen_as(anchors: Evidence, cells: Evidence, panel: int) -> Evidence:
    """The anchors' evidence if they had been measured with one of these cells' panels."""
    return anchors if cells.panel is None else replace(anchors, precision=cells.precision[panel])


def _blend(cells: np.ndarray, lenders: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """For each cell, a draw from the `extra` of its nearest lenders. Copying one would make clumps."""
    distances, indices = nearest(lenders, cells, constants.LENDERS)
    count = indices.shape[1]
    # As good as random numbers of variance 1, but the same whichever other cells are fused with this one.
    jitter = np.sqrt(2) * np.sin(300 * distances + indices)
    jitter -= jitter.mean(axis=1, keepdims=True)
    weights = 1 / count + constants.BORROWED_SPREAD * jitter / np.sqrt(count)
    return neighbor_graph(indices, weights.astype(extra.dtype), len(lenders)) @ extra

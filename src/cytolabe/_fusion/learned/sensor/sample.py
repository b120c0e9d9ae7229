"""The cells that a sensor is learned from."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...._matrix.matrix import map_together, stack
from ...._numerics.blocks import Block
from ...modality import Modality, check_finite
from . import constants
from .observed import Observed, has_evidence, is_measured


class Sample(NamedTuple):
    """Some cells' positions, and their rows as `Embedding.read` takes them."""

    cells: np.ndarray
    values: Observed


def draw_rows(modalities: Sequence[Modality], priority: np.ndarray) -> list[tuple[np.ndarray, Block]]:
    """Of each modality, the measured rows whose cells come first by `priority`, and their values."""
    size = constants.SAMPLE_CELLS
    orders = [np.argsort(priority[modality.cells]) for modality in modalities]
    firsts = take_rows(modalities, [order[:size] for order in orders])
    drawn = []
    for modality, order, values in zip(modalities, orders, firsts, strict=True):
        is_useful = partial(has_evidence, kind=modality.kind)
        if len(order) > size and is_useful(values).mean() < 0.5:
            useful = order[np.concatenate([mask for _, mask in modality.map(is_useful)])[order]]
            order = useful if len(useful) else order
            (values,) = take_rows([modality], [order[:size]])
        measured = is_measured(values)
        if not measured.any():
            raise ValueError(
                f"Modality {modality.name!r} has no measured cell. Leave it out of `modalities`."
            )
        drawn.append((order[:size][measured], values if measured.all() else values[measured]))
    return drawn


def take_rows(modalities: Sequence[Modality], rows: Sequence[np.ndarray]) -> list[Block]:
    """Some distinct rows of each modality, in memory."""
    views = [modality.matrix.select(np.sort(own)) for modality, own in zip(modalities, rows, strict=True)]
    parts: list[list[Block]] = [[] for _ in views]
    for index, _, part in map_together(views, [_whole] * len(views), description="Drawing a sample"):
        check_finite(modalities[index].name, part)
        parts[index].append(part)
    return [stack(parts.pop(0))[np.argsort(np.argsort(own))] for own in rows]


def _whole(block: Block) -> Block:
    return block

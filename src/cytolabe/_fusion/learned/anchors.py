"""The cells that a fit keeps: new batches are matched to them, and they lend the assays that a cell lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import constants
from .layout import joint_sample, presence
from .sensor.readings import Readings


@dataclass(frozen=True)
class Anchors:
    """Their corrected `readings`, as of whole panels. `can_lend` is cells x modalities."""

    readings: list[Readings]
    can_lend: np.ndarray


def pick_anchors(
    readings: Sequence[Readings], completed: Sequence[Readings], priority: np.ndarray
) -> Anchors:
    """Those that come first by `priority`. In `completed`, smaller panels are filled up."""
    chosen = joint_sample(presence(readings), priority, constants.ANCHORS)
    present = presence(readings)[chosen]
    whole = present & np.column_stack([each.panel[chosen] == 0 for each in readings])
    # What was measured is lent before what was filled in.
    can_lend = np.where(whole.sum(axis=0) >= constants.FEWEST_LINKING_CELLS, whole, present)
    return Anchors([each.pick(chosen) for each in completed], can_lend)

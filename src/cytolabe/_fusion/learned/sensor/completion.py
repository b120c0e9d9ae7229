"""Readings of smaller panels as readings of the whole one."""

from collections.abc import Sequence

import numpy as np

from .embedding import Readings


def complete_readings(readings: Sequence[Readings], rng: np.random.Generator) -> list[Readings]:
    """White readings of the same cells."""
    return list(readings)

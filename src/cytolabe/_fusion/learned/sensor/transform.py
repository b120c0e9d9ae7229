"""How an assay's counts become features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._matrix.counts import SMALL_PANEL
from . import constants
from .observed import Observed

_MOST_ROUNDS = 200
_SETTLED = 1e-5


@dataclass(frozen=True)
class Transform:
    """How a modality's values become features.

    Attributes
    ----------
    name
        `"log1p"`: counts scaled to a total of `target`, then logged. `"clr"`: logged counts less the row's
        mean. `"log"`: logged counts, for panels too small to tell depth from biology. `"none"`: as they are.
    shares
        Each feature's usual share of a cell's counts.
    """

    name: str
    target: float
    shares: np.ndarray

    @classmethod
    def choose(cls, sample: Observed, kind: str, *, is_counted: bool) -> Self:
        """The usual transform for this kind of assay."""
        if not is_counted:
            return cls("none", 1.0, np.zeros(sample.gaps.shape[1]))
        shares = _usual_shares(sample)
        if len(shares) <= SMALL_PANEL:
            return cls("log", 1.0, shares)
        if kind == "protein":
            return cls("clr", 1.0, shares)
        depths = _depths(sample, shares)
        factor = constants.PANEL_FACTOR if len(shares) <= constants.LARGEST_PANEL else constants.TARGET_DEPTHS
        return cls("log1p", factor * max(float(np.median(depths)), 1), shares)

    @property
    def removes_depth(self) -> bool:
        """Whether a cell's total is taken for depth, not for biology."""
        return self.name in ("log1p", "clr")

    def depths(self, counts: Observed) -> np.ndarray:
        """The total that each cell would have had with all features."""
        return _depths(counts, self.shares)

    def factors(self, depths: np.ndarray) -> np.ndarray:
        """What each cell's counts are multiplied by. The row mean of `"clr"` is left to the projection."""
        if self.name == "log1p":
            return self.target / np.maximum(depths, 1)
        return np.full(len(depths), constants.PANEL_FACTOR)


def _depths(counts: Observed, shares: np.ndarray) -> np.ndarray:
    return counts.totals / np.maximum(1 - counts.lacks(shares), 1e-9)


def _usual_shares(sample: Observed) -> np.ndarray:
    """Fit `count = depth * share` to the measured values, since panels may differ in depth."""
    sums = np.ones(len(sample.pattern)) @ sample.values
    shares = sums / max(sums.sum(), 1)
    for _ in range(_MOST_ROUNDS if sample.gaps.nnz and sums.any() else 0):
        previous = shares
        shares = sums / np.maximum(sample.coverage(_depths(sample, shares)), 1e-9)
        shares /= shares.sum()
        if np.abs(shares - previous).sum() < _SETTLED:
            break
    return shares

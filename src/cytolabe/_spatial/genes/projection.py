"""Genes' patterns at the sites, with how far each can be trusted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._numerics.blocks import Block
from ..._runtime.cached import cached_property
from ..._runtime.threads import in_place
from ..._transport.operations import Stream
from ..._transport.plan import Plan
from ..tissue import Tissue
from .estimates import Estimates, side_by_side
from .intervals import local_scale
from .regression import MarkerRegression

_N_NOISE_GENES = 32  # their mean variance is then known to a few per cent
LEAST_VARIANCE = 1e-6  # of a gene's mean square; below that it is the rounding of a constant


@dataclass(frozen=True)
class Patterns:
    """Sites by genes: the values and, if asked for, their `local_scale`; each site's mass; each gene's trust.

    `reliability` is the share of the pattern's variance beyond what the same values give in random cells.
    """

    values: np.ndarray
    scale: np.ndarray | None
    mass: np.ndarray
    reliability: np.ndarray


@dataclass(frozen=True)
class Projector:
    """Projects genes of the plan's cells: a blend of estimates or, without `weights`, the plan's mean."""

    plan: Plan
    temperature: float
    tissue: Tissue
    smooth: float
    weights: Mapping[str, float] | None

    def __call__(self, genes: Stream, *, with_scale: bool) -> Patterns:
        """Read the genes once. The patterns take no more memory than the plan's means of them."""

        def with_noise(function: Callable, merge: Callable, *per_cell: np.ndarray) -> Any:
            return genes(partial(_beside_noise, function), merge, self._noise, *per_cell)

        found = Estimates.of(self.plan, with_noise, self._regression, with_squares=with_scale)
        real = np.s_[:-_N_NOISE_GENES]
        mean_square = found.sums.squares[real] / self.plan.shape[0]
        variance = np.maximum(mean_square - (found.sums.total[real] / self.plan.shape[0]) ** 2, 0)
        scale = None
        if with_scale:
            means = found.means[:, real].copy()
            self.tissue.smooth_in_place(means, self.smooth)
            self.tissue.smooth_in_place(found.mean_squares, self.smooth)
            scale = local_scale(means, found.mean_squares[:, real], np.sqrt(variance, dtype=np.float32))
        if self._regression and self.weights:
            found.blend_in_place(self._regression, self._site_points, self.weights)
        pattern_variance = self.tissue.smooth_in_place(found.means, self.smooth)
        by_chance = variance * pattern_variance[-_N_NOISE_GENES:].mean()
        reliability = np.clip(1 - by_chance / (pattern_variance[real] + 1e-30), 0, 1)
        reliability[variance <= LEAST_VARIANCE * mean_square] = 0
        # A regression can overshoot what any cell holds, and so go below zero.
        values = in_place(lambda rows: rows.clip(found.sums.lowest, found.sums.highest, rows), found.means)
        return Patterns(values[:, real], scale, found.mass, reliability)

    @cached_property
    def _noise(self) -> np.ndarray:
        """Genes of random signs, whose patterns show what the sampling of cells alone does."""
        shape = self.plan.shape[0], _N_NOISE_GENES
        return np.random.default_rng(0).integers(2, size=shape, dtype=np.int8) * np.int8(2) - 1

    @cached_property
    def _site_points(self) -> np.ndarray:
        return self.plan.site_points(self.temperature)

    @cached_property
    def _regression(self) -> MarkerRegression | None:
        if self.weights is None:
            return None
        return MarkerRegression.fit(self.plan, self._site_points, self.tissue.coordinates)


def _beside_noise(function: Callable, block: Block, noise: np.ndarray, *per_cell: np.ndarray) -> Any:
    return function(side_by_side(block, noise), *per_cell)

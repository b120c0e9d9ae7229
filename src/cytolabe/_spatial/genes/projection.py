"""Genes' patterns at the sites, with how far each can be trusted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..._transport.plan import Plan
from ..._transport.site_sums import SiteSums
from ..tissue import Neighbors
from .intervals import local_scale

N_NOISE_GENES = 32


def noise_genes(n_cells: int) -> np.ndarray:
    """Random signs, whose patterns show what the sampling of cells alone does."""
    return np.random.default_rng(0).integers(2, size=(n_cells, N_NOISE_GENES), dtype=np.int8) * np.int8(2) - 1


@dataclass(frozen=True)
class Patterns:
    """Sites by genes: the means and, if asked for, their `local_scale`; each site's mass; each gene's trust.

    `reliability` is the share of the pattern's variance beyond what the same values give in random cells.
    """

    means: np.ndarray
    scale: np.ndarray | None
    mass: np.ndarray
    reliability: np.ndarray


@dataclass(frozen=True)
class GeneSums:
    """Sums over some cells. `at_sites` has the genes, perhaps their squares, and the noise genes.

    `moments` has the unweighted sums of each gene's powers 0, 1 and 2.
    """

    at_sites: SiteSums
    moments: np.ndarray

    @classmethod
    def of(
        cls,
        plan: Plan,
        tiles: Iterable[tuple[slice, np.ndarray]],
        noise: np.ndarray,
        n_genes: int,
        with_scale: bool,
    ) -> "GeneSums":
        """Sum the tiles of the plan's cells."""
        moments = np.zeros((3, n_genes))
        moments[0] = len(noise)

        def widened() -> Iterator[tuple[slice, np.ndarray]]:
            for cells, tile in tiles:
                squares = tile**2
                moments[1:] += tile.sum(axis=0, dtype=np.float64), squares.sum(axis=0, dtype=np.float64)
                yield cells, np.hstack([tile, squares, noise[cells]] if with_scale else [tile, noise[cells]])

        return cls(plan.site_sums(widened(), n_genes * (1 + with_scale) + N_NOISE_GENES), moments)

    def merged(self, other: "GeneSums") -> "GeneSums":
        """The sums over the cells of both."""
        return GeneSums(self.at_sites.merged(other.at_sites), self.moments + other.moments)

    def into_patterns(self, site_bias: np.ndarray, neighbors: Neighbors, smooth: float) -> Patterns:
        """Average and smooth, in the memory of the sums."""
        values, mass = self.at_sites.into_means(site_bias)
        pattern_variance, n_genes = neighbors.smooth_in_place(values, smooth), self.moments.shape[1]
        means, mean_squares = values[:, :n_genes], values[:, n_genes:-N_NOISE_GENES]
        overall_mean, overall_square = self.moments[1:] / self.moments[0]
        variance = np.maximum(overall_square - overall_mean**2, 0)
        by_chance = variance * pattern_variance[-N_NOISE_GENES:].mean()
        reliability = (1 - by_chance / (pattern_variance[:n_genes] + 1e-30)) * (
            variance > 1e-6 * overall_square
        )
        scale = None
        if mean_squares.size:
            scale = local_scale(means, mean_squares, np.sqrt(variance, dtype=np.float32))
        return Patterns(means, scale, mass, reliability.clip(0, 1) + 0.0)

"""Several estimates of each gene at the sites, from one pass over the cells.

Each is linear in the gene. The plan's mean is the first. The others come from a regression on the markers:
its prediction from the site's own markers, and the gap between that and its prediction for the site's cells.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..._matrix.blocks import dense
from ..._numerics.blocks import Block
from ..._runtime.threads import all_cores, split
from ..._transport.backends.sums import as_tile, times
from ..._transport.operations import Stream
from ..._transport.plan import Plan
from .regression import MarkerRegression

ESTIMATES = ("plan", "linear", "linear_gap", "level", "level_gap", "kernel")

_TILE_ENTRIES = 2**22  # 16 MiB, which bounds the copies that a thread makes
_ROWS_AT_ONCE = 2048  # at which BLAS has long reached its full rate


@dataclass(frozen=True)
class GeneSums:
    """Each gene's sums over some cells, its range, and its `products` with the regression's features."""

    total: np.ndarray
    squares: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, block: Block, features: np.ndarray) -> "GeneSums":
        """Of a few cells."""
        tile = as_tile(block)
        products = times(np.ascontiguousarray(features.T, np.float32), tile)
        lowest = dense(tile.min(axis=0)).ravel()
        highest = dense(tile.max(axis=0)).ravel()
        precise = tile.astype(np.float64)  # or a constant gene would seem to vary
        return cls(precise.sum(axis=0), (precise**2).sum(axis=0), lowest, highest, products)

    def merged(self, other: "GeneSums") -> "GeneSums":
        """Over the cells of both."""
        return GeneSums(
            self.total + other.total,
            self.squares + other.squares,
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            self.products + other.products,
        )


@dataclass(frozen=True)
class Estimates:
    """What the estimates are made of.

    `means`, `mean_squares` and `mean_features` are the plan's means at the sites: of the genes, of their
    squares if those were asked for, and of the regression's linear features.
    """

    means: np.ndarray
    mean_squares: np.ndarray
    mean_features: np.ndarray
    mass: np.ndarray
    sums: GeneSums

    @classmethod
    def of(
        cls, plan: Plan, genes: Stream, regression: MarkerRegression | None, *, with_squares: bool
    ) -> "Estimates":
        """Read the genes of the plan's cells once."""
        gene_sums = []

        def widened(function: Callable, merge: Callable, *per_cell: np.ndarray) -> Any:
            of_block = partial(_of_block, function, regression, with_squares)
            result, sums = genes(of_block, partial(_merge, merge), plan.cell_factors, plan.masses, *per_cell)
            gene_sums.append(sums)
            return result

        values, mass = plan.apply_transposed(widened)
        n_genes = len(gene_sums[0].total)
        means, mean_squares, mean_features = np.hsplit(values, [n_genes, n_genes * (1 + with_squares)])
        return cls(means, mean_squares, mean_features, mass, gene_sums[0])

    def design(
        self, regression: MarkerRegression, features: np.ndarray, weights: Mapping[str, float], sites: slice
    ) -> np.ndarray:
        """Some sites' `features`, weighed so that times the coefficients they blend the regressions."""
        design = np.empty_like(features)
        for name, columns in regression.features.groups.items():
            design[:, columns] = weights.get(name, 0.0) * features[:, columns]
            if weight := weights.get(f"{name}_gap"):
                design[:, columns] += weight * (features[:, columns] - self.mean_features[sites, columns])
        return design

    def blend_in_place(
        self, regression: MarkerRegression, site_points: np.ndarray, weights: Mapping[str, float]
    ) -> None:
        """Turn `means` into the weighted sum of the estimates, which keeps the cells' mean of each gene."""
        coefficients = regression.coefficients(self.sums.products)
        shares = (self.mass / self.mass.sum()).astype(np.float32)

        def blend(sites: slice) -> np.ndarray:
            means = self.means[sites]
            before = shares[sites] @ means
            means *= weights["plan"]
            means += (
                self.design(regression, regression.centred(site_points[sites]), weights, sites) @ coefficients
            )
            return before.astype(np.float64) - shares[sites] @ means

        with all_cores() as threads:
            rounds = threads.rounds(split(len(shares), _rows_at_once(self.means), threads.count))
            lost = sum(part for group in rounds for part in threads.map(blend, group))
        self.means[:] += np.float32(lost)


def side_by_side(*blocks: Block) -> Block:
    """Join blocks of the same cells as float32, which is sparse if the first one is."""
    if isinstance(blocks[0], np.ndarray):
        return np.hstack(blocks, dtype=np.float32)
    return sparse.hstack([sparse.csr_array(block, dtype=np.float32) for block in blocks], format="csr")


def _of_block(
    function: Callable,
    regression: MarkerRegression | None,
    with_squares: bool,
    block: Block,
    points: np.ndarray,
    masses: np.ndarray,
    *per_cell: np.ndarray,
) -> tuple[Any, GeneSums]:
    def sums(rows: slice) -> GeneSums:
        features = regression.centred(points[rows]) if regression else points[rows, :0]
        return GeneSums.of(block[rows], features * masses[rows, None].astype(np.float32))

    with all_cores() as threads:
        rounds = threads.rounds(split(len(points), _rows_at_once(block), threads.count))
        gene_sums = reduce(GeneSums.merged, (part for group in rounds for part in threads.map(sums, group)))
    columns = [block, block**2] if with_squares else [block]
    if regression:
        columns.append(regression.centred_linear(points))
    return function(side_by_side(*columns), *per_cell), gene_sums


def _merge(
    merge: Callable, first: tuple[Any, GeneSums], second: tuple[Any, GeneSums]
) -> tuple[Any, GeneSums]:
    return merge(first[0], second[0]), first[1].merged(second[1])


def _rows_at_once(values: Block) -> int:
    row_entries = values.size // max(values.shape[0], 1)  # of a sparse block, the stored ones
    return int(np.clip(_TILE_ENTRIES // max(row_entries, 1), 1, _ROWS_AT_ONCE))

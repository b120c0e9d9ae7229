"""A large plan's operations in linear time, over the pairs that `tiles` draws."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from ..._numerics.blocks import Block
from ..._runtime.progress import progress
from ..._runtime.threads import all_cores, split
from ..operations import Backend, Regions, RowStats, SiteMeans, Stream
from .exact import EXACT
from .sums import WeightedSums
from .tile_rows import TilePlacer, tile_stats, tile_sums, tile_top
from .tiles import Tile, cluster_rows, draw_tiles, error_of

if TYPE_CHECKING:
    from ..plan import Plan

# These two hold held-out r within 0.001 of the exact plan's.
PARTNERS = 2048
_LARGEST_ERROR = 0.03
_LARGEST_SHARE = 0.5  # of the pairs, from which sampling saves nothing
_TILES_AT_ONCE = 16  # for each thread, so that handing them over takes no time to speak of

# Takes a tile's rows and its result. Several threads may call it at once, each with other rows.
Keep: TypeAlias = Callable[[np.ndarray, Any], None]
# `map_tiles(function, tiles, rows, columns, keep, description)` keeps each `function(tile, rows, columns)`.
MapTiles: TypeAlias = Callable[[Callable[..., Any], list[Tile], np.ndarray, np.ndarray, Keep, str], None]


class Effort(NamedTuple):
    """How closely a plan is sampled.

    Each point of the larger side meets `partners` of the other. More are drawn until a row's total weight
    is off by at most `largest_error` on average, which takes as many however large the plan is.
    """

    partners: int
    largest_error: float

    @classmethod
    def full(cls) -> "Effort":
        """That of every result."""
        return cls(PARTNERS, _LARGEST_ERROR)

    @classmethod
    def rough(cls) -> "Effort":
        """A quarter of the pairs, which more than doubles the error."""
        return cls(PARTNERS // 4, 3 * _LARGEST_ERROR)

    def fixed(self) -> "Effort":
        """These partners, whatever the error."""
        return Effort(self.partners, np.inf)


def is_large(n_cells: int, n_sites: int) -> bool:
    """Whether a plan of this size is sampled: it must still save time with twice the usual partners."""
    return _LARGEST_SHARE * min(n_cells, n_sites) > 2 * PARTNERS


def on_threads(
    function: Callable[..., Any],
    tiles: list[Tile],
    rows: np.ndarray,
    columns: np.ndarray,
    keep: Keep,
    description: str,
) -> None:
    """The `MapTiles` of this process."""

    def run(own: list[Tile]) -> None:
        for tile in own:
            keep(tile.rows, function(tile, rows, columns))

    with all_cores() as threads:
        for some in progress(split(len(tiles), _TILES_AT_ONCE * threads.count), description):
            threads.map(run, [tiles[some][first :: threads.count] for first in range(threads.count)])


@dataclass(frozen=True)
class Pairs:
    """The tiles of one side against the other, and their error on exact rows."""

    rows: np.ndarray
    columns: np.ndarray
    tiles: list[Tile]
    error: float
    map_tiles: MapTiles

    def map(self, function: Callable[..., Any], keep: Keep, description: str) -> None:
        """Hand `keep` each tile's rows, with `function(tile, rows, columns)`."""
        self.map_tiles(function, self.tiles, self.rows, self.columns, keep, description)

    def sums(self, bias: np.ndarray, values: Block | None, description: str) -> WeightedSums:
        """Estimate `WeightedSums.of`."""
        values = np.empty((len(bias), 0), np.float32) if values is None else values
        sums = WeightedSums.zeros(len(self.rows), values)

        def keep(rows: np.ndarray, part: WeightedSums) -> None:
            sums.values[rows] = part.values
            sums.weight[rows] = part.weight
            sums.peak[rows] = part.peak

        self.map(partial(tile_sums, bias, values), keep, description)
        return sums


class Sampled:
    """The default backend. It hands a plan to `exact` if it is small, or too sharp to be sampled.

    It remembers how it clustered and paired each side, for the plans that share those factors.
    """

    def __init__(self, exact: Backend = EXACT, map_tiles: MapTiles = on_threads) -> None:
        self.exact = exact
        self._map_tiles = map_tiles
        self._clusters: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._pairs: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray, Pairs | None]] = {}

    def clusters(self, side: str, points: np.ndarray) -> np.ndarray:
        """The cluster of each of the `"cells"` or `"sites"`."""
        if side not in self._clusters or self._clusters[side][0] is not points:
            self._clusters[side] = points, cluster_rows(points)
        return self._clusters[side][1]

    def draw(
        self, clusters: np.ndarray, rows: np.ndarray, columns: np.ndarray, bias: np.ndarray, effort: Effort
    ) -> Pairs | None:
        """As many pairs as the error calls for; `None` if those are too many to save any time."""
        share = effort.partners / min(len(rows), len(columns))
        while share < _LARGEST_SHARE:
            tiles = draw_tiles(clusters, rows, columns, bias, share)
            if (error := error_of(tiles, rows, columns, bias)) <= effort.largest_error:
                return Pairs(rows, columns, tiles, error, self._map_tiles)
            # The error falls with the root of the share; a sharp plan's is too wild to go by.
            share *= min(1.25 * (error / effort.largest_error) ** 2, 4)
        return None

    def sampling_error(self, plan: "Plan") -> float:
        """See `Plan.sampling_error`."""
        return pairs.error if (pairs := self._of_cells(plan)) else 0.0

    def logsumexp(self, plan: "Plan") -> np.ndarray:
        """See `Plan.logsumexp`."""
        if not (pairs := self._of_cells(plan)):
            return self.exact.logsumexp(plan)
        return pairs.sums(plan.bias, None, "Normalising the plan").log_weight + plan.potential.max()

    def apply(self, plan: "Plan", values: Block) -> np.ndarray:
        """See `Plan.apply`."""
        if not (pairs := self._of_cells(plan)):
            return self.exact.apply(plan, values)
        return pairs.sums(plan.bias, values, "Averaging over sites").into_means()

    def apply_transposed(self, plan: "Plan", values: Block | Stream) -> SiteMeans:
        """See `Plan.apply_transposed`; a stream is gathered, as each tile draws on all of the cells."""
        if not (pairs := self._of_sites(plan)):
            return self.exact.apply_transposed(plan, values)
        if callable(values):
            values = _stacked(values(_listed, operator.add))
        sums = pairs.sums(plan.cell_bias, values, "Averaging over cells")
        return SiteMeans(sums.into_means(), np.exp(sums.log_weight + plan.bias))

    def row_stats(
        self, plan: "Plan", peak_bias: np.ndarray, regions: Regions | None, out: np.ndarray | None
    ) -> RowStats:
        """See `Plan.row_stats`; the peak and the site are the best of those that were drawn."""
        if out is not None or not (pairs := self._of_cells(plan)):
            return self.exact.row_stats(plan, peak_bias, regions, out)
        stats = RowStats.blank(plan.shape[0])
        lowered = (peak_bias - peak_bias.max()).astype(plan.dtype)
        place = None if regions is None else TilePlacer(regions)

        def keep(rows: np.ndarray, part: RowStats) -> None:
            for whole, values in zip(stats, part, strict=True):
                whole[rows] = values

        pairs.map(partial(tile_stats, plan.bias, lowered, place), keep, "Placing cells")
        return stats._replace(peak=stats.peak + peak_bias.max())

    def top_k(self, plan: "Plan", k: int) -> sparse.csr_array:
        """A sample would miss some of the largest entries, so they are found exactly."""
        return self.exact.top_k(plan, k)

    def top_k_drawn(self, plan: "Plan", k: int) -> sparse.csr_array:
        """Each row's `k` largest entries among the sites that are drawn for it, of a plan that `is_large`."""
        cells = plan.cell_factors
        pairs = self.draw(
            self.clusters("cells", cells), cells, plan.site_factors, plan.bias, Effort.full().fixed()
        )
        assert pairs is not None
        parts = []
        pairs.map(partial(tile_top, plan.bias, k), lambda *part: parts.append(part), "Ranking sites")
        rows, blocks = zip(*parts, strict=True)
        return sparse.vstack(blocks, format="csr")[np.argsort(np.concatenate(rows))]

    def above(self, plan: "Plan", threshold: float) -> sparse.csr_array:
        """The result itself holds a share of all the pairs, so it is found exactly."""
        return self.exact.above(plan, threshold)

    def _of_cells(self, plan: "Plan") -> Pairs | None:
        if not is_large(*plan.shape):
            return None
        return self._paired("cells", plan.cell_factors, plan.site_factors, plan.bias)

    def _of_sites(self, plan: "Plan") -> Pairs | None:
        if not self._of_cells(plan):
            return None
        return self._paired("sites", plan.site_factors, plan.cell_factors, plan.cell_bias)

    def _paired(self, side: str, rows: np.ndarray, columns: np.ndarray, bias: np.ndarray) -> Pairs | None:
        last = self._pairs.get(side)
        if not (last and last[0] is rows and last[1] is columns and np.array_equal(last[2], bias)):
            pairs = self.draw(self.clusters(side, rows), rows, columns, bias, Effort.full())
            last = self._pairs[side] = rows, columns, bias, pairs
        return last[3]


def _listed(block: Block) -> list[Block]:
    return [block]


def _stacked(blocks: list[Block]) -> Block:
    if any(sparse.issparse(block) for block in blocks):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return blocks[0] if len(blocks) == 1 else np.vstack(blocks)

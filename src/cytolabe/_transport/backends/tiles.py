"""Choose which pairs of a large plan to compute.

Rows that are alike form a tile, which shares one sample of the columns. A column's chance of being drawn
follows its weight for the rows' centre: the close ones are all there, and a far one stands for many. Dividing
by that chance makes every sum over a row unbiased. Either the cells or the sites can be the rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._numerics.kmeans import kmeans
from ..._numerics.moments import group_means
from ..._runtime.compiler import compiled
from ..._runtime.settings import settings
from ..._runtime.threads import all_cores, split
from .simd import exp_below_zero, exponentiate

_ROWS_PER_CLUSTER = 256  # with fewer, fetching a tile's columns costs as much as using them
_MOST_CLUSTERS = 512  # each is compared with every column, so their number must not grow with the rows
_MOST_TILE_ROWS = 512  # a larger cluster is split, and each part draws a sample of its own
_FLATTENING = 0.8  # of the centre's log weights, as the rows lie around it and together reach further
_LEAST_CHANCE = 0.05  # of the mean chance, so that no column stands for very many
_WHOLE_ROWS_AT_ONCE = 32
_COLUMNS_FOR_THE_CUT = 8192
_N_EXACT_ROWS = 128  # they measure the mean error to a tenth of itself
_SEED = 0x7153_A1E5  # not a small number: the lots would repeat the draws that made a simulation's cell types


class Tile(NamedTuple):
    """Some rows, the columns that were drawn for them, and the chance that each had."""

    rows: np.ndarray
    columns: np.ndarray
    chance: np.ndarray


def cluster_rows(rows: np.ndarray) -> np.ndarray:
    """Each row's cluster, the same way every time."""
    n_clusters = int(np.clip(len(rows) // _ROWS_PER_CLUSTER, 1, _MOST_CLUSTERS))
    return kmeans(rows, n_clusters, np.random.default_rng(0)).labels


def draw_tiles(
    clusters: np.ndarray, rows: np.ndarray, columns: np.ndarray, bias: np.ndarray, share: float
) -> list[Tile]:
    """Tiles with about this `share` of the columns, for the log weights `rows @ columns.T + bias`."""
    centres = group_means(rows, clusters).astype(rows.dtype)
    members = np.split(np.argsort(clusters, kind="stable"), np.cumsum(np.bincount(clusters))[:-1])
    rng = np.random.default_rng(_SEED)
    lots = rng.random(len(columns), np.float32)
    shifts = rng.random(len(rows), np.float32)  # a tile turns the lots by that of its first row
    examined = rng.permutation(len(columns))[:_COLUMNS_FOR_THE_CUT]
    least = np.float32(_LEAST_CHANCE * share)

    def draw(some: slice) -> list[Tile]:
        tiles = []
        for logits, own in zip(centres[some] @ columns.T, members[some], strict=True):
            logits += bias
            chance = _chances(logits, _cut(logits[examined], share, least), least)
            expected = chance.sum(dtype=np.float64)
            for part in split(len(own), _MOST_TILE_ROWS):
                drawn = _drawn(chance, lots, shifts[own[part.start]])
                tiles.append(Tile(own[part], drawn, _in_hindsight(chance[drawn], expected)))
        return tiles

    # Threads that take neighbouring tiles then finish together.
    return sorted(_joined(draw, len(centres), len(columns)), key=lambda tile: len(tile.rows))


def error_of(tiles: list[Tile], rows: np.ndarray, columns: np.ndarray, bias: np.ndarray) -> float:
    """The mean relative error of a row's total weight, over a sample of rows that are computed in full."""
    spread_out = np.linspace(0, len(rows) - 1, _N_EXACT_ROWS).astype(int)
    chosen = np.concatenate([tile.rows for tile in tiles])[spread_out]
    tile_of = np.searchsorted(np.cumsum([len(tile.rows) for tile in tiles]), spread_out, side="right")

    def errors(some: slice) -> list[float]:
        weights = rows[chosen[some]].astype(bias.dtype) @ columns.T
        _, totals = exponentiate(weights, bias)
        own_tiles = (tiles[index] for index in tile_of[some])
        return [
            abs((row[tile.columns] / tile.chance).sum() / total - 1)
            for row, tile, total in zip(weights, own_tiles, totals, strict=True)
        ]

    return float(np.mean(_joined(errors, len(chosen), len(columns))))


def _joined(function: Callable[[slice], list], n_rows: int, n_columns: int) -> list:
    """The lists that `function` makes of a few whole rows at a time, as one."""
    with all_cores() as threads:
        longest = int(np.clip(settings.memory // (16 * threads.count * n_columns), 1, _WHOLE_ROWS_AT_ONCE))
        groups = threads.rounds(split(n_rows, longest))
        return [item for group in groups for items in threads.map(function, group) for item in items]


@compiled
def _chances(logits: np.ndarray, cut: float, least: np.float32) -> np.ndarray:
    """1 from the cut upwards, less and less below it, and 0 for a closed column."""
    chance = np.empty(len(logits), np.float32)
    for j in range(len(logits)):
        below = min(np.float32(logits[j] - logits.dtype.type(cut)), np.float32(0))
        value = max(exp_below_zero(np.float32(_FLATTENING) * below), least)
        chance[j] = value if logits[j] > -np.inf else np.float32(0)
    return chance


@compiled
def _cut(logits: np.ndarray, share: float, least: np.float32) -> float:
    """The cut at which the mean chance is `share`, or one that takes all the open columns."""
    is_open = logits > -np.inf
    if is_open.sum() <= share * len(logits):
        return -1e30
    low = logits[is_open].min()
    high = logits.max() - np.log(share) / _FLATTENING
    while high - low > 0.02 + 1e-6 * abs(low):
        middle = (low + high) / 2
        if _chances(logits, middle, least).sum() > share * len(logits):
            low = middle
        else:
            high = middle
    return low


@compiled
def _drawn(chance: np.ndarray, lots: np.ndarray, shift: np.float32) -> np.ndarray:
    drawn = np.empty(len(chance), np.int32)
    count = 0
    for j in range(len(chance)):
        lot = lots[j] + shift
        drawn[count] = j
        count += lot - np.float32(lot >= 1) < chance[j]
    return drawn[:count].copy()


def _in_hindsight(chance: np.ndarray, expected: float) -> np.ndarray:
    """The drawn columns' chances, given how many of the uncertain ones happened to be drawn."""
    is_certain = chance == 1
    luck = (len(chance) - is_certain.sum() + 1) / (expected - is_certain.sum() + 1)
    return np.where(is_certain, chance, chance * np.float32(luck))

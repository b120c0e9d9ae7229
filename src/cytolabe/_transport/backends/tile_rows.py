"""What the rows of one tile say, with each drawn column weighted by how many it stands for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._numerics.blocks import Block
from ..._runtime.settings import settings
from ..._runtime.threads import split
from ..operations import Regions, RowStats
from .rows import largest_entries, locate, normalise_rows, site_axes
from .simd import exponentiate
from .sums import WeightedSums, as_tile, column_spans
from .tiles import Tile


class TilePlacer:
    """Locates rows that hold only some of the sites."""

    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self._axes = site_axes(regions)
        self._region_of = np.zeros(len(regions.slides), np.int32)
        self._region_of[regions.sites] = np.repeat(np.arange(len(regions.blur)), np.diff(regions.starts))

    def __call__(self, block: np.ndarray, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        """Each row's site, and its spread."""
        region_of = self._region_of[tile.columns]
        order = np.argsort(region_of, kind="stable")
        starts = np.searchsorted(region_of[order], np.arange(len(self._regions.starts)))
        regions = replace(self._regions, sites=order.astype(np.uint32), starts=starts.astype(np.uint32))
        sites, spreads = locate(block, regions, self._axes.take(tile.columns, axis=1), tile.chance[order])
        return tile.columns[sites], spreads


def tile_sums(
    bias: np.ndarray, values: Block, tile: Tile, rows: np.ndarray, columns: np.ndarray
) -> WeightedSums:
    """The rows' weighted sums of the columns' values."""
    sums = WeightedSums.zeros(len(tile.rows), values)
    points = rows[tile.rows].astype(bias.dtype, copy=False)
    for some in column_spans(len(tile.columns), values):
        drawn = tile.columns[some]
        products = points @ columns.take(drawn, axis=0).T
        sums.add(np.s_[:], products, bias[drawn] - np.log(tile.chance[some]), as_tile(values[drawn]))
    return sums


def tile_stats(
    bias: np.ndarray,
    peak_bias: np.ndarray,
    place: TilePlacer | None,
    tile: Tile,
    cells: np.ndarray,
    sites: np.ndarray,
) -> RowStats:
    """The rows' summaries; the cells are located if there is a `place`."""
    stats = RowStats.blank(len(tile.rows))
    log_count = -np.log(tile.chance)
    for some, block in _products(tile, cells, sites, bias.dtype):
        entropy, stats.peak[some] = normalise_rows(
            block, bias[tile.columns] + log_count, peak_bias[tile.columns]
        )
        # An entry that stands for several sites is shared evenly among them.
        stats.entropy[some] = entropy + block @ log_count / np.log(2)
        if place is not None:
            stats.site[some], stats.spread[some] = place(block, tile)
    return stats


def tile_top(bias: np.ndarray, k: int, tile: Tile, cells: np.ndarray, sites: np.ndarray) -> sparse.csr_array:
    """Each row's `k` largest entries, as rows over all the sites."""
    blocks = []
    for _, block in _products(tile, cells, sites, bias.dtype):
        exponentiate(block, bias[tile.columns])
        block /= (block @ (1 / tile.chance))[:, None]
        blocks.append(largest_entries(block, min(k, len(tile.columns))))
    top = sparse.vstack(blocks, format="csr")
    return sparse.csr_array((top.data, tile.columns[top.indices], top.indptr), (len(tile.rows), len(sites)))


def _products(
    tile: Tile, cells: np.ndarray, sites: np.ndarray, dtype: np.dtype
) -> Iterator[tuple[slice, np.ndarray]]:
    """A tile's whole rows, as many at a time as the memory setting allows."""
    drawn = sites.take(tile.columns, axis=0)
    for some in split(len(tile.rows), max(1, settings.memory // (64 * len(drawn)))):
        yield some, cells[tile.rows[some]].astype(dtype, copy=False) @ drawn.T

"""The closed set of passes over cells x sites: what a backend offers, and what goes in and comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy import sparse

from .._numerics.blocks import Block

if TYPE_CHECKING:
    from .plan import Plan

# Cells' values that come in blocks, from a file or from Dask's workers. `stream(function, merge, *per_cell)`
# calls `function(block, *its share of each per_cell array)` on each block, and merges the results in order.
Stream: TypeAlias = Callable[..., Any]


class SiteMeans(NamedTuple):
    """Sites by values, each the mean over the cells that the site receives; and how many those are."""

    means: np.ndarray
    mass: np.ndarray


@dataclass(frozen=True)
class Regions:
    """A coarse partition of the open sites, on which a row is cheap to blur.

    Region `r` holds `sites[starts[r] : starts[r + 1]]`, and `blur` has the weights between regions.
    `coordinates` and `slides` are those of all the sites.
    """

    sites: np.ndarray
    starts: np.ndarray
    blur: np.ndarray
    coordinates: np.ndarray
    slides: np.ndarray


class RowStats(NamedTuple):
    """For each cell; what was not asked for is NaN, or -1.

    Attributes
    ----------
    entropy
        Of the row, in bits.
    peak
        The largest of `products + peak_bias`.
    site
        The likeliest site of the likeliest region.
    spread
        The root mean squared distance of the row from that site, within its slide.
    """

    entropy: np.ndarray
    peak: np.ndarray
    site: np.ndarray
    spread: np.ndarray

    @classmethod
    def blank(cls, n_cells: int) -> "RowStats":
        """Arrays to fill."""
        return cls(np.empty(n_cells), np.empty(n_cells), np.full(n_cells, -1), np.full(n_cells, np.nan))


class Backend(Protocol):
    """Runs a plan's operations, which `Plan` describes."""

    def sampling_error(self, plan: "Plan") -> float:
        """See `Plan.sampling_error`."""

    def logsumexp(self, plan: "Plan") -> np.ndarray:
        """See `Plan.logsumexp`."""

    def apply(self, plan: "Plan", values: Block) -> np.ndarray:
        """See `Plan.apply`."""

    def apply_transposed(self, plan: "Plan", values: Block | Stream) -> SiteMeans:
        """See `Plan.apply_transposed`."""

    def row_stats(
        self, plan: "Plan", peak_bias: np.ndarray, regions: Regions | None, out: np.ndarray | None
    ) -> RowStats:
        """See `Plan.row_stats`."""

    def top_k(self, plan: "Plan", k: int) -> sparse.csr_array:
        """See `Plan.top_k`."""

    def above(self, plan: "Plan", threshold: float) -> sparse.csr_array:
        """See `Plan.above`."""

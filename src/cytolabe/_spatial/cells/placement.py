"""What a plan says about each cell, from one pass over it."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.moments import squared_norms
from ..._transport.plan import Plan
from ..tissue import Tissue
from .regions import regions_of


@dataclass(frozen=True)
class Placement:
    """Per cell.

    Attributes
    ----------
    site
        A likely site in the likeliest part of the tissue. The plan's mean position may fall off the
        tissue or between two stripes, and its single likeliest site is often an isolated fluke.
    spread
        The root mean squared distance of the row from that site, within its slide.
    entropy
        Of the row, in bits.
    match
        One minus the cost of the cell's best site over the mean cost of all sites.
    """

    site: np.ndarray
    spread: np.ndarray
    entropy: np.ndarray
    match: np.ndarray


def place(plan: Plan, temperature: float, tissue: Tissue, matrix: np.ndarray | None = None) -> Placement:
    """Summarise each row of a plan; if `matrix` is given, also write the rows to it."""
    is_open = np.isfinite(plan.potential)
    # A site's factors are its point times 2 / T, so products + site_term = (|cell|^2 - cost) / T.
    site_term = np.where(is_open, -temperature / 4 * squared_norms(plan.site_factors), -np.inf)
    cell_term = squared_norms(plan.cell_factors) / temperature
    stats = plan.row_stats(peak_bias=site_term, regions=regions_of(tissue), out=matrix)
    mean_site = plan.site_factors.mean(axis=0, where=is_open[:, None])
    average = plan.cell_factors @ mean_site + site_term[is_open].mean()
    match = (stats.peak - average) / np.maximum(cell_term - average, 1e-30)
    return Placement(stats.site, stats.spread, stats.entropy, match.clip(0, 1))

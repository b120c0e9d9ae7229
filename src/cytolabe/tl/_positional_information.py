"""How precisely expression locates a cell."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._data.modalities import Data
from .._numerics.sampling import sample
from .._runtime.threads import all_cores
from .._spatial.cells.constants import INFORMATION_CELLS
from .._spatial.cells.information import bits, bits_per_axis, bits_per_marker, split_doubt
from .._store.map import read_map
from .._store.positions import position_model
from .._store.thinning import thinned_points


@dataclass(frozen=True)
class PositionalInformation:
    """What `positional_information` returns; everything is in bits.

    Attributes
    ----------
    bits
        What a cell's expression tells about its site, on average.
    possible
        What naming the exact site would tell.
    imprecision
        The difference, split into the `atlas`'s own ambiguity, `counting` noise, and the `rest`. `counting`
        is NaN, and part of the rest, unless the cells are an AnnData of counts, mapped one by one.
    per_cell
        Each cell's information.
    per_site
        The mean information of the cells that may have come from each site.
    per_axis
        The information about each coordinate alone.
    per_marker
        What is lost without each marker, which is little where others repeat it.
    """

    bits: float
    possible: float
    imprecision: pd.Series
    per_cell: pd.Series
    per_site: pd.Series
    per_axis: pd.Series
    per_marker: pd.Series


def positional_information(
    adata: Data, atlas: Data, *, atlas_key: str = "atlas", rng: int | np.random.Generator | None = 0
) -> PositionalInformation:
    """Measure in bits how much the cells' expression says about their positions, and what limits it.

    Information is the entropy of the sites' density less that of the calibrated position posterior. The
    atlas's ambiguity comes from mapping its own held-out sites, and counting noise from halving the counts.

    Parameters
    ----------
    adata, atlas
        Mapped cells, and their atlas.
    atlas_key
        The `key_added` of the mapping.
    rng
        Seeds the thinning and the sample of cells.

    Returns
    -------
    A `PositionalInformation`.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> information = cyl.tl.positional_information(adata, atlas)
    >>> round(information.possible, 2), 7 < information.bits < 10
    (11.55, True)
    """
    stored = read_map(adata, atlas_key)
    generator = np.random.default_rng(rng)
    axes = list("xyz"[: stored.coordinates(atlas).shape[1]])
    markers = stored.record["markers"].index
    rows = np.flatnonzero(~stored.empty)
    if not len(rows):
        raise ValueError("There is no cell with any expression. Check how `adata` was subset.")
    some = sample(len(rows), generator, INFORMATION_CELLS)
    with all_cores():
        model = position_model(stored)
        sharpness = model.calibrate().sharpness
        prior = np.exp(model.log_prior)
        possible = float(bits(prior))
        posterior = model.posterior(stored.plain_plan.cell_factors[rows], sharpness)
        per_cell = np.full(adata.n_obs, np.nan)
        per_cell[rows] = possible - posterior.row_stats().entropy
        mean = float(per_cell[rows].mean())
        thinning = thinned_points(stored, rows[some], generator)
        return PositionalInformation(
            mean,
            possible,
            pd.Series(split_doubt(model, possible - mean, thinning)),
            pd.Series(per_cell, adata.obs_names),
            pd.Series(posterior.apply_transposed(per_cell[rows, None]).means[:, 0], atlas.obs_names),
            pd.Series(bits_per_axis(posterior.select(some), prior, stored.sites), axes),
            pd.Series(bits_per_marker(posterior.select(some), sharpness, len(markers)), markers),
        )

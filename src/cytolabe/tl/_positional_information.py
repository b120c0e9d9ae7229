"""How precisely expression locates a cell."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._data.assay import select_matrix
from .._data.modalities import Data
from .._matrix.counts import is_counts
from .._numerics.sampling import sample
from .._runtime.threads import all_cores
from .._spatial.cells.information import bits, bits_per_axis, bits_per_marker, split_doubt
from .._store.map import StoredMap, read_map
from .._store.positions import position_model
from .._transport.scalers import Standardizer

_N_SAMPLED = 512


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
    stored, generator = read_map(adata, atlas_key), np.random.default_rng(rng)
    coordinates, rows = stored.coordinates(atlas), np.flatnonzero(~stored.empty)
    if not len(rows):
        raise ValueError("There is no cell with any expression. Check how `adata` was subset.")
    some, markers = sample(len(rows), generator, _N_SAMPLED), stored.record["markers"].index
    with all_cores():
        model = position_model(stored)
        sharpness, prior = model.calibrate().sharpness, np.exp(model.log_prior)
        posterior, possible = (
            model.posterior(stored.plain_plan.cell_factors[rows], sharpness),
            float(bits(prior)),
        )
        per_cell = np.full(adata.n_obs, np.nan)
        per_cell[rows] = possible - posterior.row_stats().entropy
        mean = float(per_cell[rows].mean())
        thinning = _thinned(adata, stored, rows[some], generator)
        return PositionalInformation(
            mean,
            possible,
            pd.Series(split_doubt(model, possible - mean, thinning)),
            pd.Series(per_cell, adata.obs_names),
            pd.Series(posterior.apply_transposed(per_cell[rows, None]).means[:, 0], atlas.obs_names),
            pd.Series(
                bits_per_axis(posterior.select(some), prior, stored.sites),
                list("xyz"[: coordinates.shape[1]]),
            ),
            pd.Series(bits_per_marker(posterior.select(some), sharpness, len(markers)), markers),
        )


def _thinned(
    adata: Data, stored: StoredMap, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """Some cells' points from all their counts and from half of them; `None` if that cannot be done."""
    params = stored.record["params"]
    if not (isinstance(adata, AnnData) and stored.is_cellwise and stored.record["normalized"]["cells"]):
        return None
    cells = adata[rows].to_memory()
    counts = sparse.csr_array(select_matrix(cells, params.get("layer"), "adata"), dtype=np.float32)
    if not is_counts(counts):
        return None
    encoder = stored.encoder()
    encoded = []
    for share in (1, 0.5):
        thinned = counts.copy()
        thinned.data = rng.binomial(counts.data.astype(np.int64), share).astype(np.float32)
        copy = AnnData(thinned, obs=cells.obs, var=cells.var, layers={params.get("layer", "counts"): thinned})
        encoded.append(encoder.encode(copy).scaled)
    full, half = encoded
    # Fewer counts also shift the logs, which a mapping would standardise away.
    half = Standardizer.fit(half)(half) * full.std(axis=0) + full.mean(axis=0)
    return encoder.points(full), encoder.points(half)

"""Predict genes' patterns on the tissue."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from anndata import AnnData

from .._expression import Normalize
from .._genes import find_genes
from .._options import probability, share_or_auto
from .._sites import on_sites
from .._slots.atlas import read_map, write_projection
from .._slots.modalities import Data
from ..transport.intervals import half_width, local_scale
from ..transport.neighbors import Neighbors
from ._assays import Assay

_N_NOISE_GENES = 32
_FEWEST_FOR_A_CONSTANT = 20


def project_genes(
    adata: Data,
    atlas: Data,
    *,
    genes: str | Iterable[str] | None = None,
    modality: str | None = None,
    level: float | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    normalize: Normalize = "auto",
    smooth: float | Literal["auto"] = "auto",
    atlas_key: str = "atlas",
) -> AnnData:
    """Predict each gene at each site, as the mean over cells weighted by the plan.

    Parameters
    ----------
    adata
        Mapped cells, or any subset of them, such as one cell type.
    atlas
        The atlas that they were mapped onto.
    genes
        The genes to project; all by default.
    modality
        Of a MuData, the modality whose features to project; its first by default.
    level
        Also give intervals that hold, with this probability, what the atlas would measure at the site, on
        the cells' scale. Their width is calibrated on the markers that the mapping held out; after a mapping
        at a given temperature there are none, and it is that of a normal distribution.
    layer
        A layer to read instead of `X`.
    gene_symbols
        The column of `adata.var` in which to look up `genes`.
    normalize
        `"auto"` normalises counts as the mapping did, and leaves other values as they are.
    smooth
        The share of each value taken from neighbouring sites. `"auto"` is what the mapping chose.
    atlas_key
        The `key_added` of the mapping.

    Returns
    -------
    Sites by genes, with the atlas's `obs`, `obsm` and `uns["spatial"]`, and:

    `obs["atlas_mass"]`
        How many of these cells the site receives.
    `obs["atlas_supported"]`
        False where that is under a twentieth of the mean, so that the values rest on cells that belong
        elsewhere.
    `var["atlas_marker"]`
        Whether the gene helped to build the plan, in which case its fit to the atlas is no evidence.
    `var["atlas_reliability"]`
        The share of the pattern's variance beyond what the same values would give in random cells.
    `layers["lower"]`, `layers["upper"]`
        With `level`, the intervals.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> cyl.tl.project_genes(adata, atlas, genes=["gap1", "dv1"]).shape
    (3000, 2)
    """
    stored, assay = read_map(adata, atlas_key), Assay.of(adata, modality, layer)
    coordinates, share = stored.coordinates(atlas), share_or_auto("smooth", smooth, highest=0.99)
    share = stored.record["smooth"] if share is None else share
    width = (
        None
        if level is None
        else half_width(probability("level", level), stored.record["residual_quantiles"])
    )
    columns = None if genes is None else find_genes(assay.adata, genes, gene_symbols, assay.what)
    var = (assay.adata.var if columns is None else assay.adata.var.iloc[columns]).copy()
    expression, n_genes = assay.as_mapped(stored, layer, normalize), len(var)
    # Of a MuData, a cell that is empty in this modality was not measured by it.
    rows = np.flatnonzero(~(stored.empty[assay.rows] | (expression.empty & (assay.adata is not adata))))
    if not len(rows):
        raise ValueError("There is no cell with any expression to project. Check how `adata` was subset.")
    moments, noise = np.zeros((2, n_genes)), np.random.default_rng(0)

    def tiles() -> Iterator[tuple[slice, np.ndarray]]:
        """Values, their squares if intervals need them, and pure noise that shows what sampling does."""
        for cells, tile in expression.tiles(columns, rows):
            squares = tile**2
            moments[:] += tile.sum(axis=0, dtype=np.float64), squares.sum(axis=0, dtype=np.float64)
            extra = noise.standard_normal((len(tile), _N_NOISE_GENES), np.float32)
            yield cells, np.hstack([tile, squares, extra] if width else [tile, extra])

    n_values = n_genes * (2 if width else 1) + _N_NOISE_GENES
    means, mass = stored.plan.select(assay.rows[rows]).site_means(tiles(), n_values)
    pattern_variance = Neighbors(coordinates, stored.sites.slides).smooth_in_place(means, share)
    values = np.ascontiguousarray(means[:, :n_genes])
    variance = np.maximum(moments[1] / len(rows) - (moments[0] / len(rows)) ** 2, 0)
    by_chance = variance * pattern_variance[-_N_NOISE_GENES:].mean()
    reliability = np.where(
        variance > 1e-6 * moments[1] / len(rows), 1 - by_chance / (pattern_variance[:n_genes] + 1e-30), 0
    )

    # The same count in many cells is no count of molecules; normalising would only print depth onto it.
    constants = expression.constants if columns is None else expression.constants[columns]
    can_tell = expression.target > 0 and len(rows) >= _FEWEST_FOR_A_CONSTANT
    is_constant = (constants != 0) & can_tell & expression.has_values[rows].all()
    values[:, is_constant], reliability[is_constant] = constants[is_constant], 0

    projected = on_sites(atlas, values, var)
    if width:
        margin = width * local_scale(
            values, means[:, n_genes : 2 * n_genes], np.sqrt(variance, dtype=np.float32)
        )
        margin[:, is_constant] = 0
        projected.layers["lower"], projected.layers["upper"] = values - margin, values + margin
    write_projection(
        projected,
        atlas_key,
        stored,
        mass=mass,
        reliability=reliability.clip(0, 1),
        smooth=share,
        target=expression.target,
    )
    return projected

"""Predict genes' patterns on the tissue."""

from collections.abc import Iterable
from os import PathLike
from typing import Literal

import numpy as np
from anndata import AnnData

from .._data.assay import Normalize
from .._data.atlas import on_sites
from .._data.modalities import Data
from .._data.names import find_genes
from .._data.parts import find_part
from .._data.projected import GenePanel, depths_for_counts, genes_at_once
from .._data.seen import own_names
from .._runtime.options import flag, probability, share_or_auto
from .._runtime.progress import progress
from .._spatial.genes.counts import predicted_counts
from .._spatial.genes.intervals import half_width
from .._spatial.genes.projection import Projector
from .._store.map import read_map
from .._store.projection import in_memory, read_blend, write_projection
from .._store.zarr import streamed, whole_chunks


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
    correct: bool = True,
    counts: bool = False,
    store: str | PathLike | None = None,
    atlas_key: str = "atlas",
) -> AnnData:
    """Predict each gene at each site, from the cells that were mapped there and the site's own markers.

    Parameters
    ----------
    adata
        Mapped cells, or any subset of them, such as one cell type.
    atlas
        The atlas that they were mapped onto.
    genes
        The genes to project; all by default.
    modality
        Of a MuData, the modality whose features to project; RNA by default.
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
    correct
        Correct the pattern by each site's own markers and bring it to scale, with the weights that the
        mapping chose on held-out markers. `False` gives the plain mean of the cells, weighted by the plan. So
        does a mapping at a given temperature, which holds no markers out.
    counts
        Also predict counts: each gene's share of a cell's counts there, times the site's own total. It takes
        raw counts on both sides.
    store
        A new zarr store to write the result to as it is computed, so that it need not fit in memory. The
        matrices of the object returned are then Dask arrays that read from it.
    atlas_key
        The `key_added` of the mapping.

    Returns
    -------
    Sites by genes, on the cells' scale and within their range, with the atlas's `obs`, `obsm` and
    `uns["spatial"]`, and:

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
    `layers["counts"]`
        With `counts`, the predicted counts.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> cyl.tl.project_genes(adata, atlas, genes=["gap1", "dv1"]).shape
    (3000, 2)
    """
    stored = read_map(adata, atlas_key)
    stored.coordinates(atlas)
    record = stored.record
    part = find_part(adata, modality, layer)
    share = share_or_auto("smooth", smooth, highest=0.99)
    share = record["smooth"] if share is None else share
    blend = read_blend(record) if flag("correct", correct) else None
    layers = ["counts"] if flag("counts", counts) else []
    if level is not None:
        quantiles = blend.residual_quantiles if blend else record["residual_quantiles"]
        width = half_width(probability("level", level), quantiles)
        layers += ["lower", "upper"]
    columns = np.arange(part.adata.n_vars)
    if genes is not None:
        columns = find_genes(part.adata, genes, gene_symbols, part.what)
    projected = on_sites(atlas, None, part.adata.var.iloc[columns].copy())
    with in_memory(projected, layers) if store is None else streamed(projected, store, layers) as outputs:
        assay = stored.assay(part, layer, normalize)
        if counts:
            depths = depths_for_counts(assay, atlas, part.name, record["params"].get("atlas_layer"))
        # Of a MuData, a cell that is empty in this modality was not measured by it.
        rows = np.flatnonzero(~(stored.empty[part.cells] | (assay.empty & (part.adata is not adata))))
        if not len(rows):
            raise ValueError("There is no cell with any expression to project. Check how `adata` was subset.")
        plan = stored.plain_plan.select(part.cells[rows])
        project = Projector(
            plan, record["temperature"], stored.sites, share, blend.weights if blend else None
        )
        reliability = np.empty(len(columns))
        panels = whole_chunks(len(columns), genes_at_once(plan, assay, len(outputs)))
        for panel in progress(panels, "Panels of genes"):
            cells = GenePanel(assay, rows, columns[panel])
            patterns = project(cells.stream, with_scale=level is not None)
            if counts:
                outputs["counts"][:, panel] = predicted_counts(patterns, cells.matrix, plan.masses, depths)
            cells.keep_constants(patterns)
            outputs[None][:, panel] = patterns.values
            if patterns.scale is not None:
                outputs["lower"][:, panel] = patterns.values - width * patterns.scale
                outputs["upper"][:, panel] = patterns.values + width * patterns.scale
            reliability[panel] = patterns.reliability
            mass = patterns.mass
            del patterns
        write_projection(
            projected,
            atlas_key,
            record,
            names=own_names(part.adata)[columns],
            mass=mass,
            reliability=reliability,
            smooth=share,
            corrected=blend is not None,
            target=assay.scale.target,
        )
    return projected

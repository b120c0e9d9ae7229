"""Predict genes' patterns on the tissue."""

from collections.abc import Callable, Iterable
from functools import partial
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.assay import Assay, Normalize
from .._data.atlas import on_sites
from .._data.counts import counts_behind
from .._data.modalities import Data, per_modality
from .._data.names import find_genes
from .._data.parts import find_part
from .._data.seen import own_names
from .._matrix.counts import stored_values, with_values
from .._matrix.matrix import Matrix
from .._numerics.blocks import Block
from .._runtime.messages import preview
from .._runtime.options import flag, probability, share_or_auto
from .._runtime.progress import progress
from .._runtime.settings import settings
from .._spatial.genes.counts import predicted_counts
from .._spatial.genes.intervals import half_width
from .._spatial.genes.projection import LEAST_VARIANCE, Patterns, Projector
from .._store.map import StoredMap, read_map
from .._store.projection import in_memory, read_blend, write_projection
from .._store.zarr import CHUNK_COLUMNS, streamed
from .._transport.plan import Plan

_FEWEST_FOR_A_CONSTANT = 20  # cells, which hardly share one count by chance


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
            depths = _site_depths(stored, assay, atlas, part.name)
        # Of a MuData, a cell that is empty in this modality was not measured by it.
        rows = np.flatnonzero(~(stored.empty[part.cells] | (assay.empty & (part.adata is not adata))))
        if not len(rows):
            raise ValueError("There is no cell with any expression to project. Check how `adata` was subset.")
        plan = stored.plain_plan.select(part.cells[rows])
        project = Projector(
            plan, record["temperature"], stored.sites, share, blend.weights if blend else None
        )
        reliability = np.empty(len(columns))
        for panel in progress(_panels(plan, assay, len(columns), len(outputs)), "Panels of genes"):
            cells = assay.matrix.select(rows, columns[panel])
            stream = partial(_stream, cells, assay.names[columns[panel]])
            patterns = project(stream, with_scale=level is not None)
            if counts:
                outputs["counts"][:, panel] = predicted_counts(patterns, cells, plan.masses, depths)
            _keep_constants(patterns, assay, columns[panel], rows)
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


def _site_depths(stored: StoredMap, cells: Assay, atlas: Data, modality: str) -> np.ndarray:
    """Each site's total count, once both sides are known to have counts."""
    if not cells.scale.target:
        raise ValueError(
            f"counts=True needs the cells' raw counts, but {cells.describe()}. Name the layer of counts with "
            "`layer`, and leave `normalize` at 'auto'."
        )
    part = find_part(atlas, modality if isinstance(atlas, MuData) else None)
    layer = per_modality(stored.record["params"].get("atlas_layer"), part.name)
    sites = Assay.read(part.adata, "atlas", layer=layer, normalize=False)
    counted = counts_behind(sites, part.adata)
    if counted is None:
        raise ValueError(
            f"counts=True needs each site's depth, but the atlas holds {sites.scale}. Keep its raw counts in "
            "a layer named 'counts'."
        )
    return np.bincount(part.cells, counted.total_counts, atlas.n_obs)


def _panels(plan: Plan, assay: Assay, n_genes: int, n_outputs: int) -> list[slice]:
    """As many genes at a time as the memory setting has room for."""
    n_cells, n_sites = plan.shape
    if plan.sampling_error():
        # A sampled plan gathers the cells' blocks and joins them, and sums each site once.
        is_sparse = hasattr(assay.matrix.stored, "format")
        entry_bytes = 8 * assay.n_detected.mean() / len(assay.names) if is_sparse else 4
        gene_bytes = 2 * entry_bytes * n_cells + 4 * n_sites
    else:
        # An exact one has sums at every site for each block, and copies them as it merges.
        gene_bytes = 4 * n_sites * (16 if assay.matrix.is_dask else 4)
    width = max(1, int(settings.memory / (gene_bytes * n_outputs)))
    width = width // CHUNK_COLUMNS * CHUNK_COLUMNS or width
    return [slice(start, start + width) for start in range(0, n_genes, width)]


def _stream(
    cells: Matrix, names: pd.Index, function: Callable, merge: Callable, *per_cell: np.ndarray
) -> Any:
    return cells.reduce(partial(_if_finite, function, names), merge, *per_cell, description="Projecting")


def _if_finite(function: Callable, names: pd.Index, block: Block, *per_cell: np.ndarray) -> Any:
    if not np.isfinite(stored_values(block)).all():
        broken = with_values(block, ~np.isfinite(stored_values(block))).sum(axis=0) > 0
        raise ValueError(
            f"There are NaN or infinite values in {preview(names[broken])}. "
            "Fill them in, or leave these genes out."
        )
    return function(block, *per_cell)


def _keep_constants(patterns: Patterns, assay: Assay, columns: np.ndarray, rows: np.ndarray) -> None:
    """The same count in many cells is no count of molecules; normalising would only print depth onto it."""
    suspects = np.flatnonzero(~assay.is_gene[columns] | (assay.constants[columns] != 0))
    if not (assay.scale.target and len(rows) >= _FEWEST_FOR_A_CONSTANT and len(suspects)):
        return
    means, variances = Matrix(assay.matrix.stored).select(rows, columns[suspects]).moments
    is_constant = variances <= LEAST_VARIANCE * means**2
    constant = suspects[is_constant]
    patterns.values[:, constant] = means[is_constant]
    patterns.reliability[constant] = 0
    if patterns.scale is not None:
        patterns.scale[:, constant] = 0

"""Predict genes' patterns on the tissue."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.assays import Assay
from .._data.atlas import on_sites
from .._data.expression import Expression, Normalize
from .._data.modalities import Data
from .._data.names import find_genes
from .._matrix.counts import stored_values, with_values
from .._numerics.blocks import Block
from .._runtime.memory import check_fits
from .._runtime.messages import preview
from .._runtime.options import flag, probability, share_or_auto
from .._runtime.progress import progress
from .._runtime.settings import settings
from .._runtime.tasks import is_dask
from .._spatial.genes.intervals import half_width
from .._spatial.genes.projection import Patterns, Projector
from .._store.map import read_map
from .._store.projection import read_blend, write_projection
from .._store.zarr import CHUNK_COLUMNS, streamed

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
    correct: bool = True,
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
    correct
        Correct the pattern by each site's own markers and bring it to scale, with the weights that the
        mapping chose on held-out markers. `False` gives the plain mean of the cells, weighted by the plan. So
        does a mapping at a given temperature, which holds no markers out.
    store
        A new zarr store to write the result to as it is computed, so that it need not fit in memory. The
        matrices of the object returned are then Dask arrays that read from it.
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
    stored = read_map(adata, atlas_key)
    assay = Assay.of(adata, modality, layer)
    stored.coordinates(atlas)
    record = stored.record
    share = share_or_auto("smooth", smooth, highest=0.99)
    share = record["smooth"] if share is None else share
    blend = read_blend(record) if flag("correct", correct) else None
    width = 0.0
    layers = []
    if level is not None:
        quantiles = blend.residual_quantiles if blend else record["residual_quantiles"]
        width = half_width(probability("level", level), quantiles)
        layers = ["lower", "upper"]
    columns = np.arange(assay.adata.n_vars)
    if genes is not None:
        columns = find_genes(assay.adata, genes, gene_symbols, assay.what)
    projected = on_sites(atlas, None, assay.adata.var.iloc[columns].copy())
    with _in_memory(projected, layers) if store is None else streamed(projected, store, layers) as outputs:
        expression = assay.as_mapped(stored, layer, normalize)
        # Of a MuData, a cell that is empty in this modality was not measured by it.
        rows = np.flatnonzero(~(stored.empty[assay.rows] | (expression.empty & (assay.adata is not adata))))
        if not len(rows):
            raise ValueError("There is no cell with any expression to project. Check how `adata` was subset.")
        plan = stored.plain_plan.select(assay.rows[rows])
        project = Projector(
            plan, record["temperature"], stored.sites, share, blend.weights if blend else None
        )
        reliability = np.empty(len(columns))
        for panel in progress(_panels(projected, expression, len(outputs)), "Panels of genes"):
            patterns = project(partial(_stream, expression, columns[panel], rows), with_scale=bool(layers))
            _keep_constants(patterns, expression, columns[panel], rows)
            outputs[0][:, panel] = patterns.values
            reliability[panel] = patterns.reliability
            mass = patterns.mass
            if patterns.scale is not None:
                outputs[1][:, panel] = patterns.values - width * patterns.scale
                outputs[2][:, panel] = patterns.values + width * patterns.scale
            del patterns
        write_projection(
            projected,
            atlas_key,
            record,
            mass=mass,
            reliability=reliability,
            smooth=share,
            corrected=blend is not None,
            target=expression.target,
        )
    return projected


@contextmanager
def _in_memory(projected: AnnData, layers: list[str]) -> Iterator[list[Any]]:
    """Lend arrays to fill, for `X` and `layers`."""
    check_fits(
        4 * projected.n_obs * projected.n_vars * (1 + len(layers)),
        f"{projected.n_vars:,} genes at {projected.n_obs:,} sites",
        "Name fewer `genes`, or write them to disk with `store='genes.zarr'`.",
    )
    outputs = [np.empty(projected.shape, np.float32) for _ in range(1 + len(layers))]
    yield outputs
    projected.X = outputs[0]
    projected.layers.update(zip(layers, outputs[1:], strict=True))


def _panels(projected: AnnData, expression: Expression, n_outputs: int) -> list[slice]:
    """As many genes at a time as the memory setting has room for, in the copies that merging sums takes."""
    copies = n_outputs * (16 if is_dask(expression.matrix) else 4)
    width = max(1, settings.memory // (4 * copies * projected.n_obs))
    width = width // CHUNK_COLUMNS * CHUNK_COLUMNS or width
    return [slice(start, start + width) for start in range(0, projected.n_vars, width)]


def _stream(
    expression: Expression,
    columns: np.ndarray,
    rows: np.ndarray,
    function: Callable,
    merge: Callable,
    *per_cell: np.ndarray,
) -> Any:
    checked = partial(_if_finite, function, expression.names[columns])
    return expression.reduce(checked, merge, columns, rows, *per_cell, description="Projecting")


def _if_finite(function: Callable, names: pd.Index, block: Block, *per_cell: np.ndarray) -> Any:
    if not np.isfinite(stored_values(block)).all():
        broken = with_values(block, ~np.isfinite(stored_values(block))).sum(axis=0) > 0
        raise ValueError(
            f"There are NaN or infinite values in {preview(names[broken])}. "
            "Fill them in, or leave these genes out."
        )
    return function(block, *per_cell)


def _keep_constants(
    patterns: Patterns, expression: Expression, columns: np.ndarray, rows: np.ndarray
) -> None:
    """The same count in many cells is no count of molecules; normalising would only print depth onto it."""
    if expression.target and len(rows) >= _FEWEST_FOR_A_CONSTANT and expression.has_values[rows].all():
        constant = np.flatnonzero(expression.constants[columns])
        patterns.values[:, constant], patterns.reliability[constant] = (
            expression.constants[columns[constant]],
            0,
        )
        if patterns.scale is not None:
            patterns.scale[:, constant] = 0

"""Lay cells out on a geometry that has few markers or none."""

import logging
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from fast_array_utils.conv import to_dense
from numpy.typing import ArrayLike

from .._data.assays import ONLY_ASSAY, Assay
from .._data.atlas import coordinates_of, site_density, slides_of, without_failed
from .._data.components import read_components
from .._data.expression import Expression, Normalize
from .._data.markers import Markers, read_markers
from .._data.names import as_names
from .._data.pins import Orientation, read_pins
from .._runtime.options import entry, positive, share_or_auto
from .._runtime.threads import all_cores
from .._spatial.mapping.report import report_solve
from .._spatial.reconstruction.alignment import N_STARTS
from .._spatial.reconstruction.fit import ORDERED, Cells, Reconstruction, Settings, reconstruct
from .._spatial.tissue import Sites
from .._store.map import evidence_record, solution_record, wants_matrix, write_map
from .._store.record import check_key, check_writable, copy_of
from .._transport.solver import MAX_PASSES, TOLERANCE

logger = logging.getLogger("cytolabe")

_SAME_LAYOUT = 0.95


def reconstruct_tissue(
    adata: AnnData,
    sites: AnnData,
    *,
    markers: str | Iterable[str] | None = None,
    orient: Orientation | None = None,
    structure: float | Literal["auto"] = "auto",
    temperature: float | Literal["auto"] = "auto",
    density: str | ArrayLike | None = None,
    n_starts: int = N_STARTS,
    use_rep: str | None = None,
    layer: str | None = None,
    atlas_layer: str | None = None,
    gene_symbols: str | None = None,
    atlas_gene_symbols: str | None = None,
    spatial_key: str = "spatial",
    normalize: Normalize = "auto",
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_PASSES,
    store_plan: bool | Literal["auto"] = "auto",
    key_added: str = "atlas",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | None:
    """Put dissociated cells into a tissue of known shape, so that cells that are alike lie near each other.

    Without markers or `orient`, the result is one of the geometry's mirror images, picked arbitrarily.

    Parameters
    ----------
    adata
        The cells: raw counts, or normalised or scaled values.
    sites
        Coordinates, as from `cytolabe.geometry`, and the patterns of any markers that are known.
    markers
        Genes of `sites` to use. By default all that the cells have too; `[]` for none.
    orient
        Genes or cells, each with the site where the gene is high or the cell lies, by name or by
        coordinates: `{"Ada": "6"}`. They choose among the starts, and do not enter the final plan.
    structure
        The share of the cost, from 0 to 1, that is structure and not markers. `"auto"` goes by the
        markers' number and precision.
    temperature
        The weight of the entropy, where an unrelated cell and site cost 2. `"auto"` goes by the cells' noise.
    density
        How many cells each site should receive, in any units, or a column of `sites.obs`. Equal by default.
    n_starts
        How many starting layouts to try.
    use_rep
        An embedding in `adata.obsm` whose distances say how alike cells are, such as one corrected for
        batches. By default, principal components of the 1,000 most variable genes.
    layer, atlas_layer
        Layers of `adata` and of `sites` to read instead of `X`.
    gene_symbols, atlas_gene_symbols, spatial_key, normalize, tolerance, max_iter, store_plan, key_added
        As in `map_to_atlas`.
    rng
        Seeds the starts and the sampling.
    copy
        Return a copy instead of writing to `adata`.

    Returns
    -------
    `None`, or with `copy` the annotated copy. Writes the slots of `map_to_atlas`, and in `uns["atlas"]`:

    `"spatial_order"`, `"better_than_shuffled"`
        The variance of the strongest pattern, over the most that shuffled genes could give; and whether
        that is clearly above 1. If it is not, there is a warning.
    `"starts"`, `"agreement"`
        Each start's objective and its similarity to the best, from 0 to 1; the share of the other starts
        that reached the best layout or a mirror image of it.
    `"structure"`, `"structure_genes"`
        The share that structure had, and the genes that it was read from.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.reconstruct_tissue(adata, atlas, markers=atlas.var_names[:2])
    >>> adata.uns["atlas"]["better_than_shuffled"]
    True
    """
    params = {
        "structure": structure,
        "temperature": temperature,
        "density": "equal" if density is None else "given",
        "n_starts": n_starts,
        "use_rep": use_rep,
        "layer": layer,
        "atlas_layer": atlas_layer,
        "gene_symbols": gene_symbols,
        "atlas_gene_symbols": atlas_gene_symbols,
        "spatial_key": spatial_key,
        "normalize": normalize,
        "tolerance": tolerance,
        "max_iter": max_iter,
    }
    check_key(key_added)
    settings = Settings(
        share=share_or_auto("structure", structure),
        temperature=None if temperature == "auto" else positive("temperature", temperature),
        n_starts=max(1, int(positive("n_starts", n_starts))),
        tolerance=positive("tolerance", tolerance),
        max_passes=max(1, int(positive("max_iter", max_iter))),
    )
    tissue, slide_names = _read_tissue(sites, spatial_key, density, atlas_layer)
    generator = np.random.default_rng(rng)
    with all_cores():
        cells = Expression.of(adata, layer, normalize, "adata")
        check_writable(adata, copy=copy)
        with_matrix = wants_matrix(store_plan, adata.n_obs, sites.n_obs)
        components, scores, genes = read_components(cells, generator)
        shared = _read_any_markers(adata, sites, cells, markers, params)
        tissue = without_failed(tissue, shared.failed_sites)
        features = (
            components.features(scores, tissue.coordinates)
            if use_rep is None
            else _read_embedding(adata, use_rep, ~cells.empty)
        )
        pins = read_pins(orient, adata, cells, sites, tissue.coordinates, gene_symbols) if orient else None
        query = Cells(components, scores, features, shared.cells, pins, cells.empty)
        fit = reconstruct(query, shared.sites, tissue, settings, generator, with_matrix=with_matrix)
    record = {
        "params": {name: value for name, value in params.items() if value is not None},
        **solution_record(fit.solution, tissue, slide_names),
        **evidence_record(shared.table.assign(assay=ONLY_ASSAY, in_sample_r=fit.in_sample_r), None),
        **_structure_record(fit),
        "structure_genes": cells.names[genes].to_numpy(object),
        "assays": {ONLY_ASSAY: Assay.of(adata, None).record(cells)},
        "unmatched_markers": shared.unmatched,
        "constant_markers": shared.constant,
        "normalized": {ONLY_ASSAY: cells.target > 0},
        "target_sum": {ONLY_ASSAY: cells.target},
    }
    _report_order(record, is_oriented=bool(orient) or not shared.table.empty)
    report_solve(record, cells.empty)
    result = copy_of(adata) if copy else adata
    totals = cells.totals if cells.target else None
    write_map(
        result, key_added, record, fit.placed, site_names=sites.obs_names, empty=cells.empty, totals=totals
    )
    return result if copy else None


def _read_tissue(
    sites: AnnData, spatial_key: str, density: str | ArrayLike | None, layer: str | None
) -> tuple[Sites, pd.Index]:
    if not isinstance(sites, AnnData):
        raise TypeError(
            f"sites must be an AnnData, not {type(sites).__name__}. Use `cytolabe.geometry.from_points`."
        )
    slides, slide_names = slides_of(sites, None)
    tissue = Sites(coordinates_of(sites, spatial_key), slides, site_density(sites, density, layer))
    if not np.ptp(tissue.coordinates[tissue.density > 0], axis=0).any():
        raise ValueError(
            "The sites that may receive cells all lie at one point. Give at least two positions."
        )
    return tissue, slide_names


def _read_any_markers(
    adata: AnnData,
    sites: AnnData,
    cells: Expression,
    markers: str | Iterable[str] | None,
    params: Mapping[str, Any],
) -> Markers:
    names = None if markers is None else as_names(markers)
    if sites.n_vars if names is None else len(names):
        reference = Expression.of(sites, params["atlas_layer"], params["normalize"], "sites")
        symbols = {key: params[key] for key in ("gene_symbols", "atlas_gene_symbols")}
        return read_markers(adata, sites, cells, reference, markers=names, weights=None, **symbols)
    no_names = np.empty(0, object)
    table = pd.DataFrame({"cell_name": pd.Categorical([]), "weight": []}, index=no_names)
    rows = np.flatnonzero(~cells.empty)
    values = (np.empty((count, 0), np.float32) for count in (len(rows), sites.n_obs))
    return Markers(
        table,
        np.empty(0, int),
        rows,
        next(values),
        next(values),
        np.zeros(sites.n_obs, bool),
        no_names,
        no_names,
    )


def _read_embedding(adata: AnnData, key: str, rows: np.ndarray) -> np.ndarray:
    embedding = entry(adata.obsm, "adata.obsm", key, "use_rep")
    points = np.asarray(to_dense(embedding, to_cpu_memory=True), np.float32).reshape(adata.n_obs, -1)[rows]
    if not (np.isfinite(points).all() and np.ptp(points, axis=0).any()):
        raise ValueError(f"obsm[{key!r}] must be finite and vary among the cells. Pass another `use_rep`.")
    return points


def _structure_record(fit: Reconstruction) -> dict[str, Any]:
    starts = pd.DataFrame(
        [(start.objective, start.fit, start.similarity(fit.starts[0])) for start in fit.starts],
        columns=["objective", "structure_fit", "similarity"],
    )
    return {
        "structure": fit.share,
        "temperature": fit.temperature,
        "relax": 0.0,
        "relax_cells": 0.0,
        "smooth": 0.0,
        "spatial_order": fit.order,
        "better_than_shuffled": fit.order >= ORDERED,
        "starts": starts,
        "agreement": float((starts["similarity"].iloc[1:] >= _SAME_LAYOUT).mean()),
    }


def _report_order(record: Mapping[str, Any], *, is_oriented: bool) -> None:
    order = f"its strongest pattern has {record['spatial_order']:.2g} times the variance that chance allows"
    if not record["better_than_shuffled"]:
        warnings.warn(
            f"The cells show no spatial order, and this layout is no better than shuffled genes give: "
            f"{order}. Do not draw conclusions from it. Check `layer` and `use_rep`, or add cells.",
            stacklevel=3,
        )
        return
    logger.info("Laid out the tissue: %s; %.0f%% of starts agree.", order, 100 * record["agreement"])
    if not is_oriented:
        logger.info("Its mirror images fit as well. Choose one with `orient`, or with markers.")

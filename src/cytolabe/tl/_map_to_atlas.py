"""Map cells onto a spatial atlas."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike

from .._data.assay import Normalize
from .._data.atlas import Atlas
from .._data.columns import obs_groups
from .._data.inputs import MarkerNames, read_inputs
from .._data.lazy import load_annotations
from .._data.markers import Weights
from .._data.modalities import Data
from .._data.parts import Access
from .._data.query import as_fused, make_query, with_structure
from .._runtime.options import check_choice, positive, share, share_or_auto, whole_number
from .._runtime.threads import all_cores
from .._spatial.mapping.fit import Options, fit_map
from .._spatial.mapping.report import report_search, report_solve
from .._store.encoder import assays_record, scalers_record
from .._store.fusion import read_fusion
from .._store.map import evidence_record, settings_record, solution_record, wants_matrix, write_map
from .._store.record import check_key, check_writable, copy_of
from .._transport.cost import CostName, cost_named
from .._transport.solver import MAX_PASSES, check_device


def map_to_atlas(
    adata: Data,
    atlas: Data,
    *,
    markers: MarkerNames | None = None,
    cost: CostName = "correlation",
    temperature: float | Literal["auto"] = "auto",
    density: str | ArrayLike | None = None,
    partial: bool | Literal["auto"] = "auto",
    relax: float | Literal["auto"] = "auto",
    relax_cells: float = 0.0,
    smooth: float | Literal["auto"] = "auto",
    denoise: bool | Literal["auto"] = "auto",
    weights: Weights | Literal["auto"] | None = "auto",
    structure: float = 0.0,
    library_key: str | None = None,
    batch_key: str | None = None,
    groupby: str | None = None,
    fused_key: str | None = None,
    layer: str | Mapping[str, str] | None = None,
    atlas_layer: str | Mapping[str, str] | None = None,
    gene_symbols: str | None = None,
    atlas_gene_symbols: str | None = None,
    spatial_key: str = "spatial",
    normalize: Normalize = "auto",
    tolerance: float | None = None,
    max_iter: int = MAX_PASSES,
    device: Literal["cpu", "cuda"] = "cpu",
    store_plan: bool | Literal["auto"] = "auto",
    key_added: str = "atlas",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> Data | None:
    """Put dissociated cells back into a tissue, by entropic optimal transport onto an atlas's sites.

    With no options, every `"auto"` setting is chosen by how well it predicts markers that the plan never
    saw. Given a `temperature`, there is one solve and no search, and the other `"auto"` settings are off.

    Parameters
    ----------
    adata
        The cells: raw counts, or normalised or scaled values. Of a MuData, every modality that shares
        features with the atlas gives markers.
    atlas
        The sites, with marker genes and coordinates. A MuData is matched modality by modality.
    markers
        Atlas genes to map on. By default all shared genes or, if there are more, the 1,000 that form the
        clearest patterns and that both sides detect. For a MuData, also a dictionary by modality.
    cost
        `"correlation"`: the squared distance between rows of standardised markers, scaled to unit length
        (or, with fewer than four markers, their mean squared difference). `"quantile"`: the mean squared
        difference once each marker is carried onto the atlas's standardised distribution.
        `"sqeuclidean"`: the squared distance between the values themselves.
    temperature
        The weight of the entropy, in units of the cost. Colder plans are sharper and noisier.
    density
        How many cells each site should receive, in any units; or a column of `atlas.obs`; or `"counts"`, in
        proportion to each spot's total counts. Equal by default.
    partial
        Whether the cells and the atlas differ in make-up, as sorted or dissected cells do. The markers are
        then compared over the part that both share. `False` standardises each side by itself.
    relax
        From 0, where the sites receive exactly their `density`, to 1, where it is only a prior. `"auto"`
        tries both, unless `density` is given.
    relax_cells
        Above 0 (and below 1), cells that fit nowhere count for less at the sites.
    smooth
        The share of a projected gene's value that `project_genes` takes from neighbouring sites.
    denoise
        Average the cells' markers with what their other genes predict. Needs 100 other genes and 200 cells.
    weights
        Each marker's weight in the cost: a dictionary (1 for those not named), or numbers in the order of
        `markers`. `None` is equal weights; `"auto"` favours markers that form patterns in the atlas.
    structure
        The share of the cost, below 1, given to the structure term of `reconstruct_tissue`: cells that are
        alike lie near each other. It helps with few markers. The search and its scores leave it out.
    library_key
        The column of `atlas.obs` that tells slides apart. Their coordinates may overlap, and never mix.
    batch_key
        The column of `adata.obs` whose batches are each standardised by themselves. Each should be a sample
        of the same tissue.
    groupby
        A column of `adata.obs`: map each cell as the mean of its cluster.
    fused_key
        The key of a result of `fuse_modalities`. The markers move towards what the fused states predict,
        as far as that helps with held-out markers; given a `temperature`, all the way.
    layer, atlas_layer
        Layers to read instead of `X`; for a MuData, also by modality.
    gene_symbols, atlas_gene_symbols
        Columns of `var` to match genes by. By default, whichever names or column match best.
    spatial_key
        The coordinates in `atlas.obsm`.
    normalize
        `"auto"` scales counts, and other values that were never logged, to the median count and takes
        `log1p`, on either side. It leaves logs, scaled values, grades and intensities as they are.
    tolerance
        The L1 error of the site marginal at which the solver stops, over all pairs of a cell and a site. By
        default it is 1e-4, unless both sides have over 8,192 rows: then pairs are sampled, in linear time.
    max_iter
        The most passes that it may make.
    device
        `"cuda"` runs the solver on an NVIDIA GPU, through CuPy.
    store_plan
        Whether to store the plan as a matrix too. `"auto"` does up to 256 MiB.
    key_added
        Replaces `atlas` in the names below.
    rng
        Seeds the shuffling and any sampling.
    copy
        Return a copy instead of writing to `adata`.

    Returns
    -------
    `None`, or with `copy` the annotated copy. Writes:

    `obsm["atlas_factors"]`, `uns["atlas"]`
        The exact plan in factored form, with the settings and scores.
    `obsm["atlas_plan"]`
        Cells by sites, rows summing to 1.
    `obsm["X_atlas"]`, `obs["atlas_site"]`
        Each cell's position and the name of the site there.
    `obs["atlas_spread"]`, `obs["atlas_entropy"]`, `obs["atlas_match"]`
        The row's spread in the atlas's units, its entropy in bits, and from 0 to 1 how well the atlas
        has a place for the cell.
    `obs["atlas_empty"]`
        Cells without any expression. They are not placed, and move no other cell.
    `obs["atlas_library"]`, `obs["atlas_mass"]`
        With `library_key`, the cell's slide; with `relax_cells`, how much it counts.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> adata.uns["atlas"]["better_than_shuffled"]
    True
    """
    given = {
        "markers": None if markers is None else "given",
        "cost": cost,
        "temperature": temperature,
        "partial": partial,
        "relax": relax,
        "relax_cells": relax_cells,
        "smooth": smooth,
        "denoise": denoise,
        "weights": "auto" if isinstance(weights, str) else "equal" if weights is None else "given",
        "density": "equal" if density is None else "given",
        "structure": structure,
        "library_key": library_key,
        "batch_key": batch_key,
        "groupby": groupby,
        "fused_key": fused_key,
        "layer": layer,
        "atlas_layer": atlas_layer,
        "gene_symbols": gene_symbols,
        "atlas_gene_symbols": atlas_gene_symbols,
        "spatial_key": spatial_key,
        "normalize": normalize,
        "tolerance": tolerance,
        "max_iter": max_iter,
        "device": device,
    }
    params: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if not all(isinstance(side, AnnData | MuData) for side in (adata, atlas)):
        raise TypeError(
            "The cells and the atlas must each be an AnnData or a MuData. "
            "Of a SpatialData, pass one table, such as sdata['table']."
        )
    load_annotations(adata)
    load_annotations(atlas)
    check_writable(adata, copy=copy)
    check_key(key_added, adata)
    check_choice("cost", cost, get_args(CostName))
    check_choice("device", device, ("cpu", "cuda"))
    check_device(device)
    if batch_key is not None and not cost_named(cost, 0).scales_cells:
        raise ValueError(
            f"`batch_key` does nothing with cost={cost!r}, which scales no side. Leave out one of them."
        )
    check_choice("partial", partial, ("auto", True, False))
    check_choice("denoise", denoise, ("auto", True, False))
    if isinstance(weights, str):
        check_choice("weights", weights, ("auto",))
    options = Options(
        partial=None if partial == "auto" else bool(partial),
        temperature=None if temperature == "auto" else positive("temperature", temperature),
        relax=0.0 if relax == "auto" and density is not None else share_or_auto("relax", relax),
        relax_cells=share("relax_cells", relax_cells, highest=0.99),
        smooth=share_or_auto("smooth", smooth, highest=0.99),
        denoise=None if denoise == "auto" else bool(denoise),
        structure=share("structure", structure, highest=0.99),
        reweight=isinstance(weights, str),
        tolerance=None if tolerance is None else positive("tolerance", tolerance),
        max_passes=whole_number("max_iter", max_iter),
        device=device,
    )
    generator = np.random.default_rng(rng)
    with_matrix = wants_matrix(store_plan, adata.n_obs, atlas.n_obs)
    atlas_access = Access(atlas_layer, atlas_gene_symbols, normalize)
    sites = Atlas.read(atlas, atlas_access, spatial_key=spatial_key, library_key=library_key, density=density)
    batches, batch_names = obs_groups(adata, batch_key, "batch_key")
    with all_cores():
        inputs = read_inputs(
            adata,
            Access(layer, gene_symbols, normalize),
            sites,
            generator,
            markers=markers,
            weights=None if isinstance(weights, str) else weights,
            batches=batches,
            with_programs=options.may_denoise,
        )
        query = make_query(adata, inputs, batches, batch_names, params)
        if fused_key is not None:
            query = as_fused(query, read_fusion(adata, fused_key), inputs.table)
        if options.denoise and query.denoised is None:
            raise ValueError("denoise=True needs 200 cells and 100 varying genes that are not markers.")
        if options.structure:
            query = with_structure(query, adata, inputs, generator)
        weight = inputs.table["weight"].to_numpy()
        fit = fit_map(
            query,
            inputs.site_values,
            inputs.atlas.tissue,
            cost_named(cost, len(weight)),
            weight,
            options,
            generator,
            site_depth=inputs.site_assays[0].depths,
            with_matrix=with_matrix,
        )
    record = {
        **settings_record(params, fit),
        "unmatched_markers": inputs.unmatched,
        "constant_markers": inputs.constant,
        **assays_record(inputs.seen, inputs.panels, inputs.site_assays[0].scale),
        **solution_record(fit.solution, inputs.atlas),
        **evidence_record(inputs.table.assign(weight=fit.weights, in_sample_r=fit.in_sample_r), fit.evidence),
        **scalers_record(fit.scalers, batch_names),
    }
    if options.temperature is None:
        report_search(record)
    report_solve(record, query.empty)
    result = copy_of(adata) if copy else adata
    write_map(
        result,
        key_added,
        record,
        fit.placed,
        kind="map",
        site_names=atlas.obs_names,
        empty=query.empty,
        totals=inputs.totals,
    )
    return result if copy else None

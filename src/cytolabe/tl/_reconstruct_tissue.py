"""Lay cells out on a geometry that has few markers or none."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike

from .._data.assay import Normalize
from .._data.atlas import Atlas
from .._data.components import read_components, read_embedding
from .._data.markers import Markers, read_markers
from .._data.names import as_names
from .._data.parts import ONLY_ASSAY, Access, Part
from .._data.pins import Orientation, read_pins
from .._data.seen import Seen
from .._matrix.scale import Scale
from .._runtime.options import positive, share_or_auto, whole_number
from .._runtime.threads import all_cores
from .._spatial.mapping.report import report_solve
from .._spatial.reconstruction.alignment import N_STARTS
from .._spatial.reconstruction.fit import Cells, LayoutOptions, reconstruct
from .._store.encoder import assays_record
from .._store.map import evidence_record, solution_record, wants_matrix, write_map
from .._store.reconstruction import report_order, structure_record
from .._store.record import check_key, check_writable, copy_of
from .._transport.solver import MAX_PASSES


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
    tolerance: float | None = None,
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
    if not isinstance(sites, AnnData):
        raise TypeError(
            f"sites must be an AnnData, not {type(sites).__name__}. Use `cytolabe.geometry.from_points`."
        )
    settings = LayoutOptions(
        share=share_or_auto("structure", structure),
        temperature=None if temperature == "auto" else positive("temperature", temperature),
        n_starts=whole_number("n_starts", n_starts),
        tolerance=None if tolerance is None else positive("tolerance", tolerance),
        max_passes=whole_number("max_iter", max_iter),
    )
    names = None if markers is None else as_names(markers)
    has_markers = bool(sites.n_vars if names is None else len(names))
    if not has_markers and settings.share not in (None, 1):
        raise ValueError(
            "`structure` does nothing without markers, as it is then the whole cost. Leave it out."
        )
    atlas_access = Access(atlas_layer, atlas_gene_symbols, normalize)
    atlas = Atlas.read(sites, atlas_access, spatial_key=spatial_key, density=density, what="sites")
    coordinates = atlas.tissue.coordinates
    if not np.ptp(coordinates[atlas.tissue.open], axis=0).any():
        raise ValueError(
            "The sites that may receive cells all lie at one point. Give at least two positions."
        )
    generator = np.random.default_rng(rng)
    with all_cores():
        cells = Access(layer, gene_symbols, normalize).read(Part(ONLY_ASSAY, adata, np.arange(len(adata))))
        check_writable(adata, copy=copy)
        check_key(key_added, adata)
        with_matrix = wants_matrix(store_plan, adata.n_obs, sites.n_obs)
        components, scores, genes = read_components(cells, generator)
        rows = np.flatnonzero(~cells.empty)
        shared = Markers.none(rows, sites.n_obs)
        if has_markers:
            shared = read_markers(cells, atlas.assay(), atlas.tissue, rows, markers=names)
        atlas = atlas.without(shared.failed_sites)
        features = (
            components.features(scores, coordinates)
            if use_rep is None
            else read_embedding(adata, use_rep, rows)
        )
        pins = read_pins(orient, adata, cells, sites, coordinates) if orient else None
        query = Cells(components, scores, features, shared.cells, pins, cells.empty)
        fit = reconstruct(query, shared.sites, atlas.tissue, settings, generator, with_matrix=with_matrix)
    seen, totals = Seen.of(cells, layer)
    record = {
        "params": {name: value for name, value in params.items() if value is not None},
        **solution_record(fit.solution, atlas),
        **evidence_record(shared.table.assign(assay=ONLY_ASSAY, in_sample_r=fit.in_sample_r), None),
        **structure_record(fit),
        **assays_record({ONLY_ASSAY: seen}, {}, atlas.assay().scale if has_markers else Scale()),
        "structure_genes": cells.names[genes].to_numpy(object),
        "unmatched_markers": shared.unmatched,
        "constant_markers": shared.constant,
    }
    report_order(record, cells.describe(), is_oriented=bool(orient) or has_markers)
    report_solve(record, cells.empty)
    result = copy_of(adata) if copy else adata
    write_map(
        result,
        key_added,
        record,
        fit.placed,
        kind="reconstruction",
        site_names=sites.obs_names,
        empty=cells.empty,
        totals={ONLY_ASSAY: totals},
    )
    return result if copy else None

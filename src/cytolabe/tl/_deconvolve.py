"""The cell types in each spot."""

import numpy as np
from anndata import AnnData

from .._data.annotation import read_labels
from .._data.cell_types import SharedCounts
from .._data.columns import obs_groups
from .._data.counts import read_counts
from .._data.markers import no_overlap
from .._data.modalities import Data
from .._data.parts import find_part
from .._runtime.memory import check_fits
from .._runtime.messages import logger
from .._runtime.threads import all_cores
from .._spatial.types.constants import FEWEST_GENES
from .._spatial.types.slides import deconvolve_spots
from .._store.composition import composition_on_sites
from .._store.labels import label_colors


def deconvolve(
    adata: Data,
    atlas: AnnData,
    key: str,
    *,
    library_key: str | None = None,
    layer: str | None = None,
    atlas_layer: str | None = None,
    gene_symbols: str | None = None,
    atlas_gene_symbols: str | None = None,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Estimate each spot's cell-type composition, for spots that mix cells, as in Visium.

    A spot's counts are modelled as a sum of the types' profiles. Each gene's efficiency and background are
    fitted together with the section's make-up, so the number of cells of each type in `adata` has no say, and
    types may be absent. No mapping is needed.

    Parameters
    ----------
    adata, atlas
        Annotated cells (of a MuData, their RNA), and spots. Counts are found in `X`, in the usual layers or
        in `raw`, or else recovered from normalised values.
    key
        The column of `adata.obs` with the types. Cells without one are left out.
    library_key
        The column of `atlas.obs` that tells slides apart. Each gets its own make-up and efficiencies.
    layer, atlas_layer, gene_symbols, atlas_gene_symbols
        As in `map_to_atlas`.
    rng
        Seeds the samples of cells and spots on which the model is fitted.

    Returns
    -------
    Spots x types, with the atlas's `obs`, `obsm` and `uns["spatial"]`, which `pl.virtual_embryo` draws.
    A spot without counts, or with `obs["in_tissue"]` of 0, is NaN.

    `X`, `layers["standard_error"]`
        Each type's share of the spot's cells, which sum to 1, and its uncertainty.
    `layers["rna"]`
        Its share of the spot's counts.
    `obs["deconvolve_fit"]`
        The share of the spot's counts that the types explain. It is lower where `adata` lacks a type.
    `var["n_reference_cells"]`, `var["few_cells"]`
        How many cells the type has, and whether they are too few to trust.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> adata.obs["layer"] = atlas.obs["germ_layer"][adata.obs["true_site"]].array
    >>> cyl.tl.deconvolve(adata[:1000], adata[1000:], "layer").shape
    (500, 3)
    """
    part = find_part(adata, None, layer)
    cells = read_counts(part.adata, part.what, option="layer", layer=layer, gene_symbols=gene_symbols)
    labels = read_labels(adata, key, "key", "adata.obs")[part.cells]
    slides, _ = obs_groups(atlas, library_key, "library_key")
    spots = read_counts(
        atlas,
        "atlas",
        option="atlas_layer",
        layer=atlas_layer,
        gene_symbols=atlas_gene_symbols,
        groups=slides,
    )
    n_types = len(labels.categories)
    what = f"The shares of {n_types:,} types in {atlas.n_obs:,} spots"
    check_fits(24 * n_types * atlas.n_obs, what, "Merge types, or deconvolve each slide by itself.")
    if ((labels.codes < 0) | cells.empty).all():
        raise ValueError(f"No cell has both counts and a value of obs[{key!r}]. Check `key` and `layer`.")
    if (spots.empty | spots.unmeasured).all():
        raise ValueError("No spot on the tissue has counts. Check `atlas_layer` and obs['in_tissue'].")
    shared = SharedCounts.read(cells, labels, spots)
    if shared is None:
        raise no_overlap(cells.names, spots.names)
    n_genes = len(shared.site_columns)
    if n_genes < (needed := max(FEWEST_GENES, len(shared.names))):
        raise ValueError(
            f"Only {n_genes} genes are detected in both the cells and the spots, and telling "
            f"{len(shared.names)} types apart takes at least {needed}. Check `gene_symbols` and "
            "`atlas_gene_symbols`, or use more genes."
        )
    logger.info(
        "%s holds %s, and %s holds %s; %d genes are shared.",
        cells.what,
        cells.scale,
        spots.what,
        spots.scale,
        n_genes,
    )
    generator = np.random.default_rng(rng)
    with all_cores():
        reference, counts, rows = shared.for_model(generator)
        found = deconvolve_spots(reference, counts, slides[rows], generator)
    params = {
        "key": key,
        "library_key": library_key,
        "atlas_layer": atlas_layer,
        "atlas_gene_symbols": atlas_gene_symbols,
    }
    colors = label_colors(adata, key, shared.names)
    return composition_on_sites(atlas, rows, found, shared, spots.names, colors, params)

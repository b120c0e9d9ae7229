"""Find genes with a pattern."""

import numpy as np
from scipy.stats import false_discovery_control

from .._data.modalities import Data
from .._data.parts import find_part
from .._data.seen import own_names
from .._spatial.genes.permutation_test import depth_bins, pattern_basis, permutation_test, permutations
from .._store.map import read_map, write_ranking

_N_FOLDS = 5
_LEAST_SMOOTHING = 0.7
_FEWEST_CELLS = 20


def rank_spatial_genes(
    adata: Data,
    atlas: Data,
    *,
    modality: str | None = None,
    layer: str | None = None,
    atlas_key: str = "atlas",
    rng: int | np.random.Generator | None = 0,
) -> None:
    """Test each gene for a pattern, against the same values in permuted cells of similar depth.

    Any projected gene looks smooth, even pure noise, so Moran's I is no test. A small q-value here says that
    the gene varies with where the cells were mapped; it does not say that they were mapped correctly.

    No gene is tested on a plan that it helped to build: the plan used here comes from the markers as
    measured, without denoising, and each marker is tested with its fifth of the markers left out.

    Parameters
    ----------
    adata, atlas
        Mapped cells, or a subset such as one type, and their atlas.
    modality
        Of a MuData, the modality whose features to test; RNA, or else its first, by default.
    layer
        A layer to read instead of `X`.
    atlas_key
        The `key_added` of the mapping.
    rng
        Seeds the permutations.

    Returns
    -------
    Writes, with NaN for constant genes and a map's only marker:

    `var["atlas_score"]`
        The variance of the pattern over that of permuted cells.
    `var["atlas_pval"]`, `var["atlas_qval"]`
        Its p-value, and the Benjamini-Hochberg q-value.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> cyl.tl.rank_spatial_genes(adata, atlas)
    >>> bool(adata.var.loc["gap30", "atlas_qval"] < 0.01)
    True
    """
    stored = read_map(adata, atlas_key)
    stored.coordinates(atlas)
    part = find_part(adata, modality, layer)
    generator = np.random.default_rng(rng)
    encoder = stored.encoder(as_measured=True)
    encoded = stored.encode(encoder)
    assay = stored.assay(part, layer)
    rows = np.flatnonzero(~(encoded.empty[part.cells] | assay.empty))
    if len(rows) < _FEWEST_CELLS:
        raise ValueError(f"There are {len(rows)} cells, and the test needs {_FEWEST_CELLS}. Pass more.")
    assay.check_finite(assay.moments[0][None], np.arange(part.adata.n_vars))
    cells = (np.cumsum(~encoded.empty) - 1)[part.cells[rows]]
    depths = assay.depths
    bins = depth_bins((assay.totals if depths is None else depths)[rows])
    orders = permutations(bins, generator)
    smoother = stored.sites.smoother(max(stored.record["smooth"], _LEAST_SMOOTHING))

    markers = stored.record["markers"]
    marker_fold = np.argsort(np.argsort(markers["in_sample_r"].to_numpy())) % _N_FOLDS
    gene_fold = np.full(part.adata.n_vars, -1)
    for fold in range(_N_FOLDS):
        in_fold = (marker_fold == fold) & (markers["assay"] == part.name)
        gene_fold[own_names(part.adata).isin(markers["cell_name"][in_fold])] = fold
    scores, p_values, q_values = np.full((3, len(gene_fold)), np.nan)
    for fold in np.unique(gene_fold):
        if (used := marker_fold != fold).any():
            genes = np.flatnonzero(gene_fold == fold)
            plan = stored.plan_of_markers(used, encoder.points(encoded.scaled, used), encoded.empty)
            basis = pattern_basis(plan.select(cells), smoother, bins, generator)
            tiles = assay.matrix.select(rows, genes).tiles()
            scores[genes], p_values[genes] = permutation_test(basis, orders, tiles, len(genes))
    scores[~assay.informative] = p_values[~assay.informative] = np.nan
    tested = np.isfinite(p_values)
    q_values[tested] = false_discovery_control(p_values[tested])
    write_ranking(adata, atlas_key, part.name, scores, p_values, q_values)

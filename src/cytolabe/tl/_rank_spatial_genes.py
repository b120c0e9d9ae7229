"""Find genes with a pattern."""

import numpy as np
from scipy.stats import false_discovery_control

from .._data.assays import Assay
from .._data.encoder import Encoded
from .._data.modalities import Data
from .._numerics.moments import squared_norms
from .._spatial.genes.permutation_test import depth_bins, pattern_basis, permutation_test, permutations
from .._store.map import StoredMap, read_map, write_ranking
from .._transport.costs import shaped_like
from .._transport.plan import Plan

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
        Of a MuData, the modality whose features to test; its first by default.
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
    stored, assay, generator = (
        read_map(adata, atlas_key),
        Assay.of(adata, modality, layer),
        np.random.default_rng(rng),
    )
    stored.coordinates(atlas)
    smoother = stored.sites.neighbors().smoother(max(stored.record["smooth"], _LEAST_SMOOTHING))
    encoded, expression = Encoded.of(adata, stored, denoised=False), assay.as_mapped(stored, layer)
    rows = np.flatnonzero(~(encoded.empty[assay.rows] | expression.empty))
    if len(rows) < _FEWEST_CELLS:
        raise ValueError(f"There are {len(rows)} cells, and the test needs {_FEWEST_CELLS}. Pass more.")
    cells, bins = (np.cumsum(~encoded.empty) - 1)[assay.rows[rows]], depth_bins(expression.totals[rows])

    markers, names = stored.record["markers"], assay.adata.var_names
    marker_fold = np.argsort(np.argsort(markers["in_sample_r"].to_numpy())) % _N_FOLDS
    gene_fold = np.full(len(names), -1)
    for fold in range(_N_FOLDS):
        gene_fold[
            names.isin(markers["cell_name"][(marker_fold == fold) & (markers["assay"] == assay.name)])
        ] = fold
    orders = permutations(bins, generator)
    scores, p_values, q_values = np.full((3, len(names)), np.nan)
    for fold in np.unique(gene_fold):
        if (used := marker_fold != fold).any():
            genes = np.flatnonzero(gene_fold == fold)
            basis = pattern_basis(_plan_on(used, stored, encoded).select(cells), smoother, bins, generator)
            scores[genes], p_values[genes] = permutation_test(
                basis, orders, expression.tiles(genes, rows), len(genes)
            )
    scores[~expression.informative] = p_values[~expression.informative] = np.nan
    tested = np.isfinite(p_values)
    q_values[tested] = false_discovery_control(p_values[tested])
    write_ranking(assay.adata.var, atlas_key, scores, p_values, q_values)


def _plan_on(used: np.ndarray, stored: StoredMap, encoded: Encoded) -> Plan:
    """The plan on some of the markers, with the sites' prior as it was solved."""
    plan, temperature = stored.plain_plan, stored.record["temperature"]
    points = plan.site_points(temperature)
    markers = points[:, -len(used) :]  # any factors of the structure term come first
    kept = shaped_like(markers)(markers.compress(used, axis=1))
    potential = plan.potential + (squared_norms(points) - squared_norms(kept)) / temperature
    mass = None if plan.cell_mass is None else plan.cell_mass[~encoded.empty]
    return Plan(encoded.points(used), kept * np.float32(2 / temperature), potential, mass)

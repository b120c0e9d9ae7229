"""Group genes by their patterns."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.cluster import KMeans

from .._data.names import find_genes
from .._numerics.moments import group_means
from .._numerics.pca import pca
from .._numerics.sampling import sample
from .._runtime.options import whole_number
from .._runtime.threads import all_cores
from .._store.patterns import pattern_assay
from .._store.projection import reliabilities, supported_sites
from .._store.record import check_key
from .._transport.cost import to_unit_rows
from .._transport.scalers import Standardizer

_N_COMPONENTS = 50  # of the patterns, which is plenty for a few dozen groups
_LEAST_RELIABILITY = 0.6


def group_genes(
    projected: AnnData,
    *,
    n_groups: int = 12,
    genes: str | Iterable[str] | None = None,
    key_added: str = "pattern_group",
    rng: int | np.random.Generator | None = 0,
) -> None:
    """Group genes whose patterns correlate, by k-means.

    Parameters
    ----------
    projected
        The result of `project_genes`.
    n_groups
        The number of groups.
    genes
        The genes to group, such as those that `rank_spatial_genes` calls; by default those whose
        reliability is at least 0.6.
    key_added
        The name of the column.
    rng
        The seed.

    Returns
    -------
    Writes `var[key_added]`: the groups, largest first, and NaN for the genes left out.
    `var[key_added + "_r"]` is how well a gene resembles its group's mean pattern.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> projected = cyl.tl.project_genes(adata, atlas)
    >>> cyl.tl.group_genes(projected, n_groups=10)
    >>> projected.var["pattern_group"].nunique()
    10
    """
    check_key(key_added)
    columns = np.flatnonzero(reliabilities(projected) >= _LEAST_RELIABILITY)
    if genes is not None:
        columns = np.unique(find_genes(projected, genes, None, "projected"))
    if len(columns) < whole_number("n_groups", n_groups):
        raise ValueError(
            f"There are {len(columns)} genes for {n_groups} groups. Name more `genes`, or fewer groups."
        )
    generator = np.random.default_rng(rng)
    assay = pattern_assay(projected, "projected")
    sites = np.flatnonzero(supported_sites(projected) & ~assay.unmeasured)
    values = assay.matrix.select(sites[sample(len(sites), generator)], columns).dense()
    patterns = to_unit_rows(Standardizer.fit(values)(values).T)
    seed = int(generator.integers(2**31))
    axes = pca(patterns, _N_COMPONENTS, generator, center=False, n_rounds=2).vectors
    with all_cores():
        labels = KMeans(n_groups, n_init=3, random_state=seed).fit_predict(patterns @ axes.astype(np.float32))
    labels = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    codes = np.full(projected.n_vars, -1)
    likeness = np.full(projected.n_vars, np.nan)
    codes[columns] = labels
    likeness[columns] = np.einsum("ij,ij->i", patterns, to_unit_rows(group_means(patterns, labels))[labels])
    projected.var[key_added] = pd.Categorical.from_codes(codes, [str(group) for group in range(n_groups)])
    projected.var[f"{key_added}_r"] = likeness

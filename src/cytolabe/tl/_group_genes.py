"""Group genes by their patterns."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from .._data.expression import Expression
from .._data.names import find_genes
from .._numerics.moments import group_means
from .._numerics.sampling import sample
from .._runtime.options import positive
from .._store.projection import reliabilities, supported_sites
from .._store.record import check_key
from .._transport.costs import Standardizer, to_unit_rows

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
    if len(columns) < positive("n_groups", n_groups):
        raise ValueError(
            f"There are {len(columns)} genes for {n_groups} groups. Name more `genes`, or fewer groups."
        )
    generator, sites = np.random.default_rng(rng), np.flatnonzero(supported_sites(projected))
    values = Expression.of(projected, None, "auto", "projected").dense(
        columns, sites[sample(len(sites), generator)]
    )
    patterns, seed = to_unit_rows(Standardizer.fit(values)(values).T), int(generator.integers(2**31))
    left, singular, _ = randomized_svd(patterns, min(50, *patterns.shape), n_iter=2, random_state=seed)
    labels = KMeans(n_groups, n_init=3, random_state=seed).fit_predict(left * singular)
    labels = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    codes, likeness = np.full(projected.n_vars, -1), np.full(projected.n_vars, np.nan)
    codes[columns] = labels
    likeness[columns] = np.einsum("ij,ij->i", patterns, to_unit_rows(group_means(patterns, labels))[labels])
    projected.var[key_added] = pd.Categorical.from_codes(codes, [str(group) for group in range(n_groups)])
    projected.var[f"{key_added}_r"] = likeness

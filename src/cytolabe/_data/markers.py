"""Choose the markers that cells and atlas share, and read them on both sides."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._numerics.sampling import sample
from .._runtime.messages import logger, preview
from .._spatial.genes.patterned import patterned_genes
from .._spatial.mapping import programs
from .._spatial.tissue import Tissue
from .assay import Assay
from .names import best_match
from .seen import own_names

MOST_MARKERS = 1000  # more add time, and on real pairs no accuracy

Weights: TypeAlias = Mapping[str, float] | pd.Series | Iterable[float]


@dataclass(frozen=True)
class Markers:
    """Marker values in the `rows` of the cells, and at the sites.

    `table` is indexed by the atlas's names, and has each one's `cell_name` and `weight`. `columns` are the
    markers' columns in the cells. The atlas's `unmatched` and `constant` genes were left out.
    """

    table: pd.DataFrame
    columns: np.ndarray
    rows: np.ndarray
    cells: np.ndarray
    sites: np.ndarray
    failed_sites: np.ndarray
    unmatched: np.ndarray
    constant: np.ndarray

    @classmethod
    def none(cls, rows: np.ndarray, n_sites: int) -> "Markers":
        """Those of a shape that has no genes."""
        no_names = np.empty(0, object)
        return cls(
            table=pd.DataFrame({"cell_name": pd.Categorical([]), "weight": []}, index=no_names),
            columns=np.empty(0, int),
            rows=rows,
            cells=np.empty((len(rows), 0), np.float32),
            sites=np.empty((n_sites, 0), np.float32),
            failed_sites=np.zeros(n_sites, bool),
            unmatched=no_names,
            constant=no_names,
        )


def match_genes(cells: Assay, sites: Assay) -> np.ndarray:
    """Each atlas gene's column in the cells, or -1."""
    return best_match(sites.gene_names, cells.gene_names)


def no_overlap(cell_names: Iterable[str], atlas_names: Iterable[str]) -> ValueError:
    """The error for two objects that share no gene."""
    return ValueError(
        f"The cells and the atlas share no gene with a unique name. The cells have {preview(cell_names)}; "
        f"the atlas has {preview(atlas_names)}. Name the `var` columns that match with `gene_symbols` and "
        "`atlas_gene_symbols`."
    )


def read_markers(
    cells: Assay,
    sites: Assay,
    tissue: Tissue,
    rows: np.ndarray,
    *,
    markers: str | Iterable[str] | None = None,
    weights: Weights | None = None,
    among: np.ndarray | None = None,
) -> Markers:
    """Match names, drop what is no evidence, and read the cells' `rows`. `among` masks atlas genes."""
    cell_column = match_genes(cells, sites)
    if (cell_column < 0).all():
        raise no_overlap(cells.names, sites.names)
    asked = np.arange(len(sites.names)) if markers is None else sites.find(markers)
    weight = _weight_of_each_gene(weights, asked, sites)
    asked = np.unique(asked if among is None else asked[among[asked]])
    asked = asked[sites.is_gene[asked]]
    unmatched = asked[cell_column[asked] < 0]
    if markers is not None and len(unmatched):
        raise KeyError(
            f"The cells have no single gene named {preview(sites.names[unmatched])}. "
            "Remove these from `markers`."
        )

    shared = asked[(cell_column[asked] >= 0) & (weight[asked] > 0)]
    shared = shared[cells.is_gene[cell_column[shared]]]
    used = shared[sites.informative[shared] & cells.informative[cell_column[shared]]]
    if markers is None and weights is None and len(used) > MOST_MARKERS:
        variances = cells.moments[1][cell_column[used]], sites.moments[1][used]
        measured = replace(tissue, density=np.where(sites.failed_sites, 0, tissue.density))
        shared = used = used[
            patterned_genes(*variances, sites.matrix.select(columns=used), measured, MOST_MARKERS)
        ]
    cell_values = cells.check_finite(
        cells.matrix.select(rows, cell_column[used]).dense(), cell_column[used], "markers"
    )
    site_values = sites.matrix.select(columns=used).dense()
    site_values[sites.unmeasured] = 0
    varies = _varies(cell_values) & _varies(
        sites.check_finite(site_values, used, "markers")[~sites.failed_sites]
    )
    if not varies.any():
        raise ValueError(
            "No marker of positive weight varies both among the cells and among the sites, so nothing can "
            "place the cells. Check `markers`, `weights`, `layer` and `atlas_layer`."
        )
    used = used[varies]
    _report(cells, sites, len(used), sites.names[unmatched])
    cell_names = own_names(cells.holder)[cell_column[used]]
    return Markers(
        table=pd.DataFrame({"cell_name": list(cell_names), "weight": weight[used]}, list(sites.names[used])),
        columns=cell_column[used],
        rows=rows,
        cells=cell_values if varies.all() else cell_values.compress(varies, 1),
        sites=site_values if varies.all() else site_values.compress(varies, 1),
        failed_sites=sites.failed_sites,
        unmatched=sites.names[unmatched].to_numpy(object),
        constant=sites.names[np.setdiff1d(shared, used)].to_numpy(object),
    )


def fit_programs(
    markers: Markers, cells: Assay, rng: np.random.Generator
) -> tuple[programs.Programs, np.ndarray] | None:
    """Learn to predict the markers from other genes, and return those genes' columns; `None` if too few."""
    others = np.setdiff1d(np.flatnonzero(cells.informative), markers.columns)
    if len(others) < programs.FEWEST_GENES or len(markers.rows) < programs.FEWEST_CELLS:
        return None
    means, variances = cells.moments
    others = others[(variances[others] > 0) & np.isfinite(variances[others])]
    if len(others) < programs.FEWEST_GENES:
        return None
    expected = programs.expected_variance(means[others], variances[others])
    top = np.argsort(-variances[others] / expected)[: programs.N_GENES]
    some = sample(len(markers.rows), rng)
    genes = cells.matrix.select(markers.rows[some], others[top]).dense()
    return programs.Programs.fit(genes, expected[top] ** 0.5, markers.cells[some], rng), others[top]


def excess_variance(assay: Assay, columns: np.ndarray) -> np.ndarray:
    """Each gene's variance over that of a typical gene of its mean."""
    means, variances = (moment[columns] for moment in assay.moments)
    return variances / programs.expected_variance(means, variances)


def _report(cells: Assay, sites: Assay, n_markers: int, unmatched: pd.Index) -> None:
    logger.info("Mapping on %d markers: %s, and %s.", n_markers, cells.describe(), sites.describe())
    # A whole transcriptome always has genes that the cells lack; a panel's every gene was meant to be used.
    if len(unmatched) and len(sites.names) <= MOST_MARKERS:
        logger.warning(
            "%d of the atlas's genes are not used, because the cells lack them or repeat their names: %s.",
            len(unmatched),
            preview(unmatched),
        )


def _varies(values: np.ndarray) -> np.ndarray:
    return values.max(axis=0, initial=-np.inf) > values.min(axis=0, initial=np.inf)


def _weight_of_each_gene(weights: Weights | None, asked: np.ndarray, sites: Assay) -> np.ndarray:
    weight = np.ones(len(sites.names))
    if isinstance(weights, Mapping | pd.Series):
        named = dict(weights.items())
        weight[sites.find(named)] = list(named.values())
    elif weights is not None:
        values = np.array(list(weights), float)
        if values.shape != asked.shape:
            raise ValueError(
                f"`weights` has {len(values)} numbers for {len(asked)} markers. "
                "Give one for each, or a dictionary from marker to weight."
            )
        weight[asked] = values
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError("`weights` must be finite and not negative. Use 0 to leave a marker out.")
    return weight

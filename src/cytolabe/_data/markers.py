"""Choose the markers that cells and atlas share, and read them on both sides."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .._numerics.sampling import sample
from .._runtime.messages import preview
from .._spatial.mapping import programs
from .expression import Expression
from .names import as_names, best_match, find_genes, spellings

logger = logging.getLogger("cytolabe")

MOST_MARKERS = 1000

Weights: TypeAlias = Mapping[str, float] | pd.Series | Iterable[float]


@dataclass(frozen=True)
class Markers:
    """Marker values in the `rows` of the cells, and at the sites.

    `table` is indexed by the atlas's names, and has each one's `cell_name` and `weight`. `columns` are the
    markers' columns in the cells.
    """

    table: pd.DataFrame
    columns: np.ndarray
    rows: np.ndarray
    cells: np.ndarray
    sites: np.ndarray
    failed_sites: np.ndarray
    unmatched: np.ndarray
    constant: np.ndarray


def match_atlas(
    adata: AnnData, atlas: AnnData, gene_symbols: str | None, atlas_gene_symbols: str | None
) -> np.ndarray:
    """Each atlas gene's column in the cells, or -1."""
    return best_match(spellings(atlas, atlas_gene_symbols, "atlas"), spellings(adata, gene_symbols, "adata"))


def no_overlap(cell_names: Iterable[str], atlas_names: Iterable[str]) -> ValueError:
    """The error for two objects that share no gene."""
    return ValueError(
        f"The cells and the atlas share no gene with a unique name. The cells have {preview(cell_names)}; "
        f"the atlas has {preview(atlas_names)}. Name the `var` columns that match with `gene_symbols` and "
        "`atlas_gene_symbols`."
    )


def read_markers(
    adata: AnnData,
    atlas: AnnData,
    cells: Expression,
    sites: Expression,
    *,
    markers: str | Iterable[str] | None,
    weights: Weights | None,
    gene_symbols: str | None,
    atlas_gene_symbols: str | None,
    among: np.ndarray | None = None,
    rows: np.ndarray | None = None,
) -> Markers:
    """Match names, drop what cannot be evidence, and read the values.

    `among` masks the atlas's genes. `rows` are the cells to read, by default all that are not empty.
    """
    rows = np.flatnonzero(~cells.empty) if rows is None else rows
    cell_column = match_atlas(adata, atlas, gene_symbols, atlas_gene_symbols)
    names = as_names(str(name) for name in spellings(atlas, atlas_gene_symbols, "atlas")[0])
    if (cell_column < 0).all():
        raise no_overlap(spellings(adata, gene_symbols, "adata")[0], names)
    asked = (
        np.arange(atlas.n_vars)
        if markers is None
        else find_genes(atlas, markers, atlas_gene_symbols, "atlas")
    )
    weight = _weight_of_each_gene(weights, asked, atlas, atlas_gene_symbols)
    asked = np.unique(asked if among is None else asked[among[asked]])
    unmatched, shared = asked[cell_column[asked] < 0], asked[cell_column[asked] >= 0]
    if markers is not None and len(unmatched):
        raise KeyError(
            f"The cells have no single gene named {preview(names[unmatched])}. Remove these from `markers`."
        )
    shared = shared[weight[shared] > 0]
    used = shared[sites.informative[shared] & cells.informative[cell_column[shared]]]
    if markers is None and weights is None and len(used) > MOST_MARKERS:
        excess = excess_variance(sites, used) * excess_variance(cells, cell_column[used])
        shared = used = np.sort(used[np.argsort(-excess)[:MOST_MARKERS]])
    cell_values, site_values = cells.dense(cell_column[used], rows), sites.dense(used)
    site_values[sites.unmeasured] = 0
    varies = _varies(cell_values, names[used], "adata") & _varies(
        site_values[~sites.failed_sites], names[used], "atlas"
    )
    if not varies.any():
        raise ValueError(
            "No marker of positive weight varies both among the cells and among the sites, so nothing can "
            "place the cells. Check `markers`, `weights`, `layer` and `atlas_layer`."
        )
    if not varies.all():
        used, cell_values, site_values = (
            used[varies],
            cell_values.compress(varies, 1),
            site_values.compress(varies, 1),
        )
    lost = f"; the cells have no single gene named {preview(names[unmatched])}" if len(unmatched) else ""
    logger.log(logging.WARNING if lost else logging.INFO, "Mapping on %d markers%s.", len(used), lost)
    table = pd.DataFrame(
        {"cell_name": list(adata.var_names[cell_column[used]]), "weight": weight[used]},
        index=list(names[used]),
    )
    left_out = (names[genes].to_numpy(object) for genes in (unmatched, np.setdiff1d(shared, used)))
    return Markers(table, cell_column[used], rows, cell_values, site_values, sites.failed_sites, *left_out)


def fit_programs(
    markers: Markers, cells: Expression, rng: np.random.Generator
) -> tuple[programs.Programs, np.ndarray] | None:
    """Learn to predict the markers from other genes, and return those genes' columns; `None` if too few."""
    others, rows = np.setdiff1d(np.flatnonzero(cells.informative), markers.columns), markers.rows
    if len(others) < programs.FEWEST_GENES or len(rows) < programs.FEWEST_CELLS:
        return None
    means, variances = cells.moments
    others = others[(variances[others] > 0) & np.isfinite(variances[others])]
    if len(others) < programs.FEWEST_GENES:
        return None
    expected = programs.expected_variance(means[others], variances[others])
    top = np.argsort(-variances[others] / expected)[: programs.N_GENES]
    some = sample(len(rows), rng)
    predict = programs.Programs.fit(
        cells.dense(others[top], rows[some]), expected[top] ** 0.5, markers.cells[some], rng
    )
    return predict, others[top]


def excess_variance(expression: Expression, columns: np.ndarray) -> np.ndarray:
    """Each gene's variance over that of a typical gene of its mean."""
    means, variances = (moment[columns] for moment in expression.moments)
    return variances / programs.expected_variance(means, variances)


def _varies(values: np.ndarray, names: pd.Index, what: str) -> np.ndarray:
    if not len(values):
        return np.zeros(len(names), bool)
    lowest, highest = values.min(axis=0), values.max(axis=0)
    broken = ~(np.isfinite(lowest) & np.isfinite(highest))
    if broken.any():
        raise ValueError(
            f"{what} has NaN or infinite values in the markers {preview(names[broken])}. "
            "Remove the rows that hold them, fill them in, or leave these genes out of `markers`."
        )
    return highest > lowest


def _weight_of_each_gene(
    weights: Weights | None, asked: np.ndarray, atlas: AnnData, gene_symbols: str | None
) -> np.ndarray:
    weight = np.ones(atlas.n_vars)
    if isinstance(weights, Mapping | pd.Series):
        named = dict(weights.items())
        weight[find_genes(atlas, named, gene_symbols, "atlas")] = list(named.values())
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

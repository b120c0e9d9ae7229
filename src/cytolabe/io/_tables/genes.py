"""The expression matrix in a table, whichever way it lies."""

import numpy as np
import pandas as pd

from ..._runtime.messages import logger, preview
from .cells import MISSING, TRUTHS, as_matrix, as_text, place, refuse_any, typed
from .columns import Columns
from .headings import axes_among, dates_among, distinct, has_header, kind_of


def refuse_transposed(sites: Columns, places: Columns) -> None:
    """Refuse an expression table whose rows are, or could as well be, genes."""
    if (first := next(iter(sites.ids + sites.labels), None)) is None:
        return
    rows = as_text(sites.table[first])
    is_transposed = kind_of(first) == "gene"
    if places is not sites:
        names = as_text(places.table[places.ids[0]]) if places.ids else pd.Series()
        down = names.isin(rows).sum()
        is_transposed |= has_header(sites.table) and names.isin(sites.values).sum() > max(
            down, len(sites.values) / 2
        )
        if len(places.table) == len(sites.values) and not down:
            is_transposed |= len(rows) != len(sites.values) or not (places.ids or first)
    elif not sites.sets:
        is_transposed |= {0, 1} <= {axis.number for axis in axes_among(rows).values()}
    if is_transposed:
        raise ValueError(
            f"{sites.source} has {len(rows):,} rows x {len(sites.values):,} columns of numbers, and its rows "
            "may be genes. Pass transpose=True if each row is a gene, or transpose=False if each is a site."
        )


def transposed(table: pd.DataFrame, *, is_header_known: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table with a row for each site, and what else it says of the genes."""
    notes = [name for name in table if kind_of(name) == "gene"] + list(table.select_dtypes(exclude="number"))
    first = next(iter(notes), table.columns[0])
    genes = as_text(table[first])
    refuse_any(table, first, genes == "", "is no name. Name the gene, or remove the row")
    others = table if has_header(table) else table.loc[:, first:]  # pandas and R put row numbers first
    sites = [name for name in others if name.strip() and name not in (first, *notes)]
    flipped = pd.DataFrame(as_matrix(table, sites).T, pd.RangeIndex(1, len(sites) + 1, name="site"))
    may_be_numbered = not (has_header(table) or is_header_known) and len(sites) > 5
    if may_be_numbered and flipped[0].is_unique and (flipped[0] % 1 == 0).all():
        raise ValueError(
            f"{place(table, 0)} may hold the sites' numbers, or a gene's counts. Pass that line as `header`, "
            "or header=0 if there is none."
        )
    flipped.insert(0, "", [name.strip() for name in sites] if has_header(table) else "")
    flipped.columns = distinct(["", *genes], f"{table.columns.name} (transposed)")
    var = table[[name for name in dict.fromkeys(notes) if name.strip() and name != first]]
    return typed(flipped, ".", [""], []), var.set_axis(flipped.columns[1:]).rename_axis(columns=None)


def expression_of(sites: Columns, genes: list[str]) -> tuple[list[str], np.ndarray]:
    """The genes that have a value, and their matrix."""
    table = sites.table
    if not genes:  # R writes a binarised atlas as TRUE and FALSE
        genes = [name for name in sites.labels if table[name].isin({*TRUTHS, *MISSING}).all()]
        table = table.assign(**{name: table[name].map(TRUTHS).astype(float) for name in genes})
    if not genes:
        raise ValueError(
            f"{sites.source} has no column of expression among {preview(table)}. Check `sep` and `header`, "
            "or name the genes in `gene_columns`."
        )
    if dates := [name for name in dates_among(genes) if name not in sites.said]:
        raise ValueError(
            f"{sites.source} has genes named {preview(dates)}: a spreadsheet has turned names such as Sept2 "
            "or March1 into dates. Restore them in the file, or keep them as they are with `gene_columns`."
        )
    values = as_matrix(table, genes, np.float32)
    labels = table.iloc[:, 0].tolist() if sites.labels[:1] == list(table.columns[:1]) else []
    totals = [row for row, name in enumerate(labels) if str(name).isalpha() and kind_of(name) == "total"]
    if totals := totals or [len(table) - 1] * _ends_in_sum(values):
        raise ValueError(f"{place(table, totals[0])} holds the totals of others. Remove it.")
    if genes[-1] not in sites.said and _ends_in_sum(values.T):
        raise ValueError(
            f"{sites.source}: {genes[-1]!r} is the sum of the other genes. Name it in `obs_columns`."
        )
    if repeated := {name.strip(): None for name in genes if name.endswith(" ")}:
        logger.warning(
            "%s has several genes named %s. Rename them to use them.", sites.source, preview(repeated)
        )
    if (is_empty := np.isnan(values).all(axis=0)).any():
        empty = preview(np.compress(is_empty, genes))
        logger.warning("%s has no values for %s, which are not kept as genes.", sites.source, empty)
        return np.compress(~is_empty, genes).tolist(), values.compress(~is_empty, axis=1)
    return genes, values


def _ends_in_sum(matrix: np.ndarray) -> bool:
    parts = np.nan_to_num(matrix[:-1, :20])
    is_telling = (np.count_nonzero(parts, axis=0) > 2).sum() > 1
    return bool(is_telling and np.allclose(parts.sum(axis=0, dtype=np.float64), matrix[-1, :20], rtol=1e-3))

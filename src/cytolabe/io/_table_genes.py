"""The expression matrix in a table."""

import logging

import numpy as np
import pandas as pd

from .._runtime.messages import preview
from ._table import Table
from ._table_columns import Columns
from ._table_names import dates_among, is_gene_heading, is_total
from ._table_numbers import MISSING, TRUTHS

logger = logging.getLogger("cytolabe")


def transposed(table: Table, *, is_header_known: bool) -> tuple[Table, pd.DataFrame]:
    """The table with a row for each site, and what else it says of the genes, by their new columns."""
    headings = [column for column, name in enumerate(table.names) if is_gene_heading(name)]
    first = next(iter(headings + table.labels), 0)
    genes, notes = table.text(first), set(headings + table.labels)
    if (genes == "").any():
        raise table.fault(int((genes == "").argmax()), first, "is no name. Name the gene, or remove the row")
    sites = [
        column
        for column, name in enumerate(table.names)
        if column not in {first, *notes}
        and (column > first or (name and table.has_header))  # pandas and R put row numbers first
        and (name or (table.text(column) != "").any())
    ]
    if not sites:
        raise ValueError(f"{table.source} has no column of expression beside the genes' names.")
    cells = pd.DataFrame(table.numbers(sites).T, columns=range(1, len(table) + 1))
    may_be_numbered = not (table.has_header or is_header_known) and len(sites) > 5
    if may_be_numbered and cells[1].is_unique and (cells[1] % 1 == 0).all():
        raise ValueError(
            f"{table.source}, {table.place(0)} may hold the sites' numbers, or the counts of a gene "
            f"{genes[0]!r}. Pass that line as `header`, or header=0 if there is none."
        )
    cells.insert(0, 0, [table.names[site] for site in sites] if table.has_header else "")
    names = ["", *genes]
    flipped = Table(f"{table.source} (transposed)", names, True, cells, ".", lambda at: f"site {at + 1}")
    flipped.drop_totals()
    var = pd.DataFrame(Columns(table, [first], sorted(notes), [], {}).annotations(but=[first]))
    return flipped, var.reindex(range(len(table))).set_axis(cells.columns[1:])


def expression_of(sites: Columns, genes: list[int], said_genes: list[str]) -> tuple[list[int], np.ndarray]:
    """The genes that have a value, and their matrix."""
    table = sites.table
    if genes:
        values = table.numbers(genes, np.float32)
    elif genes := [at for at in table.labels if table.text(at).isin({*TRUTHS, *MISSING}).all()]:
        # R writes a binarised atlas as TRUE and FALSE.
        values = np.column_stack([table.text(gene).map(TRUTHS).to_numpy(np.float32) for gene in genes])
    else:
        raise ValueError(
            f"{table.source} has no column of expression among {preview(table.names)}. Check `sep` and "
            "`header`, or name the genes in `gene_columns`."
        )
    if dates := [name for name in dates_among(sites.headings(genes)) if name not in said_genes]:
        raise ValueError(
            f"{table.source} has genes named {preview(dates)}: a spreadsheet has turned names such as Sept2 "
            "or March1 into dates. Restore them in the file, or keep them as they are with `gene_columns`."
        )
    _refuse_totals(table, values, table.names[genes[-1]], said_genes)
    if (is_empty := np.isnan(values).all(axis=0)).any():
        empty = preview(sites.headings(np.compress(is_empty, genes)))
        logger.warning("%s has no values for %s, which are not kept as genes.", table.source, empty)
        genes, values = np.compress(~is_empty, genes).tolist(), values.compress(~is_empty, axis=1)
    if (names := pd.Index(sites.headings(genes))).has_duplicates:
        repeated = preview(names[names.duplicated()].unique())
        logger.warning("%s has several genes named %s. Rename them to use them.", table.source, repeated)
    return genes, values


def _refuse_totals(table: Table, values: np.ndarray, last_gene: str, said_genes: list[str]) -> None:
    """Refuse totals that are not the closing row, or that do not say what they are."""
    names = table.text(0).tolist() if 0 in table.labels else []
    totals = [row for row, name in enumerate(names) if len(name) < 12 and name.isalpha() and is_total(name)]
    if totals := totals or [len(table) - 1] * _ends_in_sum(values):
        raise ValueError(f"{table.source}, {table.place(totals[0])} holds the totals of others. Remove it.")
    if last_gene not in said_genes and _ends_in_sum(values.T):
        raise ValueError(
            f"{table.source}: {last_gene!r} is the sum of the other genes. Name it in `obs_columns`, or in "
            "`gene_columns` if it is a gene."
        )


def _ends_in_sum(matrix: np.ndarray) -> bool:
    parts, last = np.nan_to_num(matrix[:-1, :20]), matrix[-1, :20]
    is_telling = (np.count_nonzero(parts, axis=0) > 2).sum() > 1
    return bool(is_telling and np.allclose(parts.sum(axis=0, dtype=np.float64), last, rtol=1e-3))

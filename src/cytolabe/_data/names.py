"""Which names on two objects mean the same feature."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData

from .._runtime.messages import preview
from .features import is_gene, plain_names
from .lazy import load_annotations

_VERSIONED_ID = r"^(ENS[A-Z]*\d{11})\.\d+$"


def as_names(names: str | Iterable[str]) -> pd.Index:
    """One name or several, as an index of objects: `isin` is slow on pandas' own strings."""
    if isinstance(names, pd.Index | pd.Series):
        return pd.Index(names.to_numpy(object), dtype=object)
    return pd.Index([names] if isinstance(names, str) else list(names), dtype=object)


def spellings(adata: AnnData, gene_symbols: str | None, what: str) -> list[pd.Index]:
    """The lists of names that an object's features go by: the column asked for, else any that could be one.

    The first is the one to show. It is the index, unless that only numbers the rows.
    """
    load_annotations(adata)
    if gene_symbols is not None:
        if gene_symbols not in adata.var:
            raise KeyError(f"{what}.var has no column {gene_symbols!r}. It has {list(adata.var.columns)}.")
        return [as_names(adata.var[gene_symbols])]
    text = (adata.var[key] for key in adata.var if adata.var[key].dtype.kind in "OSUT")
    columns = [as_names(names) for names in text if names.nunique() > len(names) / 2]
    index = as_names(adata.var_names)
    return columns if columns and _numbers_rows(index) else [index, *columns]


def gene_spellings(adata: AnnData, gene_symbols: str | None, what: str) -> list[pd.Index]:
    """`spellings` of the genes alone: any other feature has no name, so that it takes none from a gene."""
    every = spellings(adata, gene_symbols, what)
    genes = is_gene(adata.var.set_axis(every[0]))
    if genes.all():
        return every
    result = []
    for names in every:
        # `var_names_make_unique` adds "-1" to a gene that comes after an antibody of the same name.
        stems = names.map(lambda name: name.removesuffix("-1") if isinstance(name, str) else name)
        was_renamed = stems.isin(names[~genes]) & ~stems.isin(names[genes])
        result.append(names.where(~was_renamed, stems).where(genes, None))
    return result


def match_names(wanted: pd.Index, names: pd.Index) -> np.ndarray:
    """The position in `names` of each wanted name; -1 if it is absent, or ambiguous on either side."""
    found = _unique_positions(wanted, names)
    if (found >= 0).all():
        return found
    wanted = _bare(wanted)
    names = _bare(names)
    found = np.where(found >= 0, found, _unique_positions(wanted, names))
    folded_wanted = wanted.str.casefold()
    folded_names = names.str.casefold()
    by_case = _unique_positions(folded_wanted, folded_names)
    by_case[found >= 0] = -1
    # Gad1 against GAD1 is another convention. In the fly, D against d is another gene.
    case_matters = folded_names.nunique() < names.nunique() or folded_wanted.nunique() < wanted.nunique()
    if case_matters and (by_case >= 0).sum() <= max(int((found >= 0).sum()), 1):
        return found
    by_case[folded_wanted.str.len().isin([1])] = -1
    return np.maximum(found, by_case)


def best_match(wanted: list[pd.Index], names: list[pd.Index]) -> np.ndarray:
    """Each wanted feature's position, through the two spellings that share most."""
    best = np.full(len(wanted[0]), -1)
    for pair in product(wanted, names):
        best = max(best, match_names(*pair), key=lambda match: (match >= 0).sum())
        if (best >= 0).all():
            break
    return best


def find_genes(adata: AnnData, genes: str | Iterable[str], gene_symbols: str | None, what: str) -> np.ndarray:
    """The column of each feature, or an error that names those missing. A gene goes before its antibody."""
    wanted = as_names(genes)
    if wanted.empty:
        raise ValueError("The list of genes is empty. Name at least one.")
    known = spellings(adata, gene_symbols, what)
    if gene_symbols is None and _numbers_rows(as_names(adata.var_names)):
        known.append(as_names(adata.var_names))
    distinct = wanted.unique()
    columns = best_match([distinct], known)
    if (columns < 0).any():
        among_genes = best_match([distinct], gene_spellings(adata, gene_symbols, what))
        columns = np.where(columns < 0, among_genes, columns)
    missing = distinct[columns < 0]
    repeated = missing.intersection(known[0])
    if len(repeated):
        raise ValueError(
            f"{what} has several genes named {preview(repeated)}. Call `{what}.var_names_make_unique()`, "
            "or use a column of unique gene IDs."
        )
    if len(missing):
        raise KeyError(
            f"{what} has no gene named {preview(missing)}; its genes are named like {preview(known[0])}. "
            "Check the spelling, and that it was measured and not filtered out; or name the `var` column "
            "that holds the gene symbols."
        )
    return columns[distinct.get_indexer(wanted)]


def _numbers_rows(names: pd.Index) -> bool:
    """Whether these are row numbers, of the table or of one that it was cut from; not Entrez IDs."""
    if not len(names) or not all(str(name).isdecimal() for name in names):
        return False
    numbers = pd.Index([int(name) for name in names])
    return numbers.is_monotonic_increasing or numbers.max() <= len(numbers)


def _bare(names: pd.Index) -> pd.Index:
    """Without a prefix, the traces of bytes, or an Ensembl ID's version. Missing names stay missing."""
    result = np.full(len(names), None, object)
    is_named = names.notna()
    if is_named.any():
        result[is_named] = plain_names(names[is_named]).str.replace(_VERSIONED_ID, r"\1", regex=True)
    return pd.Index(result, dtype="string")


def _unique_positions(wanted: pd.Index, names: pd.Index) -> np.ndarray:
    usable = np.flatnonzero(~names.duplicated(keep=False) & names.notna())
    positions = np.append(usable, -1)[names[usable].get_indexer(wanted)]
    positions[wanted.duplicated(keep=False) | wanted.isna()] = -1
    return positions

"""Gene names: which features are genes, and which names on two objects mean the same gene."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from .._runtime.messages import preview
from .lazy import load_annotations

# Xenium, MERSCOPE and CosMx list these probes among the genes.
_CONTROL_PROBES = (
    r"(?i)(NegControl(Probe|Codeword)_|(Unassigned|Deprecated)Codeword_|Intergenic_Region_|antisense_"
    r"|Blank[-_]?\d|(NegPrb|Negative|SystemControl|FalseCode)\d)"
)


def is_control(names: pd.Index) -> np.ndarray:
    """True for vendors' control and blank probes."""
    return np.asarray(names.str.match(_CONTROL_PROBES), bool)


def is_gene(adata: AnnData) -> np.ndarray:
    """False for vendors' control probes, and for antibodies and peaks that are listed beside genes."""
    keep = ~is_control(adata.var_names)
    if "feature_types" in adata.var and (adata.var["feature_types"] == "Gene Expression").any():
        kinds = adata.var["feature_types"]
        keep &= ((kinds == "Gene Expression") | kinds.isna()).to_numpy()
    return keep


def as_names(names: str | Iterable[str]) -> pd.Index:
    """One name or several, as an index."""
    return pd.Index([names] if isinstance(names, str) else list(names), dtype=object)


def spellings(adata: AnnData, gene_symbols: str | None, what: str) -> list[pd.Index]:
    """The lists of names that an object's genes go by: the column asked for, else any that could be one."""
    load_annotations(adata)
    if gene_symbols is not None:
        if gene_symbols not in adata.var:
            raise KeyError(f"{what}.var has no column {gene_symbols!r}. It has {list(adata.var.columns)}.")
        return [as_names(adata.var[gene_symbols])]
    text = (adata.var[key] for key in adata.var if adata.var[key].dtype.kind in "OUT")
    return [
        as_names(adata.var_names),
        *(as_names(names) for names in text if names.nunique() > len(names) / 2),
    ]


def match_names(wanted: pd.Index, names: pd.Index) -> np.ndarray:
    """The position in `names` of each wanted name; -1 if it is absent, or ambiguous on either side."""
    found = _unique_positions(wanted, names)
    if (found >= 0).all():
        return found
    folded_wanted, folded_names = (
        as_names(str(name).casefold() for name in side) for side in (wanted, names)
    )
    by_case = _unique_positions(folded_wanted, folded_names)
    by_case[(found >= 0) | wanted.isna()] = -1
    # Gad1 against GAD1 is another convention. In the fly, D against d is another gene.
    case_matters = folded_names.nunique() < names.nunique() or folded_wanted.nunique() < wanted.nunique()
    if case_matters and (by_case >= 0).sum() <= max(int((found >= 0).sum()), 1):
        return found
    by_case[folded_wanted.str.len() == 1] = -1
    return np.maximum(found, by_case)


def best_match(wanted: list[pd.Index], names: list[pd.Index]) -> np.ndarray:
    """Each wanted gene's position, through the two spellings that share most."""
    pairs = [(i, j) for i in range(len(wanted)) for j in range(len(names)) if 0 in (i, j)]
    matches = (match_names(wanted[i], names[j]) for i, j in pairs)
    return max(matches, key=lambda match: (match >= 0).sum())


def find_genes(adata: AnnData, genes: str | Iterable[str], gene_symbols: str | None, what: str) -> np.ndarray:
    """The column of each gene, or an error that names those missing."""
    wanted, known = as_names(genes), spellings(adata, gene_symbols, what)
    if wanted.empty:
        raise ValueError("The list of genes is empty. Name at least one.")
    distinct = wanted.unique()
    columns = best_match([distinct], known)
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
            "Check the spelling, or name the `var` column that holds the gene symbols."
        )
    return columns[distinct.get_indexer(wanted)]


def _unique_positions(wanted: pd.Index, names: pd.Index) -> np.ndarray:
    usable = np.flatnonzero(~names.duplicated(keep=False) & names.notna())
    positions = np.append(usable, -1)[names[usable].get_indexer(wanted)]
    positions[wanted.duplicated(keep=False)] = -1
    return positions

"""Which features of a matrix measure biology, and which of those are genes."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

# Vendors separate words with "_" or "-". R turns either into ".", and Seurat turns "_" into "-".
_GAP = r"[-_. ]*"
_CONTROL = (
    rf"(?i)(?:neg(?:ative)?{_GAP}(?:control|ctrl|probe|prb|\d)|(?:unassigned|deprecated){_GAP}codeword"
    rf"|intergenic{_GAP}region|antisense[-_.]|(?:genomic|system){_GAP}control|false{_GAP}code"
    rf"|(?:blank|no{_GAP}target){_GAP}(?:\d|$)|ercc[-_.]\d{{5}}"
    r"|x?__(?:no_feature|ambiguous|too_low|not_aligned|alignment)|n_(?:unmapped|multimapping|nofeature|ambiguous))"
)
_TAG = (
    rf"(?i)(?:hash{_GAP}tag|sample{_GAP}tag|multi{_GAP}seq|(?:^|[^a-z0-9])(?:hto|hash)(?:$|[^a-z]|[a-h]$)"
    rf"|^cmo{_GAP}\d{{3}}|^(?:totalseq{_GAP})?[abc]0(?:25[1-9]|26[0-5]|30[1-9]|31[0-5])$)"
)
_MEASURE = (
    "area|size|volume|perimeter|diameter|radius|width|height|eccentricity|solidity|circularity|centroid|center"
    "|centre|fov|counts|ncount|nfeature|ngenes?|numi|umis|genes|cluster(?:id)?|batch|percent|pct|dapi|polyt"
)
_OF_WHAT = "cell|nucleus|nuclear|total|transcript|mean|max|n|log1p|seurat"
_ANNOTATION = (
    rf"(?i)(?:(?:{_OF_WHAT}){_GAP})*(?:{_MEASURE})(?:[-_. (].*)?"
    rf"|cell{_GAP}id|[xyz]{_GAP}(?:um|px|pos|coord\w*|global\w*|local\w*)|(?:min|max|global|pos)[-_.][xyz]"
)
_OTHER_TYPES = r"(?i)multiplex|hash|control|codeword|blank"
GENE_TYPE = "Gene Expression"


def is_control(names: pd.Index) -> np.ndarray:
    """True for vendors' control and blank probes, spike-ins, and the tallies of reads that met no gene."""
    return np.asarray(plain_names(names).str.match(_CONTROL), bool)


def is_tag(names: pd.Index) -> np.ndarray:
    """True for hashtags and other tags, which say what sample a cell came from."""
    return np.asarray(plain_names(names).str.contains(_TAG), bool)


def is_annotation(names: pd.Index) -> np.ndarray:
    """True for numbers about a cell that a table lists beside its genes, such as its area."""
    matches = np.asarray(plain_names(names).str.fullmatch(_ANNOTATION), bool)
    # Where most of the names are such, they are the assay itself: shapes, say.
    return matches & (2 * matches.sum() < len(names))


def is_biology(var: pd.DataFrame) -> np.ndarray:
    """False for controls, tags and annotations, by their names or their feature types."""
    codes, types = _coded_types(var)
    by_type = np.array([bool(re.search(_OTHER_TYPES, each)) for each in types])[codes]
    return ~(_is_other_by_name(tuple(var.index.to_numpy(object))) | by_type)


@lru_cache(maxsize=4)  # one call asks several times, of tens of thousands of names
def _is_other_by_name(names: tuple[Any, ...]) -> np.ndarray:
    index = plain_names(pd.Index(names))
    return is_control(index) | is_tag(index) | is_annotation(index)


def is_gene(var: pd.DataFrame) -> np.ndarray:
    """`is_biology`, less the antibodies and peaks that are listed beside genes."""
    codes, types = _coded_types(var)
    may_be_gene = np.isin(types, [GENE_TYPE, ""]) | (GENE_TYPE not in types)
    return is_biology(var) & may_be_gene[codes]


def feature_types(var: pd.DataFrame) -> pd.Index:
    """Each feature's type, as 10x Genomics' files have it; "" where none is given."""
    codes, types = _coded_types(var)
    return pd.Index(types, dtype=object)[codes]


def _coded_types(var: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Each feature's position among the distinct types, of which the last is the empty one."""
    if "feature_types" not in var:
        return np.full(len(var), -1), [""]
    codes, types = pd.factorize(var["feature_types"])
    return codes, [*plain_names(pd.Index(types, dtype=object)), ""]


def plain_names(names: pd.Index) -> pd.Index:
    """As text: without the traces of having been bytes, and without a modality's prefix such as `rna:`."""
    if names.inferred_type != "string":
        names = pd.Index(
            [name.decode() if isinstance(name, bytes) else str(name) for name in names], dtype=object
        )
    for pattern in (r"^b['\"](.*)['\"]$", r"^(?!chr)[A-Za-z_][\w ]*:(.+)$"):
        # The first name settles most objects at once.
        if len(names) and names[:1].str.match(pattern).all() and names.str.match(pattern).all():
            names = names.str.replace(pattern, r"\1", regex=True)
    return names

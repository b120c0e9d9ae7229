"""Find an object's counts, wherever it keeps them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from anndata import AnnData

from .assay import Assay, select_matrix

# As scanpy's tutorials, scvi-tools, zellkonverter and Seurat's exports name them.
_COUNT_LAYER = re.compile(r"(?i)((raw|umi|rna|orig(inal)?)[-_. ]?)?(counts?|umis?)([-_. ]?(raw|rna))?|raw")


def read_counts(
    adata: AnnData,
    what: str,
    *,
    option: str,
    layer: str | None = None,
    gene_symbols: str | None = None,
    groups: np.ndarray | None = None,
) -> Assay:
    """The assay whose `matrix.counts()` are the counts, or an error that points to the argument `option`."""
    first = Assay.read(adata, what, layer=layer, gene_symbols=gene_symbols, normalize=False, groups=groups)
    found = first if layer is not None and first.scale.has_counts else None
    if layer is None:
        found = counts_behind(first, adata, groups)
    if found is None:
        raise ValueError(
            f"{what} does not hold raw counts, which add up where logs do not: it holds {first.scale}. "
            f"Name the layer of counts with `{option}`."
        )
    return found


def counts_behind(assay: Assay, adata: AnnData, groups: np.ndarray | None = None) -> Assay | None:
    """The first of `assay`, the usual layers and `raw` that holds counts, or else can give them back."""
    if assay.scale.kind == "counts":
        return assay
    candidates = [assay]
    for what, holder, stored in usual_places(adata, assay.what):
        symbols = assay.gene_symbols if assay.gene_symbols in holder.var else None
        candidates.append(Assay.survey(adata, holder, stored, what, gene_symbols=symbols, groups=groups))
        if candidates[-1].scale.kind == "counts":
            return candidates[-1]
    usable = (each for each in candidates if each.scale.has_counts)
    return max(usable, key=lambda each: each.scale.is_exact, default=None)


def usual_places(adata: AnnData, what: str) -> Iterator[tuple[str, Any, Any]]:
    """Where else counts are kept: the name of each place, what holds its `var`, and its matrix."""
    for layer in adata.layers:
        if layer is not None and _COUNT_LAYER.fullmatch(layer):
            yield f"{what}.layers[{layer!r}]", adata, select_matrix(adata, layer, what)
    if adata.raw is not None:
        yield f"{what}.raw", adata.raw, adata.raw.X

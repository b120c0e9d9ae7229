"""Genes at the sites, whether projected or measured."""

from anndata import AnnData

from .._data.assay import Assay, Normalize


def pattern_assay(
    sites: AnnData, what: str, layer: str | None = None, normalize: Normalize = "auto"
) -> Assay:
    """An atlas is normalised as in a mapping. A projection is on its final scale already."""
    assay = Assay.read(sites, what, layer=layer, normalize=False)
    return assay if normalize == "auto" and "projection" in sites.uns else assay.normalized(normalize)

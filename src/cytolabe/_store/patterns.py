"""Genes at the sites, whether projected or measured."""

from anndata import AnnData

from .._data.assay import Assay, Normalize


def pattern_assay(
    sites: AnnData, what: str, layer: str | None = None, normalize: Normalize = "auto"
) -> Assay:
    """An atlas is normalised as in a mapping. A projection and shares are on their final scale already."""
    assay = Assay.read(sites, what, layer=layer, normalize=False)
    is_final = "projection" in sites.uns or holds_shares(sites)
    return assay if normalize == "auto" and is_final else assay.normalized(normalize)


def holds_shares(sites: AnnData) -> bool:
    """Whether the columns are the cell types of `deconvolve`, which writes this column in every format."""
    return "n_reference_cells" in sites.var.columns

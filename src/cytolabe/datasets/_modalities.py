"""Put assays together."""

import warnings

from anndata import AnnData
from mudata import MuData


def combine(assays: dict[str, AnnData]) -> MuData:
    """A MuData, without the warnings that a user could do nothing about."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"From 0\.4 \.update|The inplace keyword")
        # CD4 is both a gene and an antibody.
        warnings.filterwarnings("ignore", "var_names are not unique|Cannot join columns with the same name")
        return MuData(assays)

"""Read a published table of counts."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

_BLOCK = 2000  # genes that are dense at a time


def read_counts(path: Path, *, has_header: bool) -> AnnData:
    """Cells by genes, from tab-separated genes by cells; the cells are numbered."""
    # One fly gene is named "nan", and others have quotes in their names.
    options = {"sep": "\t", "header": None, "index_col": 0, "na_filter": False, "quoting": 3}
    blocks = []
    genes = []
    with pd.read_csv(path, skiprows=int(has_header), chunksize=_BLOCK, low_memory=False, **options) as reader:
        for block in reader:
            blocks.append(sparse.csr_matrix(block.to_numpy(np.float32)))
            genes.extend(block.index)
    return AnnData(sparse.vstack(blocks).T.tocsr(), var=pd.DataFrame(index=genes))

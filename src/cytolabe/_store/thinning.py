"""Mapped cells again, from half of their counts."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._data.assay import select_matrix
from .._matrix.counts import is_counts
from .._transport.scalers import Standardizer
from .map import StoredMap


def thinned_points(
    stored: StoredMap, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """Some cells' points from all their counts and from half of them; `None` if that cannot be done."""
    adata = stored.data
    params = stored.record["params"]
    if not (isinstance(adata, AnnData) and stored.is_cellwise and stored.record["normalized"]["cells"]):
        return None
    cells = adata[rows].to_memory()
    counts = sparse.csr_array(select_matrix(cells, params.get("layer"), "adata"), dtype=np.float32)
    if not is_counts(counts):
        return None
    encoder = stored.encoder()
    encoded = []
    for share in (1, 0.5):
        thinned = counts.copy()
        thinned.data = rng.binomial(counts.data.astype(np.int64), share).astype(np.float32)
        copy = AnnData(thinned, obs=cells.obs, var=cells.var, layers={params.get("layer", "counts"): thinned})
        encoded.append(encoder.encode(copy).scaled)
    full, half = encoded
    # Fewer counts also shift the logs, which a mapping would standardise away.
    half = Standardizer.fit(half)(half) * full.std(axis=0) + full.mean(axis=0)
    return encoder.points(full), encoder.points(half)

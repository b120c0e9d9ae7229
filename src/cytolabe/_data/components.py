"""Read the principal components that say which cells are alike."""

import numpy as np
from anndata import AnnData

from .._matrix.matrix import Matrix
from .._numerics.sampling import sample
from .._runtime.options import entry
from .._spatial.mapping.programs import N_GENES
from .._spatial.reconstruction.components import Components
from .assay import Assay
from .markers import excess_variance

_FEWEST_CELLS = 10


def read_components(cells: Assay, rng: np.random.Generator) -> tuple[Components, np.ndarray, np.ndarray]:
    """The most variable genes' components, their scores in the cells that are not empty, and the genes."""
    rows = np.flatnonzero(~cells.empty)
    if len(rows) < _FEWEST_CELLS:
        raise ValueError(
            f"A tissue cannot be laid out from {len(rows)} cells. It takes {_FEWEST_CELLS} or more."
        )
    variances = cells.moments[1]
    cells.check_finite(variances[None, cells.informative], np.flatnonzero(cells.informative))
    genes = np.flatnonzero(cells.informative & (variances > 0))
    if not len(genes):
        raise ValueError("No gene varies among the cells, so nothing can place them. Check `layer`.")
    if len(genes) > N_GENES:
        genes = np.sort(genes[np.argsort(-excess_variance(cells, genes))[:N_GENES]])
    values = cells.matrix.select(rows[sample(len(rows), rng)], genes).dense()
    components = Components.fit(values, rng)
    if len(values) == len(rows):
        return components, components(values).astype(np.float32), genes
    scores = [each for _, each in cells.matrix.select(rows, genes).map(components)]
    return components, np.vstack(scores, dtype=np.float32), genes


def read_embedding(adata: AnnData, key: str, rows: np.ndarray) -> np.ndarray:
    """The user's own components of these cells."""
    stored = entry(adata.obsm, "adata.obsm", key, "use_rep")
    stored = stored.to_numpy() if hasattr(stored, "to_numpy") else stored
    points = Matrix(stored[:, None] if stored.ndim == 1 else stored).select(rows).dense()
    if not (np.isfinite(points).all() and np.ptp(points, axis=0).any()):
        raise ValueError(f"obsm[{key!r}] must be finite and vary among the cells. Pass another `use_rep`.")
    return points

"""Read the principal components that say which cells are alike."""

import numpy as np

from .._numerics.sampling import sample
from .._runtime.messages import preview
from .._spatial.mapping.programs import N_GENES
from .._spatial.reconstruction.components import Components
from .expression import Expression
from .markers import excess_variance

_FEWEST_CELLS = 10


def read_components(cells: Expression, rng: np.random.Generator) -> tuple[Components, np.ndarray, np.ndarray]:
    """The most variable genes' components, their scores in the cells that are not empty, and the genes."""
    rows, variances = np.flatnonzero(~cells.empty), cells.moments[1]
    if len(rows) < _FEWEST_CELLS:
        raise ValueError(
            f"A tissue cannot be laid out from {len(rows)} cells. It takes {_FEWEST_CELLS} or more."
        )
    if (broken := cells.informative & ~np.isfinite(variances)).any():
        raise ValueError(
            f"adata has NaN or infinite values in {preview(cells.names[broken])}. "
            "Fill them in, or remove these genes."
        )
    genes = np.flatnonzero(cells.informative & (variances > 0))
    if not len(genes):
        raise ValueError("No gene varies among the cells, so nothing can place them. Check `layer`.")
    if len(genes) > N_GENES:
        genes = np.sort(genes[np.argsort(-excess_variance(cells, genes))[:N_GENES]])
    values = cells.dense(genes, rows[sample(len(rows), rng)])
    components = Components.fit(values, rng)
    scores = (
        [components(values)]
        if len(values) == len(rows)
        else (x for _, x in cells.map(components, genes, rows))
    )
    return components, np.vstack(list(scores), dtype=np.float32), genes

"""Read what a projection needs: the cells' genes, a panel at a time, and the depth of the sites."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from mudata import MuData

from .._matrix.counts import stored_values
from .._matrix.matrix import Matrix
from .._numerics.blocks import Block
from .._runtime.settings import settings
from .._spatial.genes.projection import LEAST_VARIANCE, Patterns
from .._transport.plan import Plan
from .assay import Assay
from .counts import counts_behind
from .modalities import Data, per_modality
from .parts import find_part

_FEWEST_FOR_A_CONSTANT = 20  # cells, which hardly share one count by chance


@dataclass(frozen=True)
class GenePanel:
    """Some genes of an assay, in the cells that are projected."""

    assay: Assay
    rows: np.ndarray
    columns: np.ndarray

    @property
    def matrix(self) -> Matrix:
        """Their normalised values."""
        return self.assay.matrix.select(self.rows, self.columns)

    def stream(self, function: Callable, merge: Callable, *per_cell: np.ndarray) -> Any:
        """The values as a plan reads them."""
        try:
            return self.matrix.reduce(
                partial(_if_finite, function), merge, *per_cell, description="Projecting"
            )
        except FloatingPointError:
            with np.errstate(invalid="ignore"):  # only now is a second pass worth it, to name the genes
                self.assay.check_finite(self.matrix.moments[0][None], self.columns)
            raise

    def keep_constants(self, patterns: Patterns) -> None:
        """The same count in many cells is no count of molecules; normalising would print depth onto it."""
        assay = self.assay
        suspects = np.flatnonzero((~assay.is_gene | (assay.constants != 0))[self.columns])
        if not (assay.scale.target and len(self.rows) >= _FEWEST_FOR_A_CONSTANT and len(suspects)):
            return
        means, variances = Matrix(assay.matrix.stored).select(self.rows, self.columns[suspects]).moments
        is_constant = variances <= LEAST_VARIANCE * means**2
        constant = suspects[is_constant]
        patterns.values[:, constant] = means[is_constant]
        patterns.reliability[constant] = 0
        if patterns.scale is not None:
            patterns.scale[:, constant] = 0


def genes_at_once(plan: Plan, assay: Assay, n_outputs: int) -> int:
    """As many as the memory setting has room for."""
    n_cells, n_sites = plan.shape
    if plan.sampling_error():
        # A sampled plan gathers the cells' blocks and joins them, and sums each site once.
        is_sparse = hasattr(assay.matrix.stored, "format")
        entry_bytes = 8 * assay.n_detected.mean() / len(assay.names) if is_sparse else 4
        gene_bytes = 2 * entry_bytes * n_cells + 4 * n_sites
    else:
        # An exact one has sums at every site for each block, and copies them as it merges.
        gene_bytes = 4 * n_sites * (16 if assay.matrix.is_dask else 4)
    return max(1, int(settings.memory / (gene_bytes * n_outputs)))


def depths_for_counts(cells: Assay, atlas: Data, modality: str, atlas_layer: Any) -> np.ndarray:
    """Each site's total count, once both sides are known to have counts."""
    if not cells.scale.target:
        raise ValueError(
            f"counts=True needs the cells' raw counts, but {cells.describe()}. Name the layer of counts with "
            "`layer`, and leave `normalize` at 'auto'."
        )
    part = find_part(atlas, modality if isinstance(atlas, MuData) else None)
    sites = Assay.read(part.adata, "atlas", layer=per_modality(atlas_layer, part.name), normalize=False)
    counted = counts_behind(sites, part.adata)
    if counted is None:
        raise ValueError(
            f"counts=True needs each site's depth, but the atlas holds {sites.scale}. Keep its raw counts in "
            "a layer named 'counts'."
        )
    return np.bincount(part.cells, counted.total_counts, atlas.n_obs)


def _if_finite(function: Callable, block: Block, *per_cell: np.ndarray) -> Any:
    if not np.isfinite(stored_values(block)).all():
        raise FloatingPointError
    return function(block, *per_cell)

"""Annotated cells and a tissue, as the counts of the genes that both have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._matrix.counts import row_totals
from .._matrix.matrix import Matrix
from .._runtime.messages import logger, preview
from .._spatial.types import constants
from .._spatial.types.reference import CountReference, telling_genes, type_totals
from .assay import Assay
from .counts import counts_behind
from .markers import match_genes
from .modalities import Data, per_modality
from .parts import Access, find_part


@dataclass(frozen=True)
class SharedCounts:
    """The types that have cells, and their counts of the genes that both sides detect.

    Attributes
    ----------
    cells, types
        The counts of the cells that have a label, and each one's type.
    names, totals, n_cells
        Each type's label, its sum of each gene, and the number of cells in that sum.
    sites, site_rows, site_columns
        The counts of the sites that were measured, and where these are in the atlas's matrix.
    """

    cells: Matrix
    types: np.ndarray
    names: pd.Index
    totals: np.ndarray
    n_cells: np.ndarray
    sites: Matrix
    site_rows: np.ndarray
    site_columns: np.ndarray

    @classmethod
    def read(
        cls,
        cells: Assay,
        labels: pd.Categorical,
        sites: Assay,
        *,
        is_open: np.ndarray | bool = True,
        among: np.ndarray | bool = True,
    ) -> Self | None:
        """`None` if nothing is shared. `is_open` masks the atlas's sites, and `among` its genes."""
        cell_column = match_genes(cells, sites)
        shared = np.flatnonzero(
            (cell_column >= 0) & sites.informative & cells.informative[cell_column] & among
        )
        cell_rows = np.flatnonzero((labels.codes >= 0) & ~cells.empty & ~cells.unmeasured)
        site_rows = np.flatnonzero(is_open & ~sites.empty & ~sites.unmeasured)
        if not (len(shared) and len(cell_rows) and len(site_rows)):
            return None
        present = labels[cell_rows].remove_unused_categories()
        types = present.codes.astype(int)
        cell_counts = cells.matrix.counts().select(cell_rows, cell_column[shared])
        site_counts = sites.matrix.counts().select(site_rows, shared)
        totals = cells.check_finite(type_totals(cell_counts, types), cell_column[shared])
        site_means = sites.check_finite(site_counts.moments[0][None], shared)[0]
        genes = np.flatnonzero(totals.any(axis=0) & (site_means > 0))
        return cls(
            cell_counts.select(columns=genes),
            types,
            present.categories,
            totals[:, genes],
            _cells_behind(cells, cell_rows, types),
            site_counts.select(columns=genes),
            site_rows,
            shared[genes],
        )

    @property
    def has_enough_genes(self) -> bool:
        """For the model of counts."""
        return len(self.site_columns) >= constants.FEWEST_GENES

    def for_model(self, rng: np.random.Generator) -> tuple[CountReference, Matrix, np.ndarray]:
        """On the telling genes: the reference; and the sites that have any of them, with their rows."""
        genes = telling_genes(self.totals)
        reference = CountReference.fit(
            self.totals[:, genes], self.n_cells, self.cells.select(columns=genes), self.types, rng
        )
        sites = self.sites.select(columns=genes)
        has_counts = np.concatenate([totals > 0 for _, totals in sites.map(row_totals)])
        return reference, sites.select(has_counts), self.site_rows[has_counts]


def counts_of_a_map(
    adata: Data, atlas: Data, labels: pd.Categorical, record: Mapping[str, Any]
) -> SharedCounts | None:
    """The counts behind a map's RNA; `None` if a side has none, or the map rests on other assays too."""
    params = record["params"]
    markers = record["markers"]
    if not params["normalize"] or "fused_key" in params or markers["assay"].nunique() > 1:
        return None
    modality = markers["assay"].iloc[0]
    cell_part = find_part(adata, modality if hasattr(adata, "mod") else None)
    site_part = find_part(atlas, modality if modality in getattr(atlas, "mod", ()) else None)
    assays = []
    for part, side, what, groups in (
        (cell_part, "", None, None),
        (site_part, "atlas_", "atlas", record["site_slides"]),
    ):
        access = Access(params.get(f"{side}layer"), params.get(f"{side}gene_symbols"), normalize=False)
        layer = per_modality(access.layer, part.name)
        if not part.adata.n_vars or (part.adata.X if layer is None else part.adata.layers.get(layer)) is None:
            return None
        assay = access.read(part, groups, what)
        assays.append(assay if assay.scale.has_counts else counts_behind(assay, part.adata, groups))
    cells, sites = assays
    if cells is None or sites is None:
        return None
    among = sites.names.isin(markers.index) if "markers" in params else True
    shared = SharedCounts.read(
        cells, labels[cell_part.cells], sites, is_open=record["site_density"] > 0, among=among
    )
    return shared if shared is not None and shared.has_enough_genes else None


def flag_few_cells(names: pd.Index, n_cells: np.ndarray) -> np.ndarray:
    """Warn of the types that have too few cells, and return which they are."""
    few = n_cells < constants.FEWEST_CELLS
    if few.any():
        logger.warning(
            "The types %s have fewer than %d cells each, so their profiles are noisy and their results "
            "uncertain. Merge them with related types, or add cells.",
            preview(names[few]),
            constants.FEWEST_CELLS,
        )
    return few


def _cells_behind(cells: Assay, rows: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Each type's number of cells. In a table of mean profiles, a row's counts are those of all its cells."""
    n_rows = np.bincount(types)
    if n_rows.max() > 1:
        return n_rows
    return np.bincount(types, cells.total_counts[rows] / cells.linear_totals()[rows])

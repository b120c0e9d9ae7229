"""What a fit saw of an assay, and how later cells are read in the same way."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._matrix.scale import Scale
from .assay import Assay, Normalize, select_matrix
from .counts import counts_behind
from .features import is_gene
from .names import as_names, best_match, spellings

_LEAST_COVERAGE = 0.5  # of the fit's counts; from genes that hold less, a cell's total cannot be told
_FEWEST_TO_RECOGNISE = 20  # genes, below which counts may look like grades, and linear values like logs


class Totals(NamedTuple):
    """Each cell's totals over the genes that it had when it was mapped: of counts, and of linear values."""

    counts: np.ndarray | None = None
    linear: np.ndarray | None = None


@dataclass(frozen=True)
class Seen:
    """One assay as a fit saw it.

    Attributes
    ----------
    genes, shares
        The genes that counted towards depth, and each one's share of it. Format 1 did not record them.
    left_out
        The genes that did not: constant ones, those that a slide or batch lacked, and annotations.
    count_target
        The total to which counts of these cells are scaled; 0 if the fit knew of none.
    """

    layer: str | None
    scale: Scale
    genes: pd.Index | None
    shares: np.ndarray | None
    left_out: pd.Index
    count_target: float

    @classmethod
    def of(cls, assay: Assay, layer: str | None) -> tuple["Seen", Totals]:
        """What to remember of an assay, and of each of its cells."""
        names = own_names(assay.holder)
        totals = totals_of(assay)
        target = 0.0
        if totals.counts is not None:
            target = assay.scale.target or float(np.median(totals.counts[totals.counts > 0]))
        left_out = is_gene(assay.holder.var) & ~assay.informative
        shares = assay.shares[assay.informative].astype(np.float32)
        return cls(layer, assay.scale, names[assay.informative], shares, names[left_out], target), totals

    def for_encoding(self, adata: AnnData, what: str, totals: Totals) -> Assay:
        """The values that the fit would have seen in these cells, or an error that says why not."""
        assay, coverage = self._survey(adata, self.layer, what, totals)
        scale = assay.scale.converted_to(self.scale, what, coverage=coverage)
        return self._normalized(assay, scale, coverage, totals) if scale.target else assay

    def for_projecting(
        self, adata: AnnData, what: str, totals: Totals, layer: str | None, normalize: Normalize
    ) -> Assay:
        """Any layer of the mapped cells. Counts keep their scale, whichever genes were dropped since."""
        assay, coverage = self._survey(adata, layer, what, totals)
        scale = assay.scale
        was_left_alone = self.scale.kind == "unknown" and scale.kind != "counts"
        if not normalize or (normalize == "auto" and (was_left_alone or not scale.is_raw)):
            return assay
        if not scale.is_raw or (not self.count_target and coverage > 1 - 1e-6):
            return assay.normalized(normalize)
        if not self.count_target:
            raise ValueError(
                f"Genes were dropped from {what} after mapping, and the map saw no counts, so the cells' "
                "totals are lost. Normalise before dropping genes, or map with the counts in a layer named "
                "'counts'."
            )
        return self._normalized(assay, replace(scale, target=self.count_target), coverage, totals)

    def _survey(self, adata: AnnData, layer: str | None, what: str, totals: Totals) -> tuple[Assay, float]:
        """The assay over the fit's genes, and the share of the fit's counts that those of them here hold."""
        stored = select_matrix(adata, layer, what)
        if self.genes is None or self.shares is None:
            genes = is_gene(adata.var) & ~adata.var_names.isin(self.left_out)
            coverage = 1.0
        else:
            # Repeated names cannot be matched one by one, but count towards depth all the same.
            names = own_names(adata)
            genes = names.isin(self.genes) & is_gene(adata.var)
            is_here = as_names(self.genes).isin(names)
            if not is_here.all():
                columns = best_match([self.genes], spellings(adata, None, what))
                genes[columns[columns >= 0]] = True
                is_here |= columns >= 0
            coverage = 1 - float(np.abs(self.shares[~is_here]).sum())

        is_same = layer == self.layer
        are_few = adata.n_vars < _FEWEST_TO_RECOGNISE
        may_be_graded = not self.scale.is_raw if is_same else not are_few or stored.dtype == bool
        assay = Assay.survey(adata, adata, stored, what, genes=genes, may_be_graded=may_be_graded)
        is_unclear = assay.scale.kind != "scaled" and not (
            assay.scale.is_exact and assay.scale.kind == "logged"
        )
        if is_same and are_few and is_unclear and totals.linear is not None:
            assay = assay.on_scale(replace(self.scale, target=0.0))
        return assay, coverage

    def _normalized(self, assay: Assay, scale: Scale, coverage: float, totals: Totals) -> Assay:
        known = totals.counts if scale.kind == "counts" else None
        if scale.kind == "linear" and coverage < 1 - 1e-6:
            known = totals.linear
        if known is not None:
            return replace(assay.on_scale(scale, known), empty=known == 0, totals=known)
        if coverage < _LEAST_COVERAGE:
            raise ValueError(
                f"{assay.what} lacks genes that held {1 - coverage:.0%} of the counts when the fit was made, "
                "so its cells cannot be normalised as those were. Pass the cells with all of their genes."
            )
        return assay.on_scale(scale, assay.linear_totals() / coverage)


def totals_of(assay: Assay) -> Totals:
    """What to store for each cell, so that dropping genes later changes nothing."""
    if not assay.has_depth and not assay.scale.target:
        return Totals()
    counted = assay if assay.scale.target else counts_behind(assay, assay.holder)
    if counted is None or not counted.totals.any():
        return Totals()
    if counted.scale.kind == "counts":
        return Totals(counted.totals if counted.matrix.totals is None else counted.matrix.totals)
    return Totals(counted.depths, assay.matrix.totals if assay.scale.kind == "linear" else None)


def own_names(adata: AnnData) -> pd.Index:
    """The names by which a fit knows an object's features."""
    return as_names(map(str, spellings(adata, None, "adata")[0]))

"""One matrix of an object: what its values are, which of its rows and columns count, and how it is read."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .._matrix.counts import SMALL_PANEL, row_totals
from .._matrix.matrix import Matrix
from .._matrix.not_genes import annotation_columns, count_detections, never_measured
from .._matrix.recognise import recognise
from .._matrix.scale import Scale
from .._matrix.survey import Survey
from .._runtime.cached import cached_property
from .._runtime.messages import preview
from .._runtime.options import check_choice
from .columns import in_tissue, joined_groupings
from .features import is_gene
from .lazy import load_annotations
from .names import find_genes, gene_spellings, spellings

Normalize: TypeAlias = bool | Literal["auto"]

# Where a typical site has fewer genes, one with none is just a place where no marker is expressed.
_FEWEST_DETECTED = 8


@dataclass(frozen=True)
class Assay:
    """A surveyed matrix.

    Attributes
    ----------
    what
        How messages name it.
    holder, gene_symbols
        The AnnData, or its `raw`, whose `var` names the columns; and the user's column of names, if any.
    matrix
        All of it, normalised as it is read.
    is_gene, informative
        Per column: it measures a gene in every group of rows; and it also is not the same in all of them.
    constants
        Per column: the one value that it has in all the rows that hold anything, or else 0.
    shares
        Each informative column's share of their sum.
    totals, n_detected
        Per row, over the informative columns and as stored: its sum, and how many values are not 0.
    empty, unmeasured
        Per row: it tells nothing; and that is because it is NaN, or lies off the tissue.
    """

    what: str
    holder: Any
    gene_symbols: str | None
    matrix: Matrix
    is_gene: np.ndarray
    informative: np.ndarray
    constants: np.ndarray
    shares: np.ndarray
    totals: np.ndarray
    n_detected: np.ndarray
    empty: np.ndarray
    unmeasured: np.ndarray

    @classmethod
    def read(
        cls,
        adata: AnnData,
        what: str,
        *,
        layer: str | None = None,
        gene_symbols: str | None = None,
        normalize: Normalize = "auto",
        groups: np.ndarray | None = None,
    ) -> "Assay":
        """Look through `X` or a layer once. `groups` are the rows' slides or batches, numbered from 0."""
        stored = select_matrix(adata, layer, what)
        return cls.survey(adata, adata, stored, what, gene_symbols=gene_symbols, groups=groups).normalized(
            normalize
        )

    @classmethod
    def survey(
        cls,
        adata: AnnData,
        holder: Any,
        stored: Any,
        what: str,
        *,
        gene_symbols: str | None = None,
        groups: np.ndarray | None = None,
        genes: np.ndarray | None = None,
        may_be_graded: bool = True,
    ) -> "Assay":
        """The matrix as it is. Give an earlier fit's `genes`, so that a few cells need not decide them."""
        plain = Matrix(stored)
        is_decided = genes is not None
        if genes is None:
            genes = is_gene(holder.var.set_axis(spellings(holder, gene_symbols, what)[0]))
            if groups is None or not groups.any():
                groups = min(joined_groupings(adata), key=np.max, default=None)
            genes &= ~_lacking_in_a_group(plain, groups)
        survey = Survey.of(plain, genes, f"Checking {what}")
        if not is_decided and (annotations := annotation_columns(survey.sample)).any():
            genes[genes] = ~annotations
            survey = Survey.of(plain, genes, f"Checking {what}")

        constants = np.zeros(len(genes))
        constants[list(survey.constants)] = list(survey.constants.values())
        informative = genes if is_decided else genes & (constants == 0)
        scale = Scale("scaled")
        if not survey.is_negative:
            scale = recognise(survey.sample[:, informative[genes]], may_be_graded=may_be_graded)
        unmeasured = survey.is_nan | ~in_tissue(adata)
        empty = ((survey.n_detected == 0) & (genes.sum() > SMALL_PANEL)) | ~in_tissue(adata)
        sums = np.where(informative, survey.sums, 0)
        return cls(
            what=what,
            holder=holder,
            gene_symbols=gene_symbols,
            matrix=Matrix(stored, scale, genes=None if informative.all() else np.flatnonzero(informative)),
            is_gene=genes,
            informative=informative,
            constants=constants,
            shares=sums / (np.abs(sums).sum() or 1),
            totals=np.where(empty, 0, survey.totals - constants[genes & ~informative].sum()),
            n_detected=survey.n_detected,
            empty=empty,
            unmeasured=unmeasured,
        )

    def normalized(self, normalize: Normalize) -> Self:
        """With each row scaled to the median count and logged: always, never, or if the values need it."""
        check_choice("normalize", normalize, ("auto", True, False))
        scale = self.scale
        if normalize is True and scale.kind == "scaled":
            raise ValueError(
                f"{self.what} has negative values, so it is not counts. Pass normalize='auto' or False."
            )
        if normalize is True and not scale.is_raw:
            return self.on_scale(Scale("linear", unit=1.0)).normalized(True)
        is_wanted = scale.is_raw and self.has_depth if normalize == "auto" else normalize
        if not (is_wanted and self.totals.any()):
            return self
        depths = self.total_counts
        return self.on_scale(
            replace(scale, target=float(np.median(depths[depths > 0]))), self.linear_totals()
        )

    def on_scale(self, scale: Scale, totals: np.ndarray | None = None) -> Self:
        """Read on another scale, by which each row is divided by its number in `totals`."""
        return replace(self, matrix=replace(self.matrix, scale=scale, totals=totals))

    @property
    def scale(self) -> Scale:
        """What the values are, and how they are normalised."""
        return self.matrix.scale

    @property
    def has_depth(self) -> bool:
        """Whether there are enough genes for a row's total to be its depth."""
        return bool(self.is_gene.sum() > SMALL_PANEL)

    @property
    def failed_sites(self) -> np.ndarray:
        """Of an atlas: the unmeasured rows, and rows of zeros if a typical row detects many genes."""
        typical = self.n_detected.sum() / max(np.count_nonzero(self.n_detected), 1)
        return self.unmeasured | (self.empty & (typical >= _FEWEST_DETECTED))

    @property
    def depths(self) -> np.ndarray | None:
        """Each row's total count, or its genes detected if the counts are lost. None without a depth."""
        if not self.has_depth or not (self.scale.has_counts or self.scale.kind == "logged"):
            return None
        return self.total_counts if self.scale.has_counts else np.where(self.empty, 0.0, self.n_detected)

    @cached_property
    def names(self) -> pd.Index:
        """The name to show for each column."""
        return spellings(self.holder, self.gene_symbols, self.what)[0].map(str)

    @cached_property
    def gene_names(self) -> list[pd.Index]:
        """Every list of names that the genes go by, for `best_match`."""
        return gene_spellings(self.holder, self.gene_symbols, self.what)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and variance over the rows that tell something."""
        return self.matrix.select(~(self.empty | self.unmeasured)).moments

    def find(self, genes: str | Iterable[str]) -> np.ndarray:
        """The column of each gene, or an error that names those missing."""
        return find_genes(self.holder, genes, self.gene_symbols, self.what)

    def find_own(self, genes: Iterable[str]) -> np.ndarray:
        """`find` for the names by which a fit knows the genes, whatever its `gene_symbols`."""
        return find_genes(self.holder, genes, None, self.what)

    def describe(self) -> str:
        """What it was taken for, in a few words."""
        return f"{self.what} holds {self.scale} ({'normalised' if self.scale.target else 'used as they are'})"

    def linear_totals(self) -> np.ndarray:
        """Each row's sum, with any log undone."""
        if self.scale.kind != "logged":
            return self.totals
        stored = Matrix(self.matrix.stored, columns=self.matrix.genes)
        return self._by_row(stored, partial(_linear_totals, self.scale))

    def check_finite(self, values: np.ndarray, columns: np.ndarray, role: str = "genes") -> np.ndarray:
        """Return `values`, read from these columns, or refuse NaN and infinities by the genes' names."""
        if (broken := ~np.isfinite(values).all(axis=0)).any():
            raise ValueError(
                f"{self.what} has NaN or infinite values in the {role} "
                f"{preview(self.names[columns[broken]])}. Remove the rows that hold them, fill them in, or "
                "leave these genes out."
            )
        return values

    @cached_property
    def total_counts(self) -> np.ndarray:
        """Of each row, where the scale `has_counts`."""
        if self.scale.unit:
            return self.totals / self.scale.unit
        return self._by_row(self.matrix.counts().select(columns=self.informative), row_totals)

    def _by_row(self, matrix: Matrix, function: Any) -> np.ndarray:
        return np.where(self.empty, 0, np.concatenate([values for _, values in matrix.map(function)]))


def select_matrix(adata: AnnData, layer: str | None, what: str) -> Any:
    """`X` or a layer, or an error that says what the object does hold."""
    if not isinstance(adata, AnnData):
        raise TypeError(f"{what} must be an AnnData, not {type(adata).__name__}.")
    load_annotations(adata)
    layers = [name for name in adata.layers if name is not None]
    if layer is not None and layer not in layers:
        raise KeyError(f"{what} has no layer {layer!r}. Its layers are {layers}.")
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None or 0 in adata.shape:
        raise ValueError(
            f"{what} holds no expression values. Pass an object that does, or one of its layers {layers}."
        )
    return matrix


def _linear_totals(scale: Scale, block: Any) -> np.ndarray:
    return row_totals(scale.linear(block))


def _lacking_in_a_group(matrix: Matrix, groups: np.ndarray | None) -> np.ndarray:
    """The columns that some group's panel lacked, and that a join filled with 0 or NaN."""
    if groups is None:
        return np.zeros(matrix.shape[1], bool)
    count = partial(count_detections, n_groups=groups.max() + 1)
    detections = matrix.reduce(count, operator.add, groups, description="Comparing panels")
    holds_any = detections.any(axis=1)
    return never_measured(detections[holds_any], np.bincount(groups)[holds_any]).any(axis=0)

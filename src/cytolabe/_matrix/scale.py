"""What a matrix's values are, and how they become counts or the logs that a method uses."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from .._numerics.blocks import Block
from .counts import log_normalize, pick_columns, row_totals, scale_rows, stored_values, with_values
from .units import exact_units, likely_units, undo_log

ScaleKind: TypeAlias = Literal["counts", "linear", "logged", "scaled", "graded", "unknown"]

_IN_WORDS = {
    "counts": "counts",
    "linear": "unlogged values",
    "logged": "log-normalised values",
    "scaled": "scaled values",
    "graded": "grades or intensities",
    "unknown": "values that were used as they are",
}
_SAME_TOTAL = 1.05  # the ratio up to which two sets of logs were scaled to one total
_LIKE_TOTAL = 5.0  # and up to which they may have been, where too few genes are left to tell


@dataclass(frozen=True)
class Scale:
    """The scale of a matrix.

    Attributes
    ----------
    kind
        `"counts"` are whole numbers of molecules or reads. `"linear"` values are in proportion to counts
        within each row, and `"logged"` ones are `log(1 + linear)`. `"scaled"` values go below 0. `"graded"`
        ones are stains or intensities, whose total is no depth.
    total, has_fixed_total
        A typical row's sum, with any log undone; and whether every row was scaled to it.
    base
        Of the logs.
    unit
        The value of one count, where all rows share it; otherwise 0.
    is_exact
        The counts can be recovered exactly.
    is_mixed
        Some rows are logged, and others are still counts.
    target, target_base
        The method uses logs to this base of rows scaled to this total. A target of 0 changes nothing.
    """

    kind: ScaleKind = "unknown"
    total: float = 0.0
    has_fixed_total: bool = False
    base: float = np.e
    unit: float = 0.0
    is_exact: bool = False
    is_mixed: bool = False
    target: float = 0.0
    target_base: float = np.e

    def __str__(self) -> str:
        return _IN_WORDS[self.kind]

    @property
    def is_raw(self) -> bool:
        """Whether the values still have to be normalised and logged."""
        return self.kind in ("counts", "linear") or self.is_mixed

    @property
    def has_counts(self) -> bool:
        """Whether `counts` gives the counts, or values that do as well."""
        return self.is_raw or self.is_exact

    def linear(self, block: Block) -> Block:
        """Values in proportion to each row's counts."""
        return undo_log(block, self.base) if self.kind == "logged" else block

    def counts(self, block: Block, genes: np.ndarray | None = None) -> Block:
        """The counts behind a block, as the columns `genes` show them; whole numbers only if `is_exact`."""
        linear = self.linear(block)
        if self.unit:
            return linear if self.unit == 1 else with_values(linear, stored_values(linear) / self.unit)
        if not self.is_exact:
            return scale_rows(linear, 1 / likely_units(pick_columns(linear, genes)))
        counts = scale_rows(linear, 1 / exact_units(pick_columns(linear, genes)).values)
        return with_values(counts, np.rint(stored_values(counts)))

    def values(
        self, block: Block, columns: np.ndarray | None, genes: np.ndarray | None, totals: np.ndarray | None
    ) -> Block:
        """What the method uses of `columns`. Rows' `totals`, unless known, are over the columns `genes`."""
        if not self.target:
            return pick_columns(block, columns)
        if totals is None:
            totals = row_totals(self.linear(pick_columns(block, genes)))
        # Logs are undone before columns are picked, since a few values may be whole by chance.
        logs = log_normalize(pick_columns(self.linear(block), columns), totals, self.target)
        if self.target_base == np.e:
            return logs
        return with_values(logs, stored_values(logs) / float(np.log(self.target_base)))

    def converted_to(self, fitted: "Scale", what: str, *, coverage: float = 1.0) -> Self:
        """How values on this scale become those that a fit saw; an error if they cannot.

        `coverage` is the share of the fit's counts that lies in the genes which are here too.
        """
        are_logs = self.kind == "logged" and not self.is_mixed
        if self.is_raw or are_logs:
            if fitted.target:
                return replace(self, target=fitted.target, target_base=fitted.target_base)
            if fitted.kind == "logged" and are_logs and self._has_total_of(fitted, coverage):
                return self
            if fitted.kind == "logged" and fitted.has_fixed_total:
                return replace(self, target=fitted.total, target_base=fitted.base)
        is_alike = self.kind == fitted.kind != "logged" or (
            fitted.kind == "unknown" and self.kind != "counts"
        )
        if is_alike and not fitted.target:
            return self
        theirs = f"{fitted} with another total" if self.kind == fitted.kind else fitted
        raise ValueError(
            f"{what} holds {self}, but the fit was made on {theirs}, and the one cannot be turned into the "
            "other. Prepare both in the same way, or fit again on raw counts."
        )

    def _has_total_of(self, fitted: "Scale", coverage: float) -> bool:
        tolerance = _SAME_TOTAL if self.has_fixed_total and fitted.has_fixed_total else _LIKE_TOTAL
        expected = fitted.total * (1 if self.has_fixed_total else coverage)
        return self.base == fitted.base and expected / tolerance <= self.total <= expected * tolerance

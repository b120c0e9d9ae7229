"""Read a modality's features as a few numbers whose noise is white."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ...._matrix.blocks import dense
from ...._matrix.counts import SMALL_PANEL, row_totals, stored_values, with_values
from ...._numerics.blocks import Block
from ...gaussian.regression import Regression, fill_gaps
from .depth import DepthResponse
from .log_counts import LogCounts, log_counts

NOT_COUNTED = ("values", "embedding")
KINDS = ("rna", "protein", "atac", *NOT_COUNTED)
_PROTEIN_FACTOR = 1 / 3  # log(3 + count): background of a count or two should not look like a change


@dataclass(frozen=True)
class Transform:
    """How a modality's values become features.

    Attributes
    ----------
    name
        `"log1p"`: counts scaled to a total of `target`, then logged. `"clr"`: logged counts less the row's
        mean. `"log"`: logged counts, for panels too small to tell depth from biology. `"none"`: as they are.
    """

    name: str
    target: float = 1.0

    def prepare(self, block: Block) -> Block:
        """The block as this modality's methods take it: CSR counts, or unchanged values."""
        if self.name == "none":
            return block.astype(np.float32, copy=False)
        return sparse.csr_array(block, dtype=np.float32)

    def log(self, counts: sparse.csr_array, features: np.ndarray | None = None) -> LogCounts:
        """Log the counts of `features`. The row mean of `"clr"` is left to the projection."""
        factors = np.full(counts.shape[0], _PROTEIN_FACTOR)
        if self.name == "log1p":
            factors = self.target / np.maximum(row_totals(counts), 1)
        return log_counts(counts if features is None else pick_columns(counts, features), factors)


@dataclass(frozen=True)
class Projection:
    """A linear map from features to a reading whose noise covariance is a number times the identity.

    Attributes
    ----------
    features, weights, center
        The reading is `values[:, features] @ weights - center`.
    gaps
        Predicts features that are NaN from the others.
    """

    features: np.ndarray
    weights: np.ndarray
    center: np.ndarray
    gaps: Regression

    def read(self, prepared: Block, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
        """Raw readings, and each one's noise variance."""
        if transform.name == "none":
            values, noise = pick_columns(prepared, self.features), np.ones(prepared.shape[0])
        else:
            values, variance, _ = transform.log(prepared, self.features)
            if transform.name == "log":  # a zero shows no variance, but is no surer than a count of one
                variance = dense(variance) + (dense(values) == 0) * np.log1p(_PROTEIN_FACTOR) ** 2
            noise = variance @ (self.weights**2).sum(axis=1) / max(self.weights.shape[1], 1)
        reading, noise = values @ self.weights - self.center, np.maximum(noise, 1e-6)
        incomplete = np.flatnonzero(np.isnan(reading).any(axis=1))
        if len(incomplete):
            filled, added = fill_gaps(dense(values[incomplete]), self.gaps, self.weights)
            reading[incomplete] = filled @ self.weights - self.center
            noise[incomplete] += added
        return reading, noise


@dataclass(frozen=True)
class Readings:
    """What one assay says of each cell: `values` (cells x d), with a precision matrix for each.

    Attributes
    ----------
    precision
        Each cell's factor on its panel's precision matrix; 0 if the cell tells nothing.
    panel
        Each cell's position in `panel_precisions`.
    panel_precisions
        Panels x d x d. The first is the identity, for cells with all features. A smaller panel's is singular,
        and its cells' values say nothing along the null space.
    """

    values: np.ndarray
    precision: np.ndarray
    panel: np.ndarray
    panel_precisions: np.ndarray

    @classmethod
    def white(cls, values: np.ndarray, precision: np.ndarray) -> Self:
        """Those of cells that have all features."""
        return cls(values, precision, np.zeros(len(values), np.int16), np.eye(values.shape[1])[None])

    @classmethod
    def missing(cls, n_cells: int, n_dims: int) -> Self:
        """Those of cells that lack the modality."""
        return cls.white(np.full((n_cells, n_dims), np.nan, np.float32), np.zeros(n_cells))

    def pick(self, cells: np.ndarray) -> Self:
        """The readings of some cells."""
        return replace(
            self, values=self.values[cells], precision=self.precision[cells], panel=self.panel[cells]
        )


@dataclass(frozen=True)
class Embedding:
    """Everything learned about one modality on its own.

    Attributes
    ----------
    kind
        `"rna"`, `"atac"`, `"protein"`, `"values"` or `"embedding"`.
    seen, unseen
        Components lean towards the noise of the cells that they were fitted on. Those cells, known by their
        `fingerprints`, have their readings multiplied by `unseen`, so that they read as any other cell would.
    decoder
        Every feature, on its transformed scale, as a function of the reading.
    signal_fraction
        The share of the chosen features' variance that is not noise.
    usual_depth
        For a user's embedding, the depth at which its precision is 1; 0 if depth is not used.
    """

    kind: str
    transform: Transform
    projection: Projection
    depth: DepthResponse | None
    seen: np.ndarray
    unseen: np.ndarray
    decoder: Regression
    signal_fraction: float
    usual_depth: float = 0.0

    @property
    def n_dims(self) -> int:
        """The length of a reading."""
        return len(self.unseen)

    @property
    def feature_scale(self) -> dict[str, str | float]:
        """The transform under which `decoder` gives the features."""
        target = {"target_sum": self.transform.target} if self.transform.name == "log1p" else {}
        return {"transform": self.transform.name, **target}

    def read(self, block: Block) -> Readings:
        """Read a block of cells. A row that is all NaN, or an empty cell, reads as NaN."""
        result, rows = Readings.missing(block.shape[0], self.n_dims), has_evidence(block, self.kind)
        prepared = self.transform.prepare(block if rows.all() else block[rows])
        reading, noise = self.projection.read(prepared, self.transform)
        precision = 1 / noise
        if self.depth is not None:
            reading, precision = self.depth.correct(reading, noise, row_totals(prepared))
        seen = np.isin(fingerprints(prepared), self.seen)
        reading[seen] = reading[seen] @ self.unseen
        result.values[rows], result.precision[rows] = reading, precision
        return result


def pick_columns(block: Block, columns: np.ndarray) -> Block:
    """The block's `columns`, which are sorted and distinct."""
    return block if len(columns) == block.shape[1] else block[:, columns]


def is_measured(block: Block) -> np.ndarray:
    """Which rows have any value that is not NaN."""
    gaps = np.isnan(stored_values(block))
    if not gaps.any():
        return np.ones(block.shape[0], bool)
    return with_values(block, gaps).sum(axis=1) < block.shape[1]


def has_evidence(block: Block, kind: str | None) -> np.ndarray:
    """Which rows are measured; in an assay that captures molecules, a row of zeros is an empty droplet."""
    if kind in NOT_COUNTED or block.shape[1] <= SMALL_PANEL:
        return is_measured(block)
    values = stored_values(block)
    detected = (values < 0) | (values > 0)
    if isinstance(block, np.ndarray):
        return detected.any(axis=1)
    return (np.diff(block.indptr) if detected.all() else with_values(block, detected).sum(axis=1)) > 0


def fingerprints(block: Block) -> np.ndarray:
    """A number for each row that depends on its values alone, whether it is stored dense or sparse."""
    keys = (np.arange(1, block.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)) ** 3
    bits = (stored_values(block) + np.float32(0)).view(np.uint32).astype(np.uint64)  # -0 becomes 0
    return with_values(block, bits) @ keys

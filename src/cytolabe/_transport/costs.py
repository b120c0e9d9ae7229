"""Costs between cells and sites, each written as a squared distance between two point clouds.

A cost first puts each marker on a common scale, by itself, so that any subset of the markers can then be
embedded without the others having a say.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

Cost = Literal["correlation", "quantile", "sqeuclidean"]

# With fewer markers, a row of unit length keeps little more than their signs.
_FEWEST_FOR_UNIT_ROWS = 4
_FENCE = 10.0
_MOST_KNOTS = 1024


@dataclass(frozen=True)
class Standardizer:
    """Brings each marker to mean 0 and variance 1, with wild values left out of both and clipped."""

    center: np.ndarray
    scale: np.ndarray
    limit: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "Standardizer":
        """Measure the columns of `values`."""
        center = values.mean(axis=0, dtype=np.float64)
        deviations = values - center.astype(values.dtype)
        scale = np.sqrt(np.einsum("ij,ij->j", deviations, deviations, dtype=np.float64) / len(values))
        limit = np.full(len(center), np.inf)
        # Only a value that carries a twentieth of its marker's variance can distort the others.
        largest = np.maximum(deviations.max(axis=0), -deviations.min(axis=0))
        for j in np.flatnonzero(largest > scale * np.sqrt(max(len(values) / 20, 9))):
            column = values[:, j].astype(np.float64)
            distances = np.abs(column - np.median(column))
            fence = _FENCE * np.quantile(distances[distances > 0], 0.9, method="lower")
            tame = column[distances <= fence]
            if len(tame) < len(column):
                center[j], scale[j], limit[j] = tame.mean(), tame.std(), fence / tame.std()
        return cls(center, np.where(scale > 0, scale, 1), limit)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Standardise `values`, as float32."""
        result = (values - self.center.astype(values.dtype)).astype(np.float32, copy=False)
        result /= self.scale.astype(np.float32)
        wild = np.isfinite(self.limit)
        result[:, wild] = np.clip(result[:, wild], -self.limit[wild], self.limit[wild])
        return result


@dataclass(frozen=True)
class QuantileMap:
    """Carries each marker onto the distribution of a reference: one-dimensional optimal transport.

    Tied values share the mean of the reference quantiles that they span.
    """

    knots: np.ndarray
    targets: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, reference: np.ndarray) -> "QuantileMap":
        """Tabulate the map at up to 1,024 of each column's values."""
        ordered = np.sort(values.T)
        knots = ordered[:, np.linspace(0, len(values) - 1, min(len(values), _MOST_KNOTS)).round().astype(int)]
        targets, shares = np.empty(knots.shape, np.float32), np.linspace(0, 1, len(reference) + 1)
        for j, column in enumerate(np.sort(reference.T)):
            integral = np.concatenate([[0], np.cumsum(column, dtype=np.float64)]) / len(reference)
            low, high = (
                np.searchsorted(ordered[j], knots[j], side) / len(values) for side in ("left", "right")
            )
            targets[j] = (np.interp(high, shares, integral) - np.interp(low, shares, integral)) / (high - low)
        return cls(knots, targets)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Map `values`, as float32."""
        result = np.empty(values.shape, np.float32)
        for j, (knots, targets) in enumerate(zip(self.knots, self.targets, strict=True)):
            result[:, j] = np.interp(values[:, j], knots, targets)
        return result


Scaler: TypeAlias = Standardizer | QuantileMap


def site_scaler(cost: Cost, sites: np.ndarray) -> Standardizer:
    """The scale of the atlas; for the plain squared distance, only a shift that both sides share."""
    if cost != "sqeuclidean":
        return Standardizer.fit(sites)
    n_markers = sites.shape[1]
    return Standardizer(sites.mean(axis=0, dtype=np.float64), np.ones(n_markers), np.full(n_markers, np.inf))


def cell_scaler(cost: Cost, cells: np.ndarray, sites: np.ndarray) -> Scaler:
    """What brings the cells' markers onto the scale of `site_scaler`."""
    if cost == "correlation":
        return Standardizer.fit(cells)
    scaler = site_scaler(cost, sites)
    return QuantileMap.fit(cells, scaler(sites)) if cost == "quantile" else scaler


def scale_batches(scalers: list[Scaler], values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Scale each cell by its batch's scaler."""
    if len(scalers) == 1:
        return scalers[0](values)
    result = np.empty(values.shape, np.float32)
    for batch, scaler in enumerate(scalers):
        result[batches == batch] = scaler(values[batches == batch])
    return result


def embed(cost: Cost, scaled: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Points whose squared distances are the cost, over the markers of positive weight."""
    used = weights > 0
    if cost != "sqeuclidean":
        weights = weights / weights.sum()
    kept = scaled if used.all() else scaled.compress(used, axis=1)
    points = kept * np.sqrt(weights[used], dtype=np.float32)
    return to_unit_rows(points) if cost == "correlation" and len(weights) >= _FEWEST_FOR_UNIT_ROWS else points


def to_unit_rows(points: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, in place."""
    points /= np.maximum(np.sqrt(np.einsum("ij,ij->i", points, points)), np.float32(1e-12))[:, None]
    return points


def shaped_like(reference: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """`to_unit_rows` if the reference points are unit rows, else a function that changes nothing."""
    is_unit = np.allclose(np.einsum("ij,ij->i", reference, reference), 1, atol=1e-3)
    return to_unit_rows if is_unit else np.asarray


def informative_weights(cells: np.ndarray, coherence: np.ndarray) -> np.ndarray:
    """Favour markers that form patterns in the atlas and vary among the cells."""
    weights = np.sqrt((np.maximum(coherence, 0) + 0.05) * Standardizer.fit(cells).scale)
    return weights / weights.mean()

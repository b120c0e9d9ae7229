"""Costs between cells and sites, each written as a squared distance between two point clouds.

A cost first puts each marker on a common scale, by itself, so that any subset of the markers can then be
embedded without the others having a say.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Cost = Literal["correlation", "quantile", "sqeuclidean"]

# With fewer markers, a row of unit length keeps little more than their signs.
_FEWEST_FOR_UNIT_ROWS = 4
_FENCE = 10.0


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


def match_quantiles(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Carry each column onto the distribution of the reference's: one-dimensional optimal transport.

    Tied values share the mean of the reference quantiles that they span.
    """
    matched = np.empty(values.shape, np.float32)
    knots = np.linspace(0, 1, len(reference) + 1)
    for j in range(values.shape[1]):
        integral = np.concatenate([[0], np.cumsum(np.sort(reference[:, j]), dtype=np.float64)]) / len(
            reference
        )
        _, level, counts = np.unique(values[:, j], return_inverse=True, return_counts=True)
        edges = np.concatenate([[0], np.cumsum(counts)]) / len(values)
        matched[:, j] = (np.diff(np.interp(edges, knots, integral)) / np.diff(edges))[level]
    return matched


def common_scale(
    cost: Cost, cells: np.ndarray, sites: np.ndarray, is_open: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Make the markers of cells and sites comparable; only sites that are open to cells set the scale."""
    open_sites = sites if is_open.all() else sites[is_open]
    if cost == "sqeuclidean":
        center = open_sites.mean(axis=0, dtype=np.float64)
        return (cells - center).astype(np.float32), (sites - center).astype(np.float32)
    scaled_sites = Standardizer.fit(open_sites)(sites)
    if cost == "quantile":
        return match_quantiles(cells, scaled_sites[is_open]), scaled_sites
    return Standardizer.fit(cells)(cells), scaled_sites


def embed(cost: Cost, scaled: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Points whose squared distances are the cost, over the markers of positive weight."""
    used = weights > 0
    if cost != "sqeuclidean":
        weights = weights / weights.sum()
    points = (scaled if used.all() else scaled.compress(used, axis=1)) * np.sqrt(
        weights[used], dtype=np.float32
    )
    if cost == "correlation" and len(weights) >= _FEWEST_FOR_UNIT_ROWS:
        points /= np.maximum(np.sqrt(np.einsum("ij,ij->i", points, points)), np.float32(1e-12))[:, None]
    return points


def informative_weights(cells: np.ndarray, coherence: np.ndarray) -> np.ndarray:
    """Favour markers that form patterns in the atlas and vary among the cells."""
    weights = np.sqrt((np.maximum(coherence, 0) + 0.05) * Standardizer.fit(cells).scale)
    return weights / weights.mean()

"""Costs between cells and sites, each written as a squared distance between two point clouds."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from .scalers import QuantileMap, Scaler, Standardizer

CostName = Literal["correlation", "quantile", "sqeuclidean"]

# With fewer markers, a row of unit length keeps little more than their signs.
_FEWEST_FOR_UNIT_ROWS = 4


@dataclass(frozen=True)
class Cost:
    """The plain squared distance, which is also the cost of any points that hold a structure term.

    A cost scales the markers, and then embeds any subset of them as points.
    """

    scaler_type: ClassVar[type[Scaler]] = Standardizer
    scales_cells: ClassVar[bool] = False  # whether the cells, and so each batch, get a scale of their own

    def site_scaler(self, sites: np.ndarray) -> Standardizer:
        """The scale of the atlas; here only a shift, which both sides share."""
        n_markers = sites.shape[1]
        center = sites.mean(axis=0, dtype=np.float64)
        return Standardizer(center, np.ones(n_markers), np.full(n_markers, np.inf))

    def cell_scaler(self, cells: np.ndarray, sites: np.ndarray) -> Scaler:
        """What brings the cells' markers onto the scale of `site_scaler`."""
        return self.site_scaler(sites)

    def embed(self, scaled: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Points whose squared distances are the cost, over the markers of positive weight."""
        used = weights > 0
        kept = scaled if used.all() else scaled.compress(used, axis=1)
        return self.reshape(kept * np.sqrt(weights[used], dtype=np.float32))

    def reshape(self, points: np.ndarray) -> np.ndarray:
        """Make points that were averaged, moved or cut short into points of this cost again, in place."""
        return points

    def typical(self, cells: np.ndarray, sites: np.ndarray, weights: np.ndarray) -> float:
        """The cost between an unrelated cell and site, from their scaled markers."""
        return float((cells.var(axis=0) + sites.var(axis=0)) @ weights)


class StandardCost(Cost):
    """The mean squared difference of markers that each side standardises by itself."""

    scales_cells = True

    def site_scaler(self, sites: np.ndarray) -> Standardizer:
        """Mean 0 and variance 1."""
        return Standardizer.fit(sites)

    def cell_scaler(self, cells: np.ndarray, sites: np.ndarray) -> Scaler:
        """Mean 0 and variance 1."""
        return Standardizer.fit(cells)

    def embed(self, scaled: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Only the weights' shares count."""
        return super().embed(scaled, weights / weights.sum())

    def typical(self, cells: np.ndarray, sites: np.ndarray, weights: np.ndarray) -> float:
        """Each side has a variance of 1."""
        return 2.0


class CorrelationCost(StandardCost):
    """Twice the cosine distance between standardised markers."""

    def reshape(self, points: np.ndarray) -> np.ndarray:
        """Rows of length 1."""
        return to_unit_rows(points)


class QuantileCost(StandardCost):
    """The mean squared difference, once each marker of the cells has the atlas's distribution."""

    scaler_type = QuantileMap

    def cell_scaler(self, cells: np.ndarray, sites: np.ndarray) -> Scaler:
        """Each marker's quantiles go to the standardised atlas's."""
        return QuantileMap.fit(cells, self.site_scaler(sites)(sites))


def cost_named(name: CostName, n_markers: int) -> Cost:
    """The cost that a user asked for, for a fit with this many markers."""
    correlation = CorrelationCost if n_markers >= _FEWEST_FOR_UNIT_ROWS else StandardCost
    return {"correlation": correlation, "quantile": QuantileCost, "sqeuclidean": Cost}[name]()


def to_unit_rows(points: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, in place."""
    points /= np.maximum(np.sqrt(np.einsum("ij,ij->i", points, points)), np.float32(1e-12))[:, None]
    return points


def informative_weights(cells: np.ndarray, coherence: np.ndarray) -> np.ndarray:
    """Favour markers that form patterns in the atlas and vary among the cells."""
    weights = np.sqrt((np.maximum(coherence, 0) + 0.05) * Standardizer.fit(cells).scale)
    return weights / weights.mean()

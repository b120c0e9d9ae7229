"""Superseded by `cost` and `scalers`, and kept only until its callers have moved."""

from collections.abc import Callable

import numpy as np

from .cost import CostName, cost_named, informative_weights, to_unit_rows  # noqa: F401
from .scalers import QuantileMap, Scaler, Standardizer, scale_batches  # noqa: F401

Cost = CostName


def site_scaler(cost: Cost, sites: np.ndarray) -> Standardizer:
    """Superseded."""
    return cost_named(cost, sites.shape[1]).site_scaler(sites)


def cell_scaler(cost: Cost, cells: np.ndarray, sites: np.ndarray) -> Scaler:
    """Superseded."""
    return cost_named(cost, sites.shape[1]).cell_scaler(cells, sites)


def embed(cost: Cost, scaled: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Superseded."""
    return cost_named(cost, len(weights)).embed(scaled, weights)


def shaped_like(reference: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """`to_unit_rows` if the reference points are unit rows, else a function that changes nothing."""
    is_unit = np.allclose(np.einsum("ij,ij->i", reference, reference), 1, atol=1e-3)
    return to_unit_rows if is_unit else np.asarray

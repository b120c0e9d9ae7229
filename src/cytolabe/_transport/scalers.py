"""Put each marker on a common scale, by itself, so that no other marker has a say."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

_FENCE = 10.0  # times a marker's usual distance from its median, beyond which a value is wild
_MOST_KNOTS = 1024  # of a quantile map; between them it is linear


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
                center[j] = tame.mean()
                scale[j] = tame.std()
                limit[j] = fence / tame.std()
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
        targets = np.empty(knots.shape, np.float32)
        shares = np.linspace(0, 1, len(reference) + 1)
        for j, column in enumerate(np.sort(reference.T)):
            integral = np.concatenate([[0], np.cumsum(column, dtype=np.float64)]) / len(reference)
            low = np.searchsorted(ordered[j], knots[j], "left") / len(values)
            high = np.searchsorted(ordered[j], knots[j], "right") / len(values)
            targets[j] = (np.interp(high, shares, integral) - np.interp(low, shares, integral)) / (high - low)
        return cls(knots, targets)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Map `values`, as float32."""
        result = np.empty(values.shape, np.float32)
        for j, (knots, targets) in enumerate(zip(self.knots, self.targets, strict=True)):
            result[:, j] = np.interp(values[:, j], knots, targets)
        return result


Scaler: TypeAlias = Standardizer | QuantileMap


def scale_batches(scalers: list[Scaler], values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Scale each cell by its batch's scaler."""
    if len(scalers) == 1:
        return scalers[0](values)
    result = np.empty(values.shape, np.float32)
    for batch, scaler in enumerate(scalers):
        result[batches == batch] = scaler(values[batches == batch])
    return result

"""Plan-weighted sums over cells at each site, which any blocks of cells can add to."""

from dataclasses import dataclass

import numpy as np

from .._runtime.compiler import compiled
from .backends.simd import exponentiate


@dataclass(frozen=True)
class SiteSums:
    """Sums of values and of weights, both relative to the log weight `peak`, the site's largest so far.

    That keeps the mean exact even at a site whose mass would underflow.
    """

    values: np.ndarray
    weight: np.ndarray
    peak: np.ndarray

    @classmethod
    def zeros(cls, n_sites: int, n_values: int) -> "SiteSums":
        """The sums over no cells."""
        return cls(np.zeros((n_sites, n_values), np.float32), np.zeros(n_sites), np.full(n_sites, -np.inf))

    def add(self, at: slice, products: np.ndarray, cell_bias: np.ndarray, values: np.ndarray) -> None:
        """Add cells whose log weights `at` some sites are `products + cell_bias`; overwrites `products`."""
        peak, weight = exponentiate(products, cell_bias)
        self._absorb(at, SiteSums(products.astype(np.float32, copy=False) @ values, weight, peak))

    def merged(self, other: "SiteSums") -> "SiteSums":
        """The sums over the cells of both."""
        result = SiteSums(self.values.copy(), self.weight.copy(), self.peak.copy())
        result._absorb(slice(None), other)
        return result

    def _absorb(self, at: slice, other: "SiteSums") -> None:
        peak = np.maximum(self.peak[at], other.peak)
        own_scale, other_scale = np.exp(self.peak[at] - peak), np.exp(other.peak - peak)
        _scale_and_add(
            self.values[at], own_scale.astype(np.float32), other.values, other_scale.astype(np.float32)
        )
        self.peak[at], self.weight[at] = peak, self.weight[at] * own_scale + other.weight * other_scale

    def into_means(self, site_bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means, in the memory of the sums, and each site's mass."""
        means = np.divide(self.values, self.weight.astype(np.float32)[:, None], out=self.values)
        return means, self.weight * np.exp(self.peak + site_bias)


@compiled
def _scale_and_add(rows: np.ndarray, scale: np.ndarray, other: np.ndarray, other_scale: np.ndarray) -> None:
    for i in range(len(rows)):
        row, other_row = rows[i], other[i]
        for j in range(len(row)):
            row[j] = row[j] * scale[i] + other_row[j] * other_scale[i]

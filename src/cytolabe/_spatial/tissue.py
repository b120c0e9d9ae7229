"""Averages over neighbouring sites."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .._numerics.moments import pearson
from .._runtime.threads import all_cores, split

_N_NEIGHBORS = 24
_WIDTH_IN_SPACINGS = 2.0


def site_spacing(distances: np.ndarray) -> float:
    """The typical distance between distinct neighbouring sites, from each site's neighbour distances."""
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    nearest = nearest[np.isfinite(nearest)]
    return float(np.median(nearest)) if len(nearest) else 1.0


class Neighbors:
    """Gaussian weights on each site's nearest sites; they sum to 1 for a typical site, 0 for a stray one.

    A site that is not open has neighbours, but is none to any other.
    """

    def __init__(
        self, coordinates: np.ndarray, slides: np.ndarray | None = None, is_open: np.ndarray | None = None
    ) -> None:
        self._coordinates = coordinates
        self._is_open = np.ones(len(coordinates), bool) if is_open is None else is_open
        if slides is not None and slides.any():  # one more axis keeps the slides out of each other's reach
            self._coordinates = np.column_stack([coordinates, slides * 1e3 * (np.ptp(coordinates) or 1)])

    @cached_property
    def weights(self) -> sparse.csr_array:
        """Sites by sites, with an empty diagonal."""
        n_sites, sources = len(self._coordinates), np.flatnonzero(self._is_open)
        k = min(_N_NEIGHBORS, len(sources))
        tree = KDTree(self._coordinates[sources])
        distances, nearest = tree.query(self._coordinates, range(1, k + 1), workers=-1)
        indices = sources[nearest]
        weights = np.exp(-0.5 * (distances / (_WIDTH_IN_SPACINGS * site_spacing(distances[sources]))) ** 2)
        weights[(indices == np.arange(n_sites)[:, None]) | (weights < 1e-12)] = 0
        weights /= np.median(weights.sum(axis=1)[sources]) or 1
        row_starts = np.arange(n_sites + 1) * k
        return sparse.csr_array(
            (weights.astype(np.float32).ravel(), indices.ravel(), row_starts), (n_sites, n_sites)
        )

    def smoother(self, share: float) -> sparse.csr_array:
        """The weighted mean in which a typical site takes `share` of its value from its neighbours."""
        own = sparse.eye_array(self.weights.shape[0], dtype=np.float32)
        mixed = np.float32(1 - share) * own + np.float32(share) * self.weights
        return sparse.csr_array(mixed.multiply(1 / mixed.sum(axis=1)[:, None]))

    def smooth_in_place(self, values: np.ndarray, share: float) -> np.ndarray:
        """Apply `smoother(share)` a few columns at a time; return each column's variance at open sites."""
        smoother, variance = self.smoother(share) if share else None, np.empty(values.shape[1])

        def smooth(columns: slice) -> None:
            part = values[:, columns]
            if smoother is not None:
                part = values[:, columns] = smoother @ part
            variance[columns] = (part if self._is_open.all() else part[self._is_open]).var(axis=0)

        with all_cores() as threads:
            for group in threads.rounds(split(values.shape[1], 128)):
                threads.map(smooth, group)
        return variance

    def coherence(self, values: np.ndarray) -> np.ndarray:
        """How well each column agrees with its mean over neighbours: near 0 for noise, 1 if smooth."""
        centred = values - values.mean(axis=0)
        return pearson(centred, self.weights @ centred)


@dataclass(frozen=True)
class Sites:
    """Where the sites are, which slide each is on, and how many cells each should receive."""

    coordinates: np.ndarray
    slides: np.ndarray
    density: np.ndarray

    @property
    def open(self) -> np.ndarray | slice:
        """Picks the sites that may receive cells, without a copy if that is all of them."""
        return np.s_[:] if self.density.all() else self.density > 0

    def neighbors(self) -> Neighbors:
        """Among the sites that are open to cells."""
        return Neighbors(self.coordinates, self.slides, self.density > 0)

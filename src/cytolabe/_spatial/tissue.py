"""The sites of a tissue, and averages over neighbouring ones."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._numerics.moments import pearson
from .._numerics.neighbors import nearest, neighbor_graph
from .._runtime.cached import cached_property
from .._runtime.threads import all_cores, split

_N_NEIGHBORS = 24  # on a lattice, all the sites within about three spacings
_WIDTH_IN_SPACINGS = 2.0  # of the Gaussian, so that the farthest of those still counts
_COLUMNS_AT_ONCE = 128


def site_spacing(distances: np.ndarray) -> float:
    """The typical distance between distinct neighbouring sites, from each site's neighbour distances."""
    closest = np.where(distances > 0, distances, np.inf).min(axis=1)
    closest = closest[np.isfinite(closest)]
    return float(np.median(closest)) if len(closest) else 1.0


@dataclass(frozen=True)
class Tissue:
    """Where the sites are, which slide each is on, and how many cells each should receive.

    A site of zero density is closed: it has neighbours, but is none to any other.
    """

    coordinates: np.ndarray
    slides: np.ndarray
    density: np.ndarray

    @classmethod
    def even(cls, coordinates: np.ndarray, slides: np.ndarray | None = None) -> "Tissue":
        """Sites that are all equally open, and by default on one slide."""
        n_sites = len(coordinates)
        return cls(coordinates, np.zeros(n_sites, int) if slides is None else slides, np.ones(n_sites))

    @property
    def open(self) -> np.ndarray | slice:
        """Picks the sites that may receive cells, without a copy if that is all of them."""
        return np.s_[:] if self.density.all() else self.density > 0

    def select(self, sites: np.ndarray | slice) -> "Tissue":
        """Some of the sites; `[:]` is this tissue itself, which keeps its graph."""
        if isinstance(sites, slice) and sites == np.s_[:]:
            return self
        return Tissue(self.coordinates[sites], self.slides[sites], self.density[sites])

    @property
    def graph(self) -> sparse.csr_array:
        """Gaussian weights on each site's neighbours; they sum to 1 for a typical site, 0 for a stray one."""
        return self._graph_and_spacing[0]

    @property
    def spacing(self) -> float:
        """The typical distance between neighbouring open sites."""
        return self._graph_and_spacing[1]

    def smoother(self, share: float) -> sparse.csr_array:
        """The weighted mean in which a typical site takes `share` of its value from its neighbours."""
        own = sparse.eye_array(len(self.density), dtype=np.float32, format="csr")
        if not share:
            return own
        mixed = np.float32(1 - share) * own + np.float32(share) * self.graph
        mixed.data *= np.repeat(1 / mixed.sum(axis=1), np.diff(mixed.indptr))
        return mixed

    def smooth_in_place(self, values: np.ndarray, share: float) -> np.ndarray:
        """Apply `smoother(share)` a few columns at a time; return each column's variance at open sites."""
        smoother = self.smoother(share)
        variance = np.empty(values.shape[1])

        def smooth(columns: slice) -> None:
            part = values[:, columns]
            if share:
                part = values[:, columns] = smoother @ part
            variance[columns] = part[self.open].var(axis=0)

        with all_cores() as threads:
            for group in threads.rounds(split(values.shape[1], _COLUMNS_AT_ONCE)):
                threads.map(smooth, group)
        return variance

    def coherence(self, values: np.ndarray) -> np.ndarray:
        """How well each column agrees with its mean over neighbours: near 0 for noise, 1 if smooth."""
        centred = values - values.mean(axis=0)
        return pearson(centred, self.graph @ centred)

    @cached_property
    def _graph_and_spacing(self) -> tuple[sparse.csr_array, float]:
        points = self.coordinates
        if self.slides.any():  # one more axis keeps the slides out of each other's reach
            points = np.column_stack([points, self.slides * 1e3 * (np.ptp(points) or 1)])
        sources = np.flatnonzero(self.density > 0)
        distances, found = nearest(points[sources], points, _N_NEIGHBORS)
        indices = sources[found]
        spacing = site_spacing(distances[sources])
        weights = np.exp(-0.5 * (distances / (_WIDTH_IN_SPACINGS * spacing)) ** 2)
        weights[(indices == np.arange(len(points))[:, None]) | (weights < 1e-12)] = 0
        weights /= np.median(weights.sum(axis=1)[sources]) or 1
        return neighbor_graph(indices, weights.astype(np.float32), len(points)), spacing

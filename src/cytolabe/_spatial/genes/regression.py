"""Regress any gene on the markers among the cells, so that a site's own markers can predict it.

Cells and sites are both points in the space of the markers. A point has a few hundred features, so that the
regression needs only sums over cells, and its cost is linear in both sides.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import linalg

from ..._numerics.moments import squared_norms
from ..._numerics.pca import pca
from ..._numerics.sampling import SAMPLE_SIZE
from ..._runtime.threads import all_cores, split
from ..._transport.cost import to_unit_rows
from ..._transport.plan import Plan

_N_AXES = 64  # principal axes of the points; later ones hold little but counting noise
_NOISE_VARIANCE = 2.0  # in mean variances of a marker; the kernel discounts axes that are weaker
_N_LANDMARKS = 256  # about as good as a kernel on every cell, at a fixed cost
_N_LANDMARK_STEPS = 2  # of k-means, which move each landmark from a noisy site to the middle of like cells
_LANDMARK_SHARPNESS = 30.0  # of those steps; soft, so that rounding cannot move a cell between landmarks
# The kernel is exp(3 (cosine - 1)), or 0.05 between unrelated points; a sharper one needs more landmarks.
_KERNEL_SHARPNESS = 3.0
_KERNEL_PENALTY = 3.0  # a gene's noise in one cell, over the variance of its signal
_LINEAR_PENALTY = 3.0  # in mean variances of a marker: sites are noisy where cells are not, so shrink hard
_JITTER = 1e-6  # of the features' sum of squares, which covers the rounding of single precision
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Features:
    """Turns points into three groups of features.

    `linear` are the principal components. `level` is the mean of all the markers, along which two assays
    often differ most. `kernel` is the likeness to each landmark.
    """

    axes: np.ndarray
    discounts: np.ndarray
    landmarks: np.ndarray

    @classmethod
    def fit(cls, cells: np.ndarray, sites: np.ndarray) -> "Features":
        """Learn them on samples of both sides' points; the first sites start the landmarks."""
        n_markers = cells.shape[1]
        points = np.vstack([cells, sites])
        weights = np.repeat([0.5 / len(cells), 0.5 / len(sites)], [len(cells), len(sites)])
        variances, axes = pca(points, _N_AXES, np.random.default_rng(0), row_weights=weights, center=False)
        variances = np.maximum(variances, 0)
        typical_square = weights @ squared_norms(points) + 1e-30
        discounts = np.sqrt(variances / (variances + _NOISE_VARIANCE * typical_square / n_markers))
        axes = np.column_stack([axes, np.full(n_markers, n_markers**-0.5)]) / np.sqrt(typical_square)
        features = cls(axes.astype(np.float32), discounts.astype(np.float32), np.empty(0))
        directions = features._directions(cells @ features.axes)
        landmarks = features._directions(sites[:_N_LANDMARKS] @ features.axes)
        for _ in range(_N_LANDMARK_STEPS):
            members = np.exp(np.float32(_LANDMARK_SHARPNESS) * (directions @ landmarks.T - 1))
            members /= members.sum(axis=1, keepdims=True)
            landmarks = to_unit_rows((members / members.sum(axis=0)).T @ directions)
        return replace(features, landmarks=landmarks)

    @property
    def groups(self) -> dict[str, slice]:
        """The columns of each group."""
        rank = len(self.discounts)
        return {"linear": np.s_[:rank], "level": np.s_[rank : rank + 1], "kernel": np.s_[rank + 1 :]}

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Points by features; the first are `points @ axes`."""
        projected = points.astype(np.float32, copy=False) @ self.axes
        return np.hstack([projected, self._likeness(self._directions(projected))])

    def penalties(self, total_mass: float) -> dict[str, np.ndarray]:
        """The ridge penalty of each group, for cells of this total mass."""
        return {
            "linear": np.eye(len(self.discounts)) * _LINEAR_PENALTY * total_mass / len(self.axes),
            "level": np.eye(1) * _LINEAR_PENALTY * total_mass / len(self.axes),
            "kernel": _KERNEL_PENALTY * self._likeness(self.landmarks),
        }

    def _directions(self, projected: np.ndarray) -> np.ndarray:
        return to_unit_rows(projected[:, :-1] * self.discounts)

    def _likeness(self, directions: np.ndarray) -> np.ndarray:
        return np.exp(np.float32(_KERNEL_SHARPNESS) * (directions @ self.landmarks.T - 1))


@dataclass(frozen=True)
class MarkerRegression:
    """One ridge regression for each group of features, ready for any gene of the same cells.

    `centre` is the cells' mean of each feature. `inverse` is that of their penalised sums of products.
    """

    features: Features
    centre: np.ndarray
    inverse: np.ndarray

    @classmethod
    def fit(cls, plan: Plan, site_points: np.ndarray, coordinates: np.ndarray) -> "MarkerRegression":
        """Learn on the plan's cells, each weighed by its mass."""
        cells = plan.cell_factors
        masses = plan.masses.astype(np.float32)
        rng = np.random.default_rng(0)
        some_cells = cells[rng.permutation(len(cells))[:SAMPLE_SIZE]]
        # Drawn by position, so that the order of the sites has no say.
        is_open = np.flatnonzero(np.isfinite(plan.potential))
        some_sites = rng.permutation(is_open[np.lexsort(coordinates[is_open].T)])[:SAMPLE_SIZE]
        features = Features.fit(some_cells, site_points[some_sites])
        near_centre = features(some_cells).mean(axis=0)

        def moments(rows: slice) -> np.ndarray:
            centred = features(cells[rows]) - near_centre
            rooted = np.sqrt(masses[rows, None]) * np.column_stack([centred, np.ones_like(masses[rows])])
            return (rooted.T @ rooted).astype(np.float64)

        with all_cores() as threads:
            rounds = threads.rounds(split(len(cells), _ROWS_AT_ONCE))
            sums = reduce(np.add, (part for group in rounds for part in threads.map(moments, group)))
            total_mass = sums[-1, -1]
            shift = sums[-1, :-1] / total_mass
            gram = sums[:-1, :-1] - total_mass * np.outer(shift, shift)
            inverses = [
                _inverse(gram[features.groups[name], features.groups[name]] + penalty)
                for name, penalty in features.penalties(total_mass).items()
            ]
        return cls(features, (near_centre + shift).astype(np.float32), linalg.block_diag(*inverses))

    def centred(self, points: np.ndarray) -> np.ndarray:
        """The points' features, less the cells' mean."""
        return self.features(points) - self.centre

    def centred_linear(self, points: np.ndarray) -> np.ndarray:
        """The first of those, which are linear in the points."""
        axes = self.features.axes
        return points @ axes - self.centre[: axes.shape[1]]

    def coefficients(self, products: np.ndarray) -> np.ndarray:
        """Features by genes, from the genes' products with the centred features, summed over the cells."""
        return (self.inverse @ products).astype(np.float32)


def _inverse(symmetric: np.ndarray) -> np.ndarray:
    identity = np.eye(len(symmetric))
    steadied = symmetric + _JITTER * symmetric.trace() * identity
    return linalg.cho_solve(linalg.cho_factor(steadied), identity)

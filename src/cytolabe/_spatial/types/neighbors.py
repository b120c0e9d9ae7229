"""Sites and cells that are alike in expression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..._numerics.neighbors import nearest, neighbor_graph
from ..._numerics.pca import pca
from ..._transport.cost import to_unit_rows
from . import constants


@dataclass(frozen=True)
class SectionAxes:
    """The leading components of a section's sites."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, rng: np.random.Generator) -> Self:
        """On a sample of sites."""
        axes = pca(features, constants.N_COMPONENTS, rng, center=len(features) > 1).vectors
        return cls(features.mean(axis=0), axes.astype(np.float32))

    def points(self, features: np.ndarray) -> np.ndarray:
        """Shallow counts lie nearer the mean, so only the direction counts, unless the axes are few."""
        scores = (features - self.mean) @ self.axes
        return to_unit_rows(scores) if scores.shape[1] >= constants.FEWEST_GENES else scores


def averager(voters: np.ndarray, points: np.ndarray) -> sparse.csr_array:
    """Points x voters, with equal weights on the nearest; on fewer of them, if the voters are few."""
    n_neighbours = min(constants.N_NEIGHBOURS, len(voters) // constants.N_NEIGHBOURS + 1)
    indices = nearest(voters, points, n_neighbours).indices
    return neighbor_graph(indices, np.full(indices.shape, 1 / n_neighbours, np.float32), len(voters))


def without_self(weights: sparse.csr_array) -> sparse.csr_array:
    """An `averager` of points among themselves, in which none votes for itself."""
    others = weights - sparse.diags_array(weights.diagonal())
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(others.sum(axis=1), 1e-9)) @ others)

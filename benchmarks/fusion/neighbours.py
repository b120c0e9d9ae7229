"""How often a cell's nearest neighbours are of its own type, and of another batch."""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

N_NEIGHBORS = 20


def nearest(embedding: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=N_NEIGHBORS, algorithm="brute").fit(embedding).kneighbors()[1]


def neighbour_purity(
    neighbours: np.ndarray, labels: np.ndarray, cells: np.ndarray | slice = slice(None)
) -> float:
    """The share of neighbours with the cell's label, averaged within each type and then over types."""
    shares = pd.Series((labels[neighbours] == labels[:, None]).mean(axis=1), labels)[cells]
    return shares.groupby(level=0).mean().drop("unknown", errors="ignore").mean()


def mixing(neighbours: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> float:
    """The share of neighbours from another batch, over what the cell's type would give by chance.

    It is averaged over the types of 30 cells or more that are not nearly all in one batch.
    """
    foreign = (batches[neighbours] != batches[:, None]).mean(axis=1)
    table = pd.crosstab(labels, batches)
    sizes = table.sum(axis=1)
    chance = 1 - (table.div(sizes, axis=0) ** 2).sum(axis=1)
    return (pd.Series(foreign).groupby(labels).mean() / chance)[(chance > 0.2) & (sizes >= 30)].mean()

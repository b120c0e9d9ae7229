"""How often a cell's nearest neighbours are of its own type."""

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

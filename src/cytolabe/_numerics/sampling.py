"""Samples of rows."""

import numpy as np
from scipy.spatial import KDTree

SAMPLE_SIZE = 4096


def sample(count: int, rng: np.random.Generator, most: int = SAMPLE_SIZE) -> np.ndarray:
    """Ascending indices of at most `most` out of `count`."""
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))


def even_sample(coordinates: np.ndarray, most: int) -> np.ndarray:
    """Sites that cover the tissue evenly, as a random sample does not: every nth in a k-d tree's order."""
    count = min(most, len(coordinates))
    return KDTree(coordinates, leafsize=1).indices[
        (2 * np.arange(count) + 1) * len(coordinates) // (2 * count)
    ]

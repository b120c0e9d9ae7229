"""Split each type into subtypes, so that it need not be a single profile."""

from typing import NamedTuple

import numpy as np

from ..._numerics.pca import pca
from ..._transport.cost import to_unit_rows
from . import constants

_LEAST_WEIGHT = np.float32(5e-4)  # of a subtype without members, whose log is taken


class Split(NamedTuple):
    """Cells x subtypes memberships, which were decided without looking at the `columns` that they are for."""

    members: np.ndarray
    columns: np.ndarray


def split_type(deviations: np.ndarray, rng: np.random.Generator) -> list[Split]:
    """Cluster one type's cells, then assign them by each half of the columns in turn.

    Averaging the other half over those members leaves no trace of clusters that were only noise.
    """
    directions = to_unit_rows(deviations - deviations.mean(axis=0))
    scores = pca(directions.T, constants.SUBTYPE_AXES, rng, center=False).vectors
    closeness = np.hstack([scores, -scores])
    for _ in range(constants.SUBTYPE_STEPS):
        centres = to_unit_rows(_closest(closeness).T @ directions)
        closeness = directions @ centres.T
    half = alternate(directions.var(axis=0))
    return [Split(_closest(directions[:, seen] @ centres[:, seen].T), ~seen) for seen in (half, ~half)]


def subtype_weights(splits: list[Split]) -> np.ndarray:
    """Each subtype's share of the type's cells."""
    sizes = np.mean([split.members.mean(axis=0) for split in splits], axis=0) + _LEAST_WEIGHT
    return sizes / sizes.sum()


def alternate(sizes: np.ndarray) -> np.ndarray:
    """A mask of every other column by size, which makes two halves that tell about as much."""
    half = np.zeros(len(sizes), bool)
    half[np.argsort(-sizes, kind="stable")[::2]] = True
    return half


def _closest(closeness: np.ndarray) -> np.ndarray:
    return np.eye(closeness.shape[1], dtype=np.float32)[closeness.argmax(axis=1)]

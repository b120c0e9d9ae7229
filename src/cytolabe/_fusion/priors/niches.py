"""The part of cells' states that is smooth over a tissue."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._numerics.kmeans import kmeans
from ..._numerics.sampling import sample
from ..._runtime.messages import logger
from ..._runtime.progress import progress
from ..._runtime.threads import split
from ..gaussian.result import Fusion
from . import constants
from .graph import Graph, averaging, smooth_axes

_CELLS_AT_ONCE = 2048  # their likenesses stay in the cache
_LEAST_EXPONENT = -20  # smaller likenesses would underflow, which is slow


class Niches(NamedTuple):
    """Each cell's niche, each axis's autocorrelation, and the range in steps of a walk between neighbours."""

    states: np.ndarray
    autocorrelations: np.ndarray
    n_steps: int


def find_niches(fusion: Fusion, graph: Graph, rng: np.random.Generator) -> Niches:
    """Average the smooth axes of the states around each cell. Where there are none, all have the niche 0."""
    states = fusion.scaled[graph.order]
    measured = fusion.shares.any(axis=1)[graph.order]
    step = averaging(graph.links, measured)
    cells = np.flatnonzero(measured & (step.sum(axis=1) > 0))
    if not 0 < 2 * states.shape[1] < len(cells):
        return _no_niches(len(states))
    some = cells[sample(len(cells), rng, constants.SAMPLE_CELLS)]
    features = _with_types(states, some, rng)
    axes, correlations = smooth_axes(features, step, cells, rng)
    if not axes.size:
        return _no_niches(len(states))
    # An axis counts by the part of its variance that is smooth, whatever its size in single cells.
    values = features @ (axes * np.sqrt(correlations)).astype(np.float32)
    del features, step
    values -= values[some].mean(axis=0)

    stay = sparse.eye_array(len(states), dtype=np.float32, format="csr")
    walk = averaging(graph.links + stay, np.ones(len(states), bool))
    n_steps = _choose_range(values, walk, measured, rng)
    sums = _weighted(values, measured)
    for _ in progress(range(n_steps), "Finding niches"):
        sums = walk @ sums
    return Niches(graph.restore(_means(sums)), correlations, n_steps)


def _no_niches(n_cells: int) -> Niches:
    logger.warning(
        "As far as %d cells can show, neighbours are no more alike than other cells, so all have the niche "
        "0. Check the coordinates, and pass `library_key` if they are of several slides.",
        n_cells,
    )
    return Niches(np.zeros((n_cells, 1), np.float32), np.zeros(1), 0)


def _with_types(states: np.ndarray, some: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each state's likeness to prototypes, and itself: a mix of two types is no type between them."""
    examples = states[some]
    count = min(constants.PROTOTYPES, len(some) // constants.CELLS_PER_PROTOTYPE + 1)
    labels, prototypes = kmeans(examples, count, rng)
    usual = np.median(np.sum((examples - prototypes[labels]) ** 2, axis=1))
    width = np.float32(max(constants.PROTOTYPE_WIDTH * usual, 1e-12))
    heights = np.sum(prototypes**2, axis=1, keepdims=True) / 2
    count = len(prototypes)
    features = np.empty((len(states), count + states.shape[1]), np.float32)
    for rows in split(len(states), _CELLS_AT_ONCE):
        closeness = prototypes @ states[rows].T - heights
        likeness = np.exp(np.maximum((closeness - closeness.max(axis=0)) / width, _LEAST_EXPONENT))
        features[rows, :count] = (likeness / np.linalg.norm(likeness, axis=0)).T
    spread = np.sqrt(examples.var(axis=0).sum()) or 1
    np.multiply(states, constants.STATE_WEIGHT / spread, out=features[:, count:])
    return features


def _choose_range(
    values: np.ndarray, walk: sparse.csr_array, measured: np.ndarray, rng: np.random.Generator
) -> int:
    """The longest walk that predicts held-out cells nearly as well as the best one does."""
    folds = rng.permutation(len(values)) % constants.FOLDS
    # A small tissue needs every fold; in a large one, the first says enough.
    n_folds = min(-(-constants.SAMPLE_CELLS * constants.FOLDS // len(values)), constants.FOLDS)
    held_out = [np.flatnonzero(measured & (folds == fold)) for fold in range(n_folds)]
    sums = [_weighted(values, measured & (folds != fold)) for fold in range(n_folds)]
    truth = np.vstack([values[cells] for cells in held_out])
    explained = []
    for n_steps in progress(range(constants.MOST_STEPS), "Choosing the range"):
        sums = [walk @ each for each in sums]
        predicted = np.vstack([_means(each[cells]) for each, cells in zip(sums, held_out, strict=True)])
        explained.append(np.sum(truth**2 - (truth - predicted) ** 2, dtype=np.float64))
        if n_steps and explained[-1] < max(explained) - constants.RANGE_TOLERANCE * abs(max(explained)):
            return n_steps
    return constants.MOST_STEPS


def _weighted(values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The values of `sources`, and a last column that counts them, so that a walk can skip the others."""
    sums = np.pad(values, ((0, 0), (0, 1)), constant_values=1)
    sums[~sources] = 0
    return sums


def _means(sums: np.ndarray) -> np.ndarray:
    return sums[:, :-1] / np.maximum(sums[:, -1:], 1e-30)

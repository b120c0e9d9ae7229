"""Fit each slide on a sample of its sites, then apply that to all of them in one pass."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from ..._matrix.matrix import Matrix
from ..._numerics.sampling import SAMPLE_SIZE, sample
from ..._runtime.messages import logger
from ..._runtime.progress import progress
from ..._runtime.threads import in_place
from . import constants
from .cells import CellModel, Labelled
from .points import PointSection, reference_of_points
from .reference import CountReference
from .section import CountSection
from .spots import Composition, SpotModel

_SITES_AT_ONCE = 512  # whose counts and their means stay in the cache through all the steps


def deconvolve_spots(
    reference: CountReference, spots: Matrix, slides: np.ndarray, rng: np.random.Generator
) -> Composition:
    """The composition of spots, each of which has counts."""
    if np.ptp(slides):
        pooled = _sample(spots, constants.FITTED_SPOTS, rng)
        reference = _for_slides(reference, SpotModel.fit(reference, pooled, constants.SPOT_ROUNDS))
    functions = {
        slide: SpotModel.fit(reference, counts, constants.SPOT_ROUNDS).with_errors(counts).composition
        for slide, counts in _slide_samples(spots, slides, constants.FITTED_SPOTS, rng)
    }
    table = _tabulate(functions, spots, slides, 3 * reference.n_types + 1)
    cells, errors, rna = np.hsplit(table[:, :-1], 3)
    return Composition(cells, errors, rna, table[:, -1])


def label_counts(
    reference: CountReference, sites: Matrix, slides: np.ndarray, rng: np.random.Generator
) -> Labelled:
    """The types of sites, each of which has counts. Spots that mix cells get their shares of cells."""
    pooled = CountSection.damped(_sample(sites, constants.FITTED_SPOTS, rng))
    mixture = SpotModel.fit(reference, pooled, constants.PURITY_ROUNDS)
    purity = mixture.rna_shares(mixture.amounts(pooled)).max(axis=1).mean()
    if np.ptp(slides):
        reference = _for_slides(reference, mixture)
    functions = {}
    if purity >= constants.LEAST_PURITY:
        for slide, counts in _slide_samples(sites, slides, SAMPLE_SIZE, rng):
            section = CountSection.start(reference, CountSection.damped(counts))
            functions[slide] = CellModel.fit(section, counts, rng).label
    else:
        logger.info("The sites mix cells, so each gets its commonest type. `tl.deconvolve` tells more.")
        for slide, counts in _slide_samples(sites, slides, constants.FITTED_SPOTS, rng):
            mixture = SpotModel.fit(reference, CountSection.damped(counts), constants.SPOT_ROUNDS)
            functions[slide] = partial(_label_spots, mixture)
    table = _tabulate(functions, sites, slides, reference.n_types + 1)
    return Labelled(table[:, :-1], table[:, -1])


def label_points(
    cells: np.ndarray, types: np.ndarray, sites: np.ndarray, rng: np.random.Generator
) -> Labelled:
    """The types of sites, from the points of a map."""
    reference = reference_of_points(cells, types, rng)
    some = sites[sample(len(sites), rng)]
    functions = {0: CellModel.fit(PointSection.start(reference, some), some, rng).label}
    table = _tabulate(functions, Matrix(sites), np.zeros(len(sites), int), reference.n_types + 1)
    return Labelled(table[:, :-1], table[:, -1])


def _for_slides(reference: CountReference, pooled: SpotModel) -> CountReference:
    """Efficiencies are mostly the assay's, and a slide of few types could not tell them by itself."""
    return reference.scaled(pooled.section.efficiencies)


def _label_spots(model: SpotModel, counts: np.ndarray) -> Labelled:
    return Labelled(model.cell_shares(model.amounts(CountSection.damped(counts))), np.ones(len(counts)))


def _sample(sites: Matrix, most: int, rng: np.random.Generator) -> np.ndarray:
    return sites.select(sample(sites.shape[0], rng, most)).dense()


def _slide_samples(
    sites: Matrix, slides: np.ndarray, most: int, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    for slide in progress(np.unique(slides), "Fitting the slides"):
        yield slide, _sample(sites.select(slides == slide), most, rng)


def _tabulate(
    functions: Mapping[int, Callable[[np.ndarray], tuple]], sites: Matrix, slides: np.ndarray, n_columns: int
) -> np.ndarray:
    """What each site's slide's function returns for it, side by side."""

    def fill(part: np.ndarray, values: np.ndarray, of_slides: np.ndarray) -> np.ndarray:
        for slide in np.unique(of_slides):
            own = of_slides == slide
            part[own] = np.column_stack(functions[slide](values[own]))
        return part

    table = np.empty((len(slides), n_columns), np.float32)
    for rows, tile in sites.tiles("Finding the types"):
        in_place(fill, table[rows], tile, slides[rows], longest=_SITES_AT_ONCE)
    return table

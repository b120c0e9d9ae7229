"""Sites as single cells: which type each is, and whether it is any."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from . import constants
from .neighbors import SectionAxes, averager, without_self
from .points import PointSection
from .reference import Reference, proportions
from .section import CountSection

Section: TypeAlias = CountSection | PointSection

_LEAST_PROBABILITY = 1e-3  # in a log score, so that a few wrong labels cannot set the sharpness
_SHARPNESS_RANGE = (1e-4, 20.0)
_TRIED_WEIGHTS = np.linspace(0, 1, 11)
_TRIED_FACTORS = (1, 3, 9)  # on the sites' sharpness, which may be too timid for the reference's cells


class Labelled(NamedTuple):
    """Sites x types probabilities, and each site's probability of being one of these types at all."""

    probabilities: np.ndarray
    known: np.ndarray


class Voters(NamedTuple):
    """Points on a section's axes, and their votes for each type."""

    points: np.ndarray
    votes: np.ndarray


@dataclass(frozen=True)
class CellModel:
    """A section whose sites are single cells.

    Attributes
    ----------
    log_prior, sharpness
        Of the subtypes; and the factor that calibrates a site's scores.
    landmarks, is_known
        The sites of the fit, and whether each is of any type.
    examples, example_weight
        Cells of the reference, and the weight of their vote against the subtypes' profiles.
    """

    section: Section
    axes: SectionAxes
    log_prior: np.ndarray
    sharpness: float
    landmarks: Voters
    is_known: np.ndarray
    examples: Voters | None = None
    example_weight: float = 0.0

    @classmethod
    def fit(cls, section: Section, sites: np.ndarray, rng: np.random.Generator) -> Self:
        """Improve a first guess on a sample of sites, by EM.

        Like sites share their probabilities at each step. Otherwise the fit would spend a type that the
        section lacks on the noise within a common one.
        """
        reference = section.reference
        values = section.damped(sites)
        features = section.features(sites)
        axes = SectionAxes.fit(features, rng)
        points = axes.points(features)
        among_sites = averager(points, points)
        log_prior = np.log(reference.weights)
        for _ in range(constants.LABEL_ROUNDS):
            shared = among_sites @ softmax(section.scores(values) + log_prior, axis=1)
            log_prior = np.log(shared.sum(axis=0) + constants.PRIOR_SITES * reference.weights)
            section = section.relabelled(values, shared)
        scores = section.scores(values)
        own = softmax(scores + log_prior, axis=1)
        shared = among_sites @ own
        sharpness = _best_sharpness(scores, log_prior, reference, shared @ reference.membership)
        is_known = ~_fit_no_type(section, values, shared, among_sites)
        model = cls(section, axes, log_prior, sharpness, Voters(points, own @ reference.membership), is_known)
        return model._with_examples()

    def label(self, sites: np.ndarray) -> Labelled:
        """The types of any sites of the section: their own evidence, and the votes of what they resemble."""
        section = self.section
        points = self.axes.points(section.features(sites))
        own = softmax(self.sharpness * section.scores(section.damped(sites)) + self.log_prior, axis=1)
        neighbours = averager(self.landmarks.points, points)
        probabilities = constants.OWN_WEIGHT * own @ section.reference.membership
        probabilities += (1 - constants.OWN_WEIGHT) * (neighbours @ self.landmarks.votes)
        if self.examples is not None:
            votes = proportions(averager(self.examples.points, points) @ self.examples.votes)
            probabilities += self.example_weight * (votes - probabilities)
        return Labelled(probabilities, (neighbours @ self.is_known).clip(0, 1))

    def _with_examples(self) -> Self:
        """Let the reference's own cells vote, as far as that predicts their labels better than profiles do.

        A few profiles suit distinct types. They do not suit labels that cut a gradient, or that overlap.
        """
        reference = self.section.reference
        types = reference.example_types
        n_cells = np.bincount(types, minlength=reference.n_types)
        per_cell = (softmax(self.log_prior) @ reference.membership)[types] / n_cells[types]
        cells = self.section.as_sites(reference.examples)
        features = self.section.features(cells)
        # Cells and sites differ in depth, which shifts their features.
        shift = self.axes.mean - proportions(per_cell).astype(np.float32) @ features
        points = self.axes.points(features + shift)
        votes = np.eye(reference.n_types, dtype=np.float32)[types] / (n_cells + constants.N_NEIGHBOURS)
        # The types that the section has count alike, and the others not at all.
        importance = proportions(np.minimum(per_cell, 1 / (reference.n_types * n_cells[types])))
        weight = self._example_weight(
            cells, proportions(without_self(averager(points, points)) @ votes), importance
        )
        if not weight:
            return self
        at_landmarks = averager(points, self.landmarks.points) @ votes
        shares = np.ones(reference.n_types)
        for _ in range(constants.VOTE_ROUNDS):
            shares = proportions(at_landmarks * shares).sum(axis=0) + constants.PRIOR_SITES
        return replace(self, examples=Voters(points, votes * shares), example_weight=weight)

    def _example_weight(self, cells: np.ndarray, by_examples: np.ndarray, importance: np.ndarray) -> float:
        """The weight on the other examples' vote that best predicts each example's label."""
        reference = self.section.reference
        right = np.arange(len(cells)), reference.example_types
        scores = self.sharpness * self.section.scores(self.section.damped(cells))
        fits = []
        for factor in _TRIED_FACTORS:
            by_profiles = softmax(factor * scores + np.log(reference.weights), axis=1) @ reference.membership
            blends = by_profiles[right] + np.outer(_TRIED_WEIGHTS, by_examples[right] - by_profiles[right])
            fits.append(np.log(blends + _LEAST_PROBABILITY) @ importance)
        return float(
            _TRIED_WEIGHTS[(np.max(fits, axis=0) - constants.EXAMPLE_MARGIN * _TRIED_WEIGHTS).argmax()]
        )


def _best_sharpness(
    scores: np.ndarray, log_prior: np.ndarray, reference: Reference, neighbours: np.ndarray
) -> float:
    """The factor on `scores` by which a site's own evidence best predicts its neighbours' types."""

    def loss(log_sharpness: float) -> float:
        subtypes = softmax(np.float32(np.exp(log_sharpness)) * scores + log_prior, axis=1)
        return -float((neighbours * np.log(subtypes @ reference.membership + _LEAST_PROBABILITY)).sum())

    best = minimize_scalar(loss, bounds=np.log(_SHARPNESS_RANGE), method="bounded", options={"xatol": 0.1})
    return float(np.exp(best.x))


def _fit_no_type(
    section: Section, values: np.ndarray, probabilities: np.ndarray, among_sites: sparse.csr_array
) -> np.ndarray:
    """The sites whose neighbours predict them far better than any type does."""
    predicted = probabilities @ section.profiles
    pooled = section.normalised(without_self(among_sites) @ values)
    by_type = section.own_scores(values, predicted)
    by_neighbours = section.own_scores(values, (predicted + pooled) / 2)
    by_section = section.own_scores(values, np.broadcast_to(section.mean, values.shape))
    misfit = among_sites @ (by_neighbours - by_type)
    is_unusual = misfit > constants.UNKNOWN_MISFIT * np.median(np.abs(misfit))
    return is_unusual & (misfit > constants.UNKNOWN_SHARE * (among_sites @ (by_type - by_section)))

"""The types in an atlas that holds no counts, on the points that its map compared."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._runtime.cached import cached_property
from . import constants
from .reference import Reference, pick_examples, proportions, sample_types, types_of
from .subtypes import split_type, subtype_weights


def reference_of_points(points: np.ndarray, types: np.ndarray, rng: np.random.Generator) -> Reference:
    """The mean point of each subtype."""
    rows = sample_types(types, rng)
    profiles = []
    weights = []
    examples = []
    for index in range(types.max() + 1):
        own = points[rows[types[rows] == index]]
        deviations = own - own.mean(axis=0)
        splits = split_type(deviations, rng)
        shifts = np.empty((splits[0].members.shape[1], points.shape[1]))
        for members, columns in splits:
            sizes = members.sum(axis=0)[:, None] + constants.SUBTYPE_PRIOR_CELLS
            shifts[:, columns] = members.T @ deviations[:, columns] / sizes
        profiles.append(own.mean(axis=0) + shifts)
        weights.append(subtype_weights(splits))
        examples.append(pick_examples(own, types.max() + 1, rng))
    return Reference(
        np.vstack(profiles).astype(np.float32),
        types_of(weights),
        np.concatenate(weights),
        np.vstack(examples),
        types_of(examples),
    )


@dataclass(frozen=True)
class PointSection:
    """A subtype's sites are normal around `mean + slope * (its profile - that of the section's make-up)`.

    The cells were centred on their own make-up. Centring them on the section's takes that out again.
    """

    reference: Reference
    mean: np.ndarray
    variances: np.ndarray
    make_up: np.ndarray
    slope: float = 1.0

    @classmethod
    def start(cls, reference: Reference, points: np.ndarray) -> Self:
        """A first guess: the types are equally common."""
        variances = points.var(axis=0)
        floor = 1e-6 * variances.mean() + 1e-12
        return cls(reference, points.mean(axis=0), variances + floor, proportions(reference.weights))

    def relabelled(self, points: np.ndarray, probabilities: np.ndarray) -> Self:
        """One step of the fit, given each site's probability of being each subtype."""
        make_up = probabilities.mean(axis=0)
        predicted = (probabilities - make_up) @ self.reference.profiles
        weighted = predicted / self.variances
        agreement = np.vdot(weighted, points - self.mean) + constants.SLOPE_PRIOR
        slope = agreement / (np.vdot(weighted, predicted) + constants.SLOPE_PRIOR)
        # Mixed spots flatten the types. A slope above 1 only comes of picking each site's best type.
        return replace(self, make_up=make_up, slope=float(np.clip(slope, 0, 1)))

    @cached_property
    def profiles(self) -> np.ndarray:
        """Subtypes x columns."""
        return self.as_sites(self.reference.profiles)

    def as_sites(self, cells: np.ndarray) -> np.ndarray:
        """Cells of the reference, as this section would show them."""
        return self.mean + self.slope * (cells - self.make_up @ self.reference.profiles)

    def scores(self, points: np.ndarray) -> np.ndarray:
        """Sites x subtypes: the evidence that the site is of that subtype."""
        shifts = self.profiles - self.mean
        weighted = shifts / self.variances
        return (points - self.mean) @ weighted.T - (weighted * shifts).sum(axis=1) / 2

    def own_scores(self, points: np.ndarray, profiles: np.ndarray) -> np.ndarray:
        """Each site's log likelihood under a profile of its own."""
        return -((points - profiles) ** 2 / self.variances).sum(axis=1) / 2

    @staticmethod
    def features(points: np.ndarray) -> np.ndarray:
        """In which sites are compared."""
        return points

    # Points have neither depth nor bursts.
    damped = features
    normalised = features

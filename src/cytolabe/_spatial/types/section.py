"""The types as one section counts them: its make-up, and each gene's efficiency and background."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from ..._runtime.cached import cached_property
from . import constants
from .reference import CountReference, proportions

_MOST_ITERATIONS = 15  # for the make-up, which each round takes up again
_LEAST_LEVEL = 0.2  # of a gene's mean; sites predicted lower would outweigh all others in its regression
_LEAST_VARIANCE = 1e-3  # of log efficiencies, even where both sides are the same data


@dataclass(frozen=True)
class CountSection:
    """A subtype's counts are in proportion to `mean * (fidelity * enrichment + 1 - fidelity)`.

    Attributes
    ----------
    mean, depth
        Each gene's share of the section's counts, and their number.
    make_up
        Each type's share of them, as the reference's assay would count. It settles the efficiencies, since
        these must turn the types' mixture into `mean`.
    fidelity
        The share of each gene's counts that follows the types. The rest is background.
    """

    reference: CountReference
    mean: np.ndarray
    depth: float
    make_up: np.ndarray
    fidelity: np.ndarray

    @classmethod
    def start(cls, reference: CountReference, counts: np.ndarray) -> Self:
        """A first guess, from the sites' total counts alone."""
        totals = counts.sum(axis=0) + np.float32(1e-3)
        n_types = reference.n_types
        fidelity = np.full(len(totals), constants.PRIOR_FIDELITY, np.float32)
        even = cls(
            reference, proportions(totals), float(totals.sum()), np.full(n_types, 1 / n_types), fidelity
        )
        return replace(even, make_up=even._make_up_given(np.zeros(n_types)))

    def refitted(self, counts: np.ndarray, amounts: np.ndarray, dispersions: np.ndarray) -> Self:
        """One step of the fit, given how many of each site's counts came from each subtype."""
        shares = amounts / self.yields
        found = proportions(shares.sum(axis=0) @ self.reference.membership)
        # Each gene's regression on what the types predict for it, weighted by the inverse variance.
        predicted = proportions(shares) @ self.enrichment - 1
        usual = counts.sum(axis=1, keepdims=True) * self.mean
        weighted = predicted / np.maximum(1 + self.fidelity * predicted, _LEAST_LEVEL)
        prior = constants.FIDELITY_PRIOR_COUNTS * dispersions
        agreement = np.einsum("ij,ij->j", weighted, counts - usual) + prior * constants.PRIOR_FIDELITY
        fidelity = agreement / (np.einsum("ij,ij,ij->j", weighted, predicted, usual) + prior)
        return replace(
            self,
            make_up=self._make_up_given(constants.INDEPENDENT_SITES * found),
            fidelity=fidelity.clip(*constants.FIDELITY_RANGE),
        )

    def relabelled(self, counts: np.ndarray, probabilities: np.ndarray) -> Self:
        """One step of the fit, given each site's probability of being each subtype."""
        amounts = probabilities * counts.sum(axis=1, keepdims=True)
        return self.refitted(counts, amounts, self.dispersions(counts, amounts))

    def scores(self, counts: np.ndarray) -> np.ndarray:
        """Sites x subtypes: the evidence that the site is one such cell."""
        return counts @ np.log(self.profiles).T

    def own_scores(self, counts: np.ndarray, profiles: np.ndarray) -> np.ndarray:
        """Each site's log likelihood under a profile of its own."""
        return np.einsum("ij,ij->i", counts, np.log(profiles))

    def as_sites(self, cells: np.ndarray) -> np.ndarray:
        """Cells of the reference, as this section would count them at their own depth."""
        depths = cells.sum(axis=1, keepdims=True)
        rates = cells * (self.fidelity * self.efficiencies) + depths * ((1 - self.fidelity) * self.mean)
        return proportions(rates) * depths

    @staticmethod
    def damped(counts: np.ndarray) -> np.ndarray:
        """The counts as evidence of one label, to which a gene's burst adds little."""
        return constants.BURST * np.log1p(counts / constants.BURST)

    @staticmethod
    def features(counts: np.ndarray) -> np.ndarray:
        """In which sites are compared."""
        return np.sqrt(proportions(counts))

    @staticmethod
    def normalised(counts: np.ndarray) -> np.ndarray:
        """Sites on the scale of `profiles`."""
        return proportions(counts)

    def dispersions(self, counts: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Each gene's variance about the fit, over that of counting alone."""
        expected = amounts @ self.profiles
        residuals = counts - expected
        return np.maximum(np.einsum("ij,ij->j", residuals, residuals) / (expected.sum(axis=0) + 1e-9), 1)

    @cached_property
    def efficiencies(self) -> np.ndarray:
        """Of each gene, relative to the reference's assay."""
        return (self.mean / (self.make_up @ self.reference.type_profiles)).astype(np.float32)

    @cached_property
    def enrichment(self) -> np.ndarray:
        """Subtypes x genes: the level in the subtype, over that in the section."""
        return self.reference.profiles * (self.efficiencies / self.mean)

    @cached_property
    def yields(self) -> np.ndarray:
        """How many counts each subtype gives here for one in the reference."""
        return self._rates.sum(axis=1)

    @cached_property
    def profiles(self) -> np.ndarray:
        """Subtypes x genes: the shares of the counts."""
        return proportions(self._rates)

    @cached_property
    def _rates(self) -> np.ndarray:
        return self.mean * (self.fidelity * self.enrichment + 1 - self.fidelity)

    def _make_up_given(self, n_sites: np.ndarray) -> np.ndarray:
        """The likeliest make-up, if log efficiencies are normal and each type was seen at `n_sites`."""
        profiles = self.reference.type_profiles.astype(np.float64)
        seen = n_sites + constants.PRIOR_SITES
        totals = self.mean.astype(np.float64) * self.depth + 0.5
        weights = proportions(totals / (totals + 1))
        n_genes = 1 / (1 / len(totals) + 1 / constants.INDEPENDENT_GENES)

        def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
            make_up = softmax(logits)
            mixture = make_up @ profiles
            logs = np.log(totals / mixture)
            logs -= weights @ logs
            variance = weights @ logs**2 + _LEAST_VARIANCE
            pull = n_genes / variance * make_up * (profiles @ (weights * logs / mixture))
            value = n_genes / 2 * np.log(variance) - seen @ np.log(make_up)
            return value, seen.sum() * make_up - seen - pull

        options = {"maxiter": _MOST_ITERATIONS}
        return softmax(minimize(loss, np.log(self.make_up), jac=True, method="L-BFGS-B", options=options).x)

"""Sites as spots: sums of cells."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import digamma

from ..._matrix.matrix import dense_tiles
from ..._numerics.blocks import Block
from . import constants
from .reference import CountReference, proportions
from .section import CountSection
from .subtypes import alternate

_TINY = np.float32(1e-6)  # counts; a multiplicative update could never leave 0


class Composition(NamedTuple):
    """Spots x types shares of cells, their standard errors and shares of RNA; and each spot's fit."""

    cells: np.ndarray
    errors: np.ndarray
    rna: np.ndarray
    fit: np.ndarray


@dataclass(frozen=True)
class SpotModel:
    """A section whose spots have `grain` counts to each independent observation.

    `error_terms` are each type's two coefficients of `_error_basis`, once it is `with_errors`.
    """

    section: CountSection
    grain: float
    error_terms: np.ndarray | None = None
    typical_depth: float = 1.0

    @classmethod
    def fit(cls, reference: CountReference, counts: np.ndarray, n_rounds: int) -> Self:
        """Learn a section from a sample of its spots."""
        model = cls(CountSection.start(reference, counts), 1.0)
        amounts = model._start(counts)
        for _ in range(n_rounds):
            section = model.section
            amounts = model._improve(counts, section.profiles, amounts, constants.STEPS_PER_ROUND)
            dispersions = section.dispersions(counts, amounts)
            excess = float(np.minimum(dispersions, constants.MOST_DISPERSION).mean()) - 1
            model = cls(
                section.refitted(counts, amounts, dispersions), 1 + constants.SHARED_EXCESS * excess**0.5
            )
        return model

    def with_errors(self, counts: np.ndarray) -> Self:
        """Learn the shares' errors, from how two halves of the genes disagree on these spots."""
        half = alternate(self.section.mean)
        estimates = []
        for genes in (half, ~half):
            profiles = self.section.profiles[:, genes]
            seen = np.ascontiguousarray(counts[:, genes])
            amounts = self._improve(seen, proportions(profiles), self._start(seen), constants.FINAL_STEPS)
            estimates.append(self.cell_shares(amounts / profiles.sum(axis=1)))
        variances = (constants.ERROR_FACTOR * (estimates[0] - estimates[1]) / 2) ** 2
        model = replace(self, typical_depth=float(np.median(counts.sum(axis=1))))
        basis = model._error_basis(self.cell_shares(self.amounts(counts)), counts)
        # Each spot is divided by its first term, so that the shallowest do not decide for all.
        variances /= basis[:, :, 0]
        basis = basis / basis[:, :, :1]
        terms = [nnls(basis[:, index], variances[:, index])[0] for index in range(variances.shape[1])]
        return replace(model, error_terms=np.array(terms, np.float32))

    def composition(self, counts: np.ndarray) -> Composition:
        """Of spots that have counts."""
        amounts = self.amounts(counts)
        cells = self.cell_shares(amounts)
        variances = (self._error_basis(cells, counts) * self.error_terms).sum(axis=2)
        expected = amounts @ self.section.profiles
        # Counts more than two standard deviations above their mean.
        unexplained = np.maximum(counts - expected - 2 * np.sqrt(expected + 0.25), 0)
        fit = 1 - unexplained.sum(axis=1) / counts.sum(axis=1)
        return Composition(cells, np.sqrt(variances).clip(0, 0.5), self.rna_shares(amounts), fit)

    def amounts(self, counts: np.ndarray) -> np.ndarray:
        """Spots x subtypes: how many of the counts came from each."""
        return self._improve(counts, self.section.profiles, self._start(counts), constants.FINAL_STEPS)

    def rna_shares(self, amounts: np.ndarray) -> np.ndarray:
        """Spots x types."""
        return proportions(amounts @ self.section.reference.membership)

    def cell_shares(self, amounts: np.ndarray) -> np.ndarray:
        """Spots x types."""
        return self.rna_shares(amounts / (self.section.reference.sizes * self.section.yields))

    def _start(self, counts: np.ndarray) -> np.ndarray:
        section = self.section
        make_up = section.make_up + constants.EVEN_START * (1 / len(section.make_up) - section.make_up)
        shares = make_up[section.reference.types] * section.reference.weights * section.yields
        return counts.sum(axis=1, keepdims=True) * proportions(shares).astype(np.float32) + _TINY

    def _improve(
        self, counts: np.ndarray, profiles: np.ndarray, amounts: np.ndarray, n_steps: int
    ) -> np.ndarray:
        """Steps of variational Bayes for a mixture with a Dirichlet prior."""
        reference = self.section.reference
        pull = constants.SUBTYPE_PRIOR * self.grain
        previous = amounts
        for _ in range(n_steps):
            ahead = amounts * np.clip(amounts / previous, 0.5, 2) ** constants.MOMENTUM
            of_types = ahead @ reference.membership
            believed = np.exp(digamma(of_types / self.grain + constants.SPARSITY)) * self.grain
            weights = (ahead + pull * reference.weights) * (believed / (of_types + pull))[:, reference.types]
            ratios = weights @ profiles
            np.divide(counts, ratios, out=ratios)
            previous = amounts
            amounts = weights * (ratios @ profiles.T) + _TINY
        return amounts

    def _error_basis(self, shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Spots x types x 2: a share's variance has a floor and a binomial part, and falls with depth."""
        shallowness = 1 + self.typical_depth / counts.sum(axis=1)
        return np.stack([np.ones_like(shares), shares * (1 - shares)], axis=2) * shallowness[:, None, None]


def counts_of_type(block: Block, shares: np.ndarray, *, means: np.ndarray, index: int) -> sparse.csr_array:
    """The part of each count that came from type `index`, given shares of cells with these `means`."""
    parts = []
    for rows, counts in dense_tiles(block):
        own = np.outer(shares[rows, index], means[index]) / np.maximum(shares[rows] @ means, 1e-30)
        parts.append(sparse.csr_array(np.nan_to_num(counts * own)))
    return sparse.vstack(parts, format="csr")

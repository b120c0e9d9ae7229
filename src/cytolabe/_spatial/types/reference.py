"""What annotated cells say of their types, whatever the number of cells of each."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from ..._matrix.blocks import dense
from ..._matrix.matrix import Matrix, dense_float32
from ..._numerics.blocks import Block
from ..._numerics.sampling import SAMPLE_SIZE, sample
from ..._runtime.cached import cached_property
from . import constants
from .subtypes import Split, split_type, subtype_weights


@dataclass(frozen=True)
class Reference:
    """Subtypes x columns `profiles`, with each one's type, and its share of that type's cells.

    `examples` are some distinct cells of each type, and `example_types` their types.
    """

    profiles: np.ndarray
    types: np.ndarray
    weights: np.ndarray
    examples: np.ndarray
    example_types: np.ndarray

    @property
    def n_types(self) -> int:
        """Each has some subtypes."""
        return int(self.types[-1]) + 1

    @cached_property
    def membership(self) -> np.ndarray:
        """Subtypes x types, 0 or 1."""
        return np.eye(self.n_types, dtype=np.float32)[self.types]

    @cached_property
    def type_profiles(self) -> np.ndarray:
        """Types x columns."""
        return (self.membership.T * self.weights) @ self.profiles


@dataclass(frozen=True)
class CountReference(Reference):
    """The profiles are shares of the counts, of which a cell of each subtype has `sizes`."""

    sizes: np.ndarray

    @classmethod
    def fit(
        cls,
        totals: np.ndarray,
        n_cells: np.ndarray,
        cells: Matrix,
        types: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """From each type's `totals` over its `n_cells`, and from a sample of the cells' counts."""
        rows = sample_types(types, rng)
        sampled = cells.select(rows).read()
        ratios = []
        weights = []
        examples = []
        excess = np.zeros(totals.shape[1])
        for index, profile in enumerate(proportions(totals).astype(np.float32)):
            counts = dense_float32(sampled[np.flatnonzero(types[rows] == index)])
            expected = counts.sum(axis=1, keepdims=True) * profile
            residuals = counts - expected
            excess += (residuals**2).sum(axis=0)
            # The log keeps one cell's burst from making a subtype.
            splits = split_type(np.sign(residuals) * np.log1p(np.abs(residuals) / np.sqrt(expected + 1)), rng)
            ratios.append(_subtype_ratios(counts, profile, splits))
            weights.append(subtype_weights(splits))
            examples.append(pick_examples(counts[counts.any(axis=1)], len(totals), rng))
        dispersions = np.maximum(excess / np.maximum(sampled.sum(axis=0), 1), 1)
        of_subtypes = types_of(weights)
        profiles = proportions(np.vstack(ratios) * shrunk_profiles(totals, dispersions)[of_subtypes])
        sizes = (totals.sum(axis=1) + 1) / n_cells
        return cls(
            profiles.astype(np.float32),
            of_subtypes,
            np.concatenate(weights),
            np.vstack(examples),
            types_of(examples),
            sizes[of_subtypes].astype(np.float32),
        )

    def scaled(self, efficiencies: np.ndarray) -> Self:
        """As an assay with these efficiencies would count it."""
        rates = self.profiles * efficiencies
        return replace(
            self,
            profiles=proportions(rates),
            sizes=self.sizes * rates.sum(axis=1),
            examples=self.examples * efficiencies,
        )


def types_of(by_type: list[np.ndarray]) -> np.ndarray:
    """The type of each row, once these are stacked."""
    return np.repeat(np.arange(len(by_type)), [len(each) for each in by_type])


def pick_examples(cells: np.ndarray, n_types: int, rng: np.random.Generator) -> np.ndarray:
    """One type's part of a sample of cells, without copies, which would vouch for each other."""
    distinct = np.sort(
        np.unique(np.einsum("ij,j->i", cells, rng.random(cells.shape[1])), return_index=True)[1]
    )
    return cells[distinct[sample(len(distinct), rng, SAMPLE_SIZE // n_types + constants.N_NEIGHBOURS)]]


def shrunk_profiles(totals: np.ndarray, dispersions: np.ndarray | float = 1.0) -> np.ndarray:
    """Each type's shares of its counts, pulled to those of all types where it has few counts to go by."""
    depths = totals.sum(axis=1, keepdims=True)
    # A type of few counts is too noisy for an equal vote, and one of many must not outvote the rest.
    overall = proportions((proportions(totals) * np.sqrt(depths)).sum(axis=0))
    ratios = _ratio(totals, depths * overall, constants.TYPE_PRIOR_COUNTS * dispersions)
    return proportions(overall * ratios + 1e-12)


def telling_genes(totals: np.ndarray) -> np.ndarray:
    """The genes whose share of the counts differs most between the types, by Hellinger distance."""
    differences = np.sqrt(shrunk_profiles(totals)).var(axis=0)
    return np.sort(np.argsort(-differences, kind="stable")[: constants.MOST_GENES])


def sample_types(types: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ascending rows, with at most `CELLS_PER_TYPE` of each type."""
    order = np.lexsort((rng.random(len(types)), types))
    ranks = np.arange(len(types)) - np.searchsorted(types[order], types[order])
    return np.sort(order[ranks < constants.CELLS_PER_TYPE])


def type_totals(cells: Matrix, types: np.ndarray) -> np.ndarray:
    """Types x genes: the sums of their cells' counts."""
    add_up = partial(_sums, n_types=types.max() + 1)
    return cells.reduce(add_up, operator.add, types, description="Summing the types")


def proportions(values: np.ndarray) -> np.ndarray:
    """Rows that sum to 1; a row of zeros stays as it is."""
    return values / np.maximum(values.sum(axis=-1, keepdims=True), 1e-30)


def _ratio(seen: np.ndarray, expected: np.ndarray, prior_counts: np.ndarray | float) -> np.ndarray:
    return (seen + prior_counts) / (expected + prior_counts)


def _sums(block: Block, types: np.ndarray, *, n_types: int) -> np.ndarray:
    members = sparse.csr_array((np.ones(len(types)), (types, np.arange(len(types)))), (n_types, len(types)))
    return dense(members @ block)


def _subtype_ratios(counts: np.ndarray, profile: np.ndarray, splits: list[Split]) -> np.ndarray:
    """Subtypes x genes: the level in each, over the type's `profile`."""
    ratios = np.empty((splits[0].members.shape[1], len(profile)))
    for members, genes in splits:
        seen = members.T @ counts[:, genes]
        usual = seen.sum(axis=1, keepdims=True) * proportions(profile[genes])
        ratios[:, genes] = _ratio(seen, usual, constants.SUBTYPE_PRIOR_COUNTS)
    return ratios

"""The cells of a mapping, and each way in which they may enter its cost."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..._numerics.moments import group_means
from ..._runtime.cached import cached_property
from ..._runtime.threads import in_place
from ..._transport.backends.dask import ClusterKernel
from ..._transport.cost import Cost
from ..._transport.scalers import Scaler, scale_batches
from .constants import LEAST_SHIFT
from .folds import Problem
from .search import Recipe
from .shared_part import SharedPart


@dataclass(frozen=True)
class FusedMarkers:
    """`predict(values, cells)` gives the markers as these cells' fused states have them.

    Each cell's `confidence` in its state is around 1; a lower one warms its row.
    """

    predict: Callable[[np.ndarray, np.ndarray], np.ndarray]
    confidence: np.ndarray

    def blend(self, share: float, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Move the cells' markers this share of the way to their prediction."""
        return values + np.float32(share) * (self.predict(values, cells) - values)


@dataclass(frozen=True)
class Query:
    """The cells. Every array but `empty` leaves out the empty ones.

    Attributes
    ----------
    sampled
        The cells on which settings and scales are learned: all of them, unless they are very many.
    values, denoised, depth
        Those cells' markers as measured, a cleaner estimate of them if there is one, and their depth.
    read
        `read(denoised)` is a new array of every cell's markers.
    tasks
        If Dask's workers can read the markers, `tasks(function, denoised, *per_cell)` are the tasks that
        apply `function` to blocks of them, each with its rows.
    batches
        Cells of a batch are standardised together.
    groups
        If given, each cell is mapped as the mean of its group.
    features
        For the structure term, points whose distances say how alike the cells are.
    """

    sampled: np.ndarray
    values: np.ndarray
    denoised: np.ndarray | None
    depth: np.ndarray | None
    read: Callable[[bool], np.ndarray]
    tasks: Callable[..., list[tuple[slice, Any]]] | None
    empty: np.ndarray
    batches: np.ndarray
    groups: np.ndarray | None
    fused: FusedMarkers | None = None
    features: np.ndarray | None = None


@dataclass(frozen=True)
class Comparison:
    """A query and the open sites, whose markers are `site_values`; it scales the cells as a recipe says."""

    query: Query
    site_values: np.ndarray
    scaled_sites: np.ndarray
    density: np.ndarray
    cost: Cost
    weights: np.ndarray
    shared_part: SharedPart | None
    _scalers: dict[tuple, list[Scaler]] = field(default_factory=dict)

    def scalers(self, recipe: Recipe) -> list[Scaler]:
        """One for each batch."""
        key = recipe.partial, recipe.denoise, recipe.fused_share
        if key not in self._scalers:
            self._scalers[key] = self._fit_scalers(recipe)
        return self._scalers[key]

    def scaled(self, recipe: Recipe) -> np.ndarray:
        """The sampled cells' markers on the atlas's scale."""
        return scale_batches(
            self.scalers(recipe), self._values(recipe), self.query.batches[self.query.sampled]
        )

    def as_mapped(self, recipe: Recipe) -> np.ndarray:
        """The same, with each cell as the mean of its group if there are groups."""
        query = self.query
        return _pooled(self.scaled(recipe), None if query.groups is None else query.groups[query.sampled])

    def problem(self, recipe: Recipe) -> Problem:
        """The sampled cells onto the sites."""
        measured = self.scaled(replace(recipe, denoise=False, fused_share=0))
        confidence = self._confidence(recipe)[self.query.sampled]
        cells = self.as_mapped(recipe)
        return Problem(self.cost, cells, measured, confidence, self.scaled_sites, self.density, self.weights)

    def level_gain(self) -> float:
        """What the markers' levels say for a partial sample; nothing, if that would hardly move the cells."""
        if self.shared_part is None:
            return 0.0
        shift = self.shared_part.move(self.scaled(Recipe()), self.scaled_sites).shift
        return self.shared_part.gain() if np.sqrt(np.mean(shift**2)) > LEAST_SHIFT else 0.0

    def prior(self, recipe: Recipe) -> np.ndarray:
        """The sites' density; for a partial sample, leaning to its make-up as far as the marginal is free."""
        return self.density * self._make_up**recipe.relax if recipe.partial else self.density

    def cell_points(self, recipe: Recipe) -> np.ndarray:
        """Every cell's point."""
        query = self.query
        values = query.read(recipe.denoise)
        if query.fused and recipe.fused_share:
            in_place(partial(query.fused.blend, recipe.fused_share), values, np.arange(len(values)))
        scaled = in_place(partial(scale_batches, self.scalers(recipe)), values, query.batches)

        def embed(block: np.ndarray, confidence: np.ndarray) -> np.ndarray:
            return self.cost.embed(block, self.weights) * confidence[:, None]

        return in_place(embed, _pooled(scaled, query.groups), self._confidence(recipe))

    def on_workers(self, recipe: Recipe, *, has_masses: bool) -> ClusterKernel | None:
        """Dask's workers, which keep the cells' points, if each can make its own."""
        query = self.query
        if not query.tasks or query.groups is not None or query.features is not None or recipe.fused_share:
            return None
        embed = partial(_embed_batches, self.cost, self.scalers(recipe), self.weights)
        return ClusterKernel(query.tasks(embed, recipe.denoise, query.batches), has_masses=has_masses)

    @cached_property
    def _make_up(self) -> np.ndarray:
        return self.shared_part.make_up(self.site_values) if self.shared_part else np.ones(len(self.density))

    def _values(self, recipe: Recipe) -> np.ndarray:
        query = self.query
        values = query.denoised if recipe.denoise and query.denoised is not None else query.values
        if query.fused and recipe.fused_share:
            return query.fused.blend(recipe.fused_share, values, query.sampled)
        return values

    def _confidence(self, recipe: Recipe) -> np.ndarray:
        if self.query.fused:
            return self.query.fused.confidence**recipe.fused_share
        return np.ones(len(self.query.batches), np.float32)

    def _fit_scalers(self, recipe: Recipe) -> list[Scaler]:
        if recipe.partial and self.shared_part:
            whole = replace(recipe, partial=False)
            move = self.shared_part.move(self.scaled(whole), self.scaled_sites)
            return [move.after(scaler) for scaler in self.scalers(whole)]
        values = self._values(recipe)
        batches = self.query.batches[self.query.sampled]
        n_batches = batches.max() + 1
        return [
            self.cost.cell_scaler(values[batches == batch] if n_batches > 1 else values, self.site_values)
            for batch in range(n_batches)
        ]


def _embed_batches(
    cost: Cost, scalers: list[Scaler], weights: np.ndarray, values: np.ndarray, batches: np.ndarray
) -> np.ndarray:
    return cost.embed(scale_batches(scalers, values, batches), weights)


def _pooled(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Replace each row by its group's mean."""
    if groups is not None:
        np.take(group_means(values, groups), groups, axis=0, out=values, mode="clip")
    return values

"""The whole mapping on arrays: choose the settings, solve, and place the cells."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._numerics.moments import group_means
from ..._runtime.threads import in_place
from ..._transport.backends.dask import ClusterKernel
from ..._transport.cost import Cost, CostName, cost_named, informative_weights
from ..._transport.scalers import Scaler, scale_batches
from ..._transport.solver import Solution, solve
from ..cells.match import Landmarks
from ..cells.placed import Placed, finish, in_sample_r
from ..tissue import Tissue
from .search import Problem, Selection, select

_UNCHECKED_TEMPERATURE = 0.1


@dataclass(frozen=True)
class Options:
    """The mapping's settings; `None` leaves one to the search, which runs if `temperature` is `None`."""

    cost: CostName
    temperature: float | None
    relax: float | None
    relax_cells: float
    smooth: float | None
    denoise: bool | None
    reweight: bool
    structure: float
    tolerance: float
    max_passes: int
    device: str

    @property
    def may_denoise(self) -> bool:
        """Whether denoised markers are asked for, or are to be tried."""
        return self.temperature is None if self.denoise is None else self.denoise


@dataclass(frozen=True)
class Query:
    """The cells. Every array but `empty` leaves out the empty ones.

    Attributes
    ----------
    sampled
        The cells on which settings and scales are learned: all of them, unless they are very many.
    values, denoised
        Those cells' markers as measured, and a cleaner estimate of them if there is one.
    read
        `read(denoised)` is a new array of every cell's markers.
    tasks
        If Dask's workers can read the markers, `tasks(function, denoised, *per_cell)` are the tasks that
        apply `function` to blocks of them, each with its rows.
    batches
        Cells of a batch are standardised together.
    groups
        If given, each cell is mapped as the mean of its group.
    confidence
        Around 1; a lower one warms the cell's row.
    features
        For the structure term, points whose distances say how alike the cells are.
    """

    sampled: np.ndarray
    values: np.ndarray
    denoised: np.ndarray | None
    read: Callable[[bool], np.ndarray]
    tasks: Callable[..., list[tuple[slice, Any]]] | None
    empty: np.ndarray
    batches: np.ndarray
    groups: np.ndarray | None
    confidence: np.ndarray
    features: np.ndarray | None = None


@dataclass(frozen=True)
class Fit:
    """A finished mapping, with the options as they were settled.

    `scalers` has one for each batch, for the markers as `"measured"` and, if that was tried, `"denoised"`.
    """

    options: Options
    weights: np.ndarray
    scalers: dict[str, list[Scaler]]
    selection: Selection | None
    solution: Solution
    placed: Placed
    in_sample_r: np.ndarray


def fit_map(
    query: Query,
    site_values: np.ndarray,
    sites: Tissue,
    weights: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    *,
    with_matrix: bool,
) -> Fit:
    """Map the query onto sites whose markers are `site_values`."""
    cost = cost_named(options.cost, len(weights))
    open_values = site_values[sites.open]
    versions = {"measured": query.values} | ({} if query.denoised is None else {"denoised": query.denoised})
    batches = query.batches[query.sampled]
    n_batches = batches.max() + 1
    scalers = {
        name: [
            cost.cell_scaler(values[batches == batch] if n_batches > 1 else values, open_values)
            for batch in range(n_batches)
        ]
        for name, values in versions.items()
    }
    scaled_sites, selection = cost.site_scaler(open_values)(site_values), None
    candidates = ["denoised"] if options.denoise else list(versions)
    version, temperature = candidates[0], options.temperature or _UNCHECKED_TEMPERATURE
    relax, smooth = options.relax or 0.0, options.smooth or 0.0
    if options.temperature is None and len(weights) > 1:
        scaled = (scale_batches(scalers[name], versions[name], batches) for name in candidates)
        selection, weights = _search(query, scaled, open_values, scaled_sites, sites, weights, options, rng)
        version, temperature = candidates[selection.candidate], selection.temperature
        relax, smooth = selection.relax, selection.smooth

    cell_points, cluster = _cell_points(query, version == "denoised", scalers[version], weights, options)
    site_points = cost.embed(scaled_sites, weights)
    if query.features is not None:
        from ..reconstruction.alignment import align  # scikit-learn takes a second to import

        alignment = align(cell_points, site_points, query.features, sites, rng, share=options.structure)
        cell_points, site_points = alignment.points(options.structure)
        cost = Cost()
    solution = solve(
        cell_points,
        site_points,
        temperature,
        density=sites.density,
        relax=relax,
        relax_cells=options.relax_cells,
        tolerance=options.tolerance,
        max_passes=options.max_passes,
        device=options.device,
        kernel=cluster,
    )
    landmarks = Landmarks.fit(cell_points, site_points, sites.density, cost, rng)
    placed = finish(
        solution.plan,
        temperature,
        sites,
        landmarks,
        empty=query.empty,
        with_matrix=with_matrix,
    )
    settled = replace(
        options, temperature=temperature, relax=relax, smooth=smooth, denoise=version == "denoised"
    )
    marker_r = in_sample_r(solution.plan.select(query.sampled), query.values, site_values, rng)
    return Fit(settled, weights, scalers, selection, solution, placed, marker_r)


def _search(
    query: Query,
    candidates: Iterable[np.ndarray],
    open_values: np.ndarray,
    scaled_sites: np.ndarray,
    sites: Tissue,
    weights: np.ndarray,
    options: Options,
    rng: np.random.Generator,
) -> tuple[Selection, np.ndarray]:
    """The best settings and candidate, each being the sampled cells' scaled markers; and the weights."""
    neighbors = sites.select(sites.open)
    coherence, groups = (
        neighbors.coherence(open_values),
        None if query.groups is None else query.groups[query.sampled],
    )
    if options.reweight:
        weights = informative_weights(query.values, coherence)
    density, confidence = sites.density[sites.open], query.confidence[query.sampled]
    shared = scaled_sites[sites.open], query.values, open_values, weights, density, confidence
    problems = [
        Problem(cost_named(options.cost, len(weights)), _pooled(cells, groups), *shared)
        for cells in candidates
    ]
    # Folds dealt by coherence are alike, and do not depend on the markers' names or order.
    order, ratio = np.argsort(coherence), len(query.batches) / len(density)
    selection = select(
        problems, order, neighbors, rng, cells_per_site=ratio, relax=options.relax, smooth=options.smooth
    )
    return selection, weights


def _cell_points(
    query: Query, denoised: bool, scalers: list[Scaler], weights: np.ndarray, options: Options
) -> tuple[np.ndarray, ClusterKernel | None]:
    """Every cell's point; and if Dask's workers could make them, the workers, which keep them."""
    scale = partial(scale_batches, scalers)
    cost = cost_named(options.cost, len(weights))
    if query.tasks and query.groups is None and query.features is None and options.device == "cpu":
        tasks = query.tasks(
            lambda x, batches: cost.embed(scale(x, batches), weights), denoised, query.batches
        )
        cluster = ClusterKernel(tasks, has_masses=options.relax_cells > 0)
        return cluster.gather(), cluster
    scaled = _pooled(in_place(scale, query.read(denoised), query.batches), query.groups)
    return in_place(
        lambda x, factor: cost.embed(x, weights) * factor[:, None], scaled, query.confidence
    ), None


def _pooled(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Replace each row by its group's mean."""
    if groups is not None:
        np.take(group_means(values, groups), groups, axis=0, out=values, mode="clip")
    return values

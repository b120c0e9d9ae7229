"""The whole mapping on arrays: choose the settings, solve, and place the cells."""

from dataclasses import dataclass, replace

import numpy as np

from .costs import Cost, Scaler, cell_scaler, embed, informative_weights, scale_batches, site_scaler
from .finish import Placed, Sites, finish
from .neighbors import Neighbors
from .overlap import Landmarks
from .scores import group_means, pearson
from .selection import Problem, Selection, sample, select
from .solver import Solution, solve
from .structure import align

_UNCHECKED_TEMPERATURE = 0.1


@dataclass(frozen=True)
class Options:
    """The mapping's settings; `None` leaves one to the search, which runs if `temperature` is `None`."""

    cost: Cost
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
    values, denoised
        The markers as measured, and a cleaner estimate of them if there is one.
    batches
        Cells of a batch are standardised together.
    groups
        If given, each cell is mapped as the mean of its group.
    confidence
        Around 1; a lower one warms the cell's row.
    features
        For the structure term, points whose distances say how alike the cells are.
    """

    values: np.ndarray
    denoised: np.ndarray | None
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
    sites: Sites,
    weights: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    *,
    with_matrix: bool,
) -> Fit:
    """Map the query onto sites whose markers are `site_values`."""
    cost, is_open = options.cost, np.flatnonzero(sites.density > 0)
    open_values = site_values[is_open]
    versions = {"measured": query.values} | ({} if query.denoised is None else {"denoised": query.denoised})
    n_batches = query.batches.max() + 1
    scalers = {
        name: [
            cell_scaler(cost, values[query.batches == batch] if n_batches > 1 else values, open_values)
            for batch in range(n_batches)
        ]
        for name, values in versions.items()
    }
    candidates = ["denoised"] if options.denoise else list(versions)
    scaled = [
        _pooled(scale_batches(scalers[name], versions[name], query.batches), query.groups)
        for name in candidates
    ]
    scaled_sites = site_scaler(cost, open_values)(site_values)

    selection, chosen = None, 0
    temperature, relax, smooth = (
        options.temperature or _UNCHECKED_TEMPERATURE,
        options.relax or 0.0,
        options.smooth or 0.0,
    )
    if options.temperature is None and len(weights) > 1:
        neighbors = Neighbors(sites.coordinates[is_open], sites.slides[is_open])
        some, coherence = sample(len(query.values), rng), neighbors.coherence(open_values)
        if options.reweight:
            weights = informative_weights(query.values[some], coherence)
        shared = query.values[some], open_values, weights, sites.density[is_open], query.confidence[some]
        problems = [Problem(cost, cells[some], scaled_sites[is_open], *shared) for cells in scaled]
        # Folds dealt by coherence are alike, and do not depend on the markers' names or order.
        selection = select(
            problems, np.argsort(coherence), neighbors, rng, relax=options.relax, smooth=options.smooth
        )
        temperature, relax, smooth, chosen = (
            selection.temperature,
            selection.relax,
            selection.smooth,
            selection.candidate,
        )

    cell_points, site_points = embed(cost, scaled[chosen], weights), embed(cost, scaled_sites, weights)
    cell_points *= query.confidence[:, None]
    del scaled
    if query.features is not None:
        alignment = align(cell_points, site_points, query.features, sites, rng, share=options.structure)
        cell_points, site_points = alignment.points(options.structure)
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
    )
    # The in-sample fit is no evidence, so on a large problem a sample of the sites will do.
    scored = is_open[sample(len(is_open), rng, int(np.clip(2**30 // query.values.size, 1024, 8192)))]
    landmarks = Landmarks.fit(cell_points, site_points, sites.density, rng)
    placed = finish(
        solution.plan,
        temperature,
        sites,
        landmarks,
        empty=query.empty,
        with_matrix=with_matrix,
        values=query.values,
        at_sites=scored,
    )
    settled = replace(
        options, temperature=temperature, relax=relax, smooth=smooth, denoise=candidates[chosen] == "denoised"
    )
    in_sample_r = pearson(placed.placement.site_means, site_values[scored])
    return Fit(settled, weights, scalers, selection, solution, placed, in_sample_r)


def _pooled(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    return values if groups is None else group_means(values, groups)[groups]

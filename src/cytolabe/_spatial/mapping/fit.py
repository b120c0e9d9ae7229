"""The whole mapping on arrays: choose the settings, solve, and place the cells."""

from dataclasses import dataclass, replace

import numpy as np

from ..._numerics.sampling import sample
from ..._runtime.progress import progress
from ..._runtime.threads import all_cores
from ..._transport.backends.kernel import Kernel
from ..._transport.cost import Cost, informative_weights
from ..._transport.scalers import Scaler
from ..._transport.solver import Solution, solve
from ..cells.match import Landmarks
from ..cells.placed import Placed, finish, in_sample_r
from ..genes.calibration import Calibration, calibrate
from ..tissue import Tissue
from .constants import (
    FUSED_SHARES,
    N_FOLDS,
    SEARCH_SIDE,
    SITES_FOR_SCORES,
    SITES_FOR_WEIGHTS,
    TEMPERATURES,
    UNCHECKED_TEMPERATURE,
)
from .folds import Folds, Trial
from .patches import patches
from .query import Comparison, Query
from .search import Recipe, best_temperature, choose_recipe, trace_curve
from .shared_part import SharedPart
from .verdict import Verdict, judge, shuffle

_TRIALS_BESIDE_TEMPERATURES = 10  # at most: six of other settings, and four for the verdict


@dataclass(frozen=True)
class Options:
    """The mapping's settings; `None` leaves one to the search, which runs if `temperature` is `None`."""

    temperature: float | None
    partial: bool | None
    relax: float | None
    relax_cells: float
    smooth: float | None
    denoise: bool | None
    reweight: bool
    structure: float
    tolerance: float | None
    max_passes: int
    device: str

    @property
    def may_denoise(self) -> bool:
        """Whether denoised markers are asked for, or are to be tried."""
        return self.temperature is None if self.denoise is None else self.denoise


@dataclass(frozen=True)
class HeldOutEvidence:
    """What held-out markers said: of each temperature that was tried, of the map, and of its projections.

    `searched` names the options that they had a say in.
    """

    searched: list[str]
    curve: list[Trial]
    verdict: Verdict
    calibration: Calibration


@dataclass(frozen=True)
class Fit:
    """A finished mapping, with its settings as they were settled.

    `scalers` has one for each batch, for the markers as `"measured"` and, if that was tried, `"denoised"`.
    """

    recipe: Recipe
    temperature: float
    smooth: float
    weights: np.ndarray
    scalers: dict[str, list[Scaler]]
    evidence: HeldOutEvidence | None
    solution: Solution
    placed: Placed
    in_sample_r: np.ndarray


def fit_map(
    query: Query,
    site_values: np.ndarray,
    tissue: Tissue,
    cost: Cost,
    weights: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    *,
    site_depth: np.ndarray | None,
    with_matrix: bool,
) -> Fit:
    """Map the query onto sites whose markers are `site_values`."""
    is_open = tissue.open
    open_tissue = tissue.select(is_open)
    open_values = site_values[is_open]
    scaled_sites = cost.site_scaler(open_values)(site_values)
    order = None
    if options.temperature is None and len(weights) > 1:
        some, sampled_tissue = patches(open_tissue, SITES_FOR_WEIGHTS)
        coherence = sampled_tissue.coherence(open_values[some])
        order = np.argsort(coherence)  # folds dealt so are alike, whatever the markers' names and order
        weights = informative_weights(query.values, coherence) if options.reweight else weights
    density = open_tissue.density
    shared_part = (
        SharedPart.fit(query.values, open_values, density, weights, rng) if cost.scales_cells else None
    )
    if options.partial and not shared_part:
        raise ValueError(
            "partial=True compares the markers' levels, so it needs 10 markers without negative values on "
            "either side, and a cost other than 'sqeuclidean'. Pass counts or log-normalised values."
        )
    comparison = Comparison(query, open_values, scaled_sites[is_open], density, cost, weights, shared_part)
    if order is None:
        relax = float(bool(options.partial)) if options.relax is None else options.relax
        recipe = Recipe(bool(options.partial), bool(options.denoise), float(bool(query.fused)), relax)
        temperature = options.temperature or UNCHECKED_TEMPERATURE
        evidence = None
    else:
        open_depth = None if site_depth is None else site_depth[is_open]
        recipe, temperature, evidence = _search(comparison, open_tissue, open_depth, order, options, rng)
    site_points = cost.embed(scaled_sites, weights)
    solution, landmarks = _solve(comparison, recipe, temperature, site_points, tissue, options, rng)
    versions = {"measured": False} | ({} if query.denoised is None else {"denoised": True})
    unfused = replace(recipe, fused_share=0)
    return Fit(
        recipe,
        temperature,
        evidence.calibration.smooth if evidence else options.smooth or 0.0,
        weights,
        {name: comparison.scalers(replace(unfused, denoise=denoise)) for name, denoise in versions.items()},
        evidence,
        solution,
        finish(solution.plan, temperature, tissue, landmarks, empty=query.empty, with_matrix=with_matrix),
        in_sample_r(solution.plan.select(query.sampled), query.values, site_values, rng),
    )


def _search(
    comparison: Comparison,
    tissue: Tissue,
    site_depth: np.ndarray | None,
    order: np.ndarray,
    options: Options,
    rng: np.random.Generator,
) -> tuple[Recipe, float, HeldOutEvidence]:
    """Settle what `options` leave open, and judge the result; all on samples of a bounded size."""
    query = comparison.query
    start = Recipe(
        bool(options.partial), bool(options.denoise), 0.0, 1.0 if options.relax is None else options.relax
    )
    # To hold the marginal is to say that the cells are a sample of the whole tissue.
    level_gain = comparison.level_gain() if options.partial is None and options.relax != 0 else 0.0
    alternatives = {
        "partial": (True,) if level_gain > 0 else (),
        "denoise": (True,) if options.denoise is None and query.denoised is not None else (),
        "fused_share": FUSED_SHARES if query.fused else (),
        "relax": (0.0,) if options.relax is None else (),
    }
    most_solves = N_FOLDS * (len(TEMPERATURES) + _TRIALS_BESIDE_TEMPERATURES)
    with all_cores() as threads, progress(None, "Choosing settings", total=most_solves) as bar:
        folds = Folds.deal(order, Kernel(threads), bar.update)
        recipe = choose_recipe(start, alternatives, comparison.problem, folds, rng, level_gain=level_gain)
        problem = replace(comparison.problem(recipe), density=comparison.prior(recipe))
        cells_per_site = len(query.batches) / len(problem.sites)
        curve = trace_curve(problem, recipe.relax, folds, rng, cells_per_site=cells_per_site)
        temperature = best_temperature(curve)
        sites, tissue = patches(tissue, SITES_FOR_SCORES)
        cells = sample(len(problem.cells), rng, max(SEARCH_SIDE, SEARCH_SIDE**2 // len(tissue.density)))
        shuffled = shuffle(query.values[cells], order, rng, are_logs=query.depth is not None)
        verdict, plans = judge(
            problem.part(cells, sites),
            comparison.cost.cell_scaler(shuffled, comparison.site_values)(shuffled),
            temperature,
            recipe.relax,
            folds,
            tissue,
            rng,
            cell_depth=None if query.depth is None else query.depth[cells],
            site_depth=None if site_depth is None else site_depth[sites],
        )
    values = query.values[cells], comparison.site_values[sites]
    calibration = calibrate(folds.masks, plans, temperature, *values, tissue, smooth=options.smooth)
    searched = [name for name in ("partial", "denoise", "relax") if alternatives[name]]
    searched += ["temperature"] + ["smooth"] * (options.smooth is None) + ["weights"] * options.reweight
    return recipe, temperature, HeldOutEvidence(searched, curve, verdict, calibration)


def _solve(
    comparison: Comparison,
    recipe: Recipe,
    temperature: float,
    site_points: np.ndarray,
    tissue: Tissue,
    options: Options,
    rng: np.random.Generator,
) -> tuple[Solution, Landmarks]:
    """Map all the cells, and compare their density with the sites'."""
    query = comparison.query
    workers = (
        comparison.on_workers(recipe, has_masses=options.relax_cells > 0) if options.device == "cpu" else None
    )
    cell_points = workers.gather() if workers else comparison.cell_points(recipe)
    if query.features is None:
        aligned_points = comparison.cost.embed(
            comparison.as_mapped(replace(recipe, partial=True)), comparison.weights
        )
    else:
        from ..reconstruction.alignment import align  # scikit-learn takes a second to import

        alignment = align(cell_points, site_points, query.features, tissue, rng, share=options.structure)
        cell_points, site_points = alignment.points(options.structure)
        aligned_points = None
    prior = np.zeros(len(site_points))
    prior[tissue.open] = comparison.prior(recipe)
    solution = solve(
        cell_points,
        site_points,
        temperature,
        density=prior,
        relax=recipe.relax,
        relax_cells=options.relax_cells,
        tolerance=options.tolerance,
        max_passes=options.max_passes,
        device=options.device,
        kernel=workers,
    )
    sampled_points = cell_points[query.sampled]
    return solution, Landmarks.fit(sampled_points, site_points, tissue.density, rng, aligned=aligned_points)

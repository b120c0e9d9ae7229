"""Map cells onto a spatial atlas."""

import logging
import warnings
from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike

from .._expression import Expression, Normalize
from .._sites import coordinates_of
from .._slots.atlas import evidence_record, solution_record, write_map
from .._slots.record import check_key
from ..transport.costs import Cost
from ..transport.mapping import Options, fit_map
from ..transport.solver import MAX_PASSES, TOLERANCE
from ..transport.threads import all_cores
from ._markers import Weights, denoised, read_markers
from ._options import check_choice, positive, share_or_auto, site_density

logger = logging.getLogger("cytolabe")

_LARGEST_STORED_PLAN = 256 * 2**20


def map_to_atlas(
    adata: AnnData,
    atlas: AnnData,
    *,
    markers: str | Iterable[str] | None = None,
    cost: Cost = "correlation",
    temperature: float | Literal["auto"] = "auto",
    density: str | ArrayLike | None = None,
    relax: float | Literal["auto"] = "auto",
    smooth: float | Literal["auto"] = "auto",
    denoise: bool | Literal["auto"] = "auto",
    weights: Weights | Literal["auto"] | None = "auto",
    layer: str | None = None,
    atlas_layer: str | None = None,
    gene_symbols: str | None = None,
    atlas_gene_symbols: str | None = None,
    spatial_key: str = "spatial",
    normalize: Normalize = "auto",
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_PASSES,
    device: Literal["cpu", "cuda"] = "cpu",
    store_plan: bool | Literal["auto"] = "auto",
    key_added: str = "atlas",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | None:
    """Put dissociated cells back into a tissue, by entropic optimal transport onto an atlas's sites.

    With no options, every `"auto"` setting is chosen by how well it predicts markers that the plan never
    saw. Given a `temperature`, there is one solve and no search, and the other `"auto"` settings are off.

    Parameters
    ----------
    adata
        The cells: raw counts, or normalised or scaled values.
    atlas
        The sites, with marker genes and coordinates.
    markers
        Atlas genes to map on. By default all shared genes, or the 1,000 most variable if there are more.
    cost
        `"correlation"`: the squared distance between rows of standardised markers, scaled to unit length
        (or, with fewer than four markers, their mean squared difference). `"quantile"`: the mean squared
        difference once each marker is carried onto the atlas's standardised distribution.
        `"sqeuclidean"`: the squared distance between the values themselves.
    temperature
        The weight of the entropy, in units of the cost. Colder plans are sharper and noisier.
    density
        How many cells each site should receive, in any units, or a column of `atlas.obs`. Equal by default.
    relax
        From 0, where the sites receive exactly their `density`, to 1, where it is only a prior. `"auto"`
        tries both, unless `density` is given.
    smooth
        The share of a projected gene's value that `project_genes` takes from neighbouring sites.
    denoise
        Average the cells' markers with what their other genes predict. Needs 100 other genes and 200 cells.
    weights
        Each marker's weight in the cost: a dictionary (1 for those not named), or numbers in the order of
        `markers`. `None` is equal weights; `"auto"` favours markers that form patterns in the atlas.
    layer, atlas_layer
        Layers to read instead of `X`.
    gene_symbols, atlas_gene_symbols
        Columns of `var` to match genes by. By default, whichever names or column match best.
    spatial_key
        The coordinates in `atlas.obsm`.
    normalize
        `"auto"` scales counts to the median total and takes `log1p`, on either side, and leaves any other
        values as they are.
    tolerance
        The L1 error of the site marginal at which the solver stops.
    max_iter
        The most passes that it may make.
    device
        `"cuda"` runs the solver on an NVIDIA GPU, through CuPy.
    store_plan
        Whether to store the plan as a matrix too. `"auto"` does up to 256 MiB.
    key_added
        Replaces `atlas` in the names below.
    rng
        Seeds the shuffling and any sampling.
    copy
        Return a copy instead of writing to `adata`.

    Returns
    -------
    `None`, or with `copy` the annotated copy. Writes:

    `obsm["atlas_factors"]`, `uns["atlas"]`
        The exact plan in factored form, with the settings and scores.
    `obsm["atlas_plan"]`
        Cells by sites, rows summing to 1.
    `obsm["X_atlas"]`, `obs["atlas_site"]`
        Each cell's position and the name of the site there.
    `obs["atlas_spread"]`, `obs["atlas_entropy"]`, `obs["atlas_match"]`
        The row's spread in the atlas's units, its entropy in bits, and how well the cell fits its best site.
    `obs["atlas_empty"]`
        Cells without any expression. They are not placed, and move no other cell.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> adata.uns["atlas"]["better_than_shuffled"]
    True
    """
    params = {
        "cost": cost,
        "temperature": temperature,
        "relax": relax,
        "smooth": smooth,
        "denoise": denoise,
        "weights": "auto" if isinstance(weights, str) else "equal" if weights is None else "given",
        "density": "equal" if density is None else "given",
        "layer": layer,
        "atlas_layer": atlas_layer,
        "gene_symbols": gene_symbols,
        "atlas_gene_symbols": atlas_gene_symbols,
        "spatial_key": spatial_key,
        "normalize": normalize,
        "tolerance": tolerance,
        "max_iter": max_iter,
        "device": device,
    }
    check_key(key_added)
    check_choice("cost", cost, get_args(Cost))
    check_choice("device", device, ("cpu", "cuda"))
    check_choice("denoise", denoise, ("auto", True, False))
    check_choice("store_plan", store_plan, ("auto", True, False))
    if isinstance(weights, str):
        check_choice("weights", weights, ("auto",))
    options = Options(
        cost=cost,
        temperature=None if temperature == "auto" else positive("temperature", temperature),
        relax=0.0 if relax == "auto" and density is not None else share_or_auto("relax", relax),
        smooth=share_or_auto("smooth", smooth, highest=0.99),
        denoise=None if denoise == "auto" else bool(denoise),
        reweight=isinstance(weights, str),
        tolerance=positive("tolerance", tolerance),
        max_passes=max(1, int(positive("max_iter", max_iter))),
        device=device,
    )
    generator = np.random.default_rng(rng)
    with all_cores():
        cells = Expression.of(adata, layer, normalize, "adata")
        sites = Expression.of(atlas, atlas_layer, normalize, "atlas")
        coordinates, site_weights = coordinates_of(atlas, spatial_key), site_density(atlas, density)
        shared = read_markers(
            adata,
            atlas,
            cells,
            sites,
            markers=markers,
            weights=None if isinstance(weights, str) else weights,
            gene_symbols=gene_symbols,
            atlas_gene_symbols=atlas_gene_symbols,
        )
        cleaned = denoised(shared, cells, generator) if options.may_denoise else None
        if options.denoise and cleaned is None:
            raise ValueError(
                "denoise=True needs 200 cells and 100 varying genes that are not markers. Leave it out."
            )
        if store_plan == "auto":
            store_plan = 4 * adata.n_obs * atlas.n_obs <= _LARGEST_STORED_PLAN
        fit = fit_map(
            shared.cells,
            shared.sites,
            coordinates,
            options,
            generator,
            denoised=cleaned,
            weights=shared.table["weight"].to_numpy(),
            density=site_weights,
            empty=cells.empty,
            with_matrix=bool(store_plan),
        )
    record = {
        "params": {name: value for name, value in params.items() if value is not None},
        **{name: getattr(fit.options, name) for name in ("temperature", "relax", "smooth", "denoise")},
        **solution_record(fit.solution, coordinates, len(shared.cells)),
        **evidence_record(
            shared.table.assign(weight=fit.weights, in_sample_r=fit.in_sample_r), fit.selection
        ),
        "unmatched_markers": shared.unmatched,
        "constant_markers": shared.constant,
        "normalized": {"cells": cells.target > 0, "atlas": sites.target > 0},
        "target_sum": {"cells": cells.target, "atlas": sites.target},
    }
    _report(record, searched=options.temperature is None, n_empty=int(cells.empty.sum()))
    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    write_map(
        adata,
        key_added,
        record,
        plan=fit.plan,
        matrix=fit.matrix,
        placement=fit.placement,
        site_names=atlas.obs_names,
        coordinates=coordinates,
        empty=cells.empty,
        totals=cells.totals if cells.target else None,
    )
    return adata if copy else None


def _report(record: dict, *, searched: bool, n_empty: int) -> None:
    scores = f"held-out r = {record['held_out_r']:.3f}, against {record['shuffled_r']:.3f} for shuffled cells"
    if n_empty:
        logger.warning(
            "%d cells have no expression at all. They are flagged as empty and not placed.", n_empty
        )
    if record.get("better_than_shuffled"):
        logger.info("Mapped at temperature %g: %s.", record["temperature"], scores)
    elif "better_than_shuffled" in record:
        warnings.warn(
            f"This map is no better than shuffled cells, as far as {len(record['markers'])} markers can tell "
            f"({scores}). Do not draw conclusions from it. Check that the cells and the atlas are of the same "
            "tissue and stage, or add markers.",
            stacklevel=3,
        )
    elif searched:
        logger.warning(
            "With one marker none can be held out, so the map is unchecked and its temperature a guess."
        )
    if not record["converged"]:
        warnings.warn(
            f"The solver did not converge: after {record['n_passes']} passes the site marginal is off by "
            f"{record['marginal_error']:.2g}, above the tolerance of {record['params']['tolerance']:g}. "
            "Raise `max_iter` or `temperature`.",
            stacklevel=3,
        )

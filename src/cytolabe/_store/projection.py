"""The slots of projected genes, and what a map's record keeps for projecting them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.lazy import load_annotations
from .._runtime.memory import check_fits
from .._runtime.threads import in_place
from .._spatial.genes.calibration import Blend, Calibration
from .._transport.plan import SUPPORTED_SHARE
from .record import FORMAT_VERSION


def calibration_record(calibration: Calibration | None) -> dict[str, Any]:
    """What a map's record says of projecting genes; without a search, nothing was calibrated."""
    if calibration is None:
        return {"residual_quantiles": np.empty(0)}
    blend = {
        "weights": dict(calibration.blend.weights),
        "residual_quantiles": calibration.blend.residual_quantiles,
        "held_out_r": calibration.blend.held_out_r,
    }
    return {"residual_quantiles": calibration.residual_quantiles, "blend": blend}


def read_blend(record: Mapping[str, Any]) -> Blend | None:
    """The blend that a map chose. Format 1 and maps without a search have none, and give the plan's mean."""
    if "blend" not in record:
        return None
    blend = record["blend"]
    weights = {name: float(weight) for name, weight in blend["weights"].items()}
    return Blend(weights, blend["residual_quantiles"], blend["held_out_r"])


class _OnAllCores(NamedTuple):
    """Fills an array on every core, as the first write to fresh memory takes longer than most passes."""

    array: np.ndarray

    def __setitem__(self, at: tuple[slice, slice], values: np.ndarray) -> None:
        in_place(lambda _, rows: rows, self.array[at], values)


@contextmanager
def in_memory(projected: AnnData, layers: Sequence[str]) -> Iterator[dict[str | None, Any]]:
    """Lend arrays to fill, by layer and under `None` for `X`; then attach them."""
    check_fits(
        4 * projected.n_obs * projected.n_vars * (1 + len(layers)),
        f"{projected.n_vars:,} genes at {projected.n_obs:,} sites",
        "Name fewer `genes`, or write them to disk with `store='genes.zarr'`.",
    )
    outputs = {layer: np.empty(projected.shape, np.float32) for layer in (None, *layers)}
    yield {layer: _OnAllCores(array) for layer, array in outputs.items()}
    projected.X = outputs.pop(None)
    projected.layers.update(outputs)


def write_projection(
    projected: AnnData,
    key: str,
    record: Mapping[str, Any],
    *,
    names: pd.Index,
    mass: np.ndarray,
    reliability: np.ndarray,
    smooth: float,
    corrected: bool,
    target: float,
) -> None:
    """Mark an object of projected genes with where they came from and how far they can be trusted.

    `names` are those by which the map knows the genes.
    """
    projected.obs[f"{key}_mass"] = mass
    projected.obs[f"{key}_supported"] = mass >= SUPPORTED_SHARE * mass.mean()
    projected.var[f"{key}_marker"] = names.isin(record["markers"]["cell_name"])
    projected.var[f"{key}_reliability"] = reliability
    projected.uns["projection"] = {
        "format_version": FORMAT_VERSION,
        "atlas_key": key,
        "fit_id": record["fit_id"],
        **{
            name: record["params"][name]
            for name in ("spatial_key", "library_key")
            if name in record["params"]
        },
        "smooth": smooth,
        "correct": corrected,
        "target_sum": target,
    }


def supported_sites(sites: AnnData) -> np.ndarray:
    """Which sites of a projection receive enough cells; all the sites of anything else."""
    return _projection_column(sites, "obs", "supported", default=True)


def marker_genes(sites: AnnData) -> np.ndarray:
    """Which genes of a projection helped to build the plan."""
    return _projection_column(sites, "var", "marker", default=False)


def reliabilities(sites: AnnData) -> np.ndarray:
    """How far each gene of a projection rises above sampling noise; 1 for the genes of anything else."""
    return _projection_column(sites, "var", "reliability", default=1.0)


def projection_param(sites: AnnData, name: str) -> str | None:
    """The `spatial_key` or `library_key` that a projection's mapping had."""
    return sites.uns.get("projection", {}).get(name)


def _projection_column(sites: AnnData, axis: str, name: str, *, default: float) -> np.ndarray:
    load_annotations(sites)
    table = getattr(sites, axis)
    column = f"{sites.uns.get('projection', {}).get('atlas_key')}_{name}"
    return table[column].to_numpy(type(default)) if column in table else np.full(len(table), default)

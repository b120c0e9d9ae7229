"""Checks of options, made before any work is done."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import psutil
from anndata import AnnData
from numpy.typing import ArrayLike

from ._expression import Expression

_LARGEST_STORED_PLAN = 256 * 2**20


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value that is not among `choices`."""
    if not np.isscalar(value) or value not in choices:
        raise ValueError(f"{name}={value!r} is not one of {', '.join(map(repr, choices))}.")


def entry(table: Any, where: str, name: str, argument: str) -> Any:
    """The column or array that an argument names; `where` is how the message calls `table`."""
    if name not in table:
        raise KeyError(f"{argument}={name!r} is not in {where}, which has {list(table)}.")
    return table[name]


def probability(name: str, value: object) -> float:
    """A number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name}={value!r} must be a probability between 0 and 1, such as 0.9.")
    return float(value)


def check_fits(n_bytes: int, what: str, remedy: str) -> None:
    """Refuse a result that is larger than the machine's free memory."""
    if n_bytes > (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB are free. {remedy}"
        )


def wants_matrix(store_plan: object, n_cells: int, n_sites: int) -> bool:
    """Whether to store the plan as a matrix too."""
    check_choice("store_plan", store_plan, ("auto", True, False))
    n_bytes = 4 * n_cells * n_sites
    if store_plan == "auto":
        return n_bytes <= _LARGEST_STORED_PLAN
    if store_plan:
        remedy = "Leave `store_plan` at 'auto': every function works from the plan's factors."
        check_fits(n_bytes, f"The plan of {n_cells:,} cells by {n_sites:,} sites", remedy)
    return bool(store_plan)


def check_writable(data: Any, *, copy: bool) -> None:
    """The write comes last, so say now that it would fail."""
    if data.isbacked and not isinstance(data, AnnData) and (copy or data.is_view):
        raise ValueError(
            "A backed MuData cannot be copied, nor a view of it written to. Pass the whole object without "
            "`copy`, or read it without `backed`."
        )
    if data.isbacked and data.is_view and not copy:
        raise ValueError(
            "A view of a backed AnnData cannot be written to. Pass `copy=True` to get these cells in memory, "
            "or open the file with `anndata.experimental.read_lazy`."
        )


def copy_of(data: Any) -> Any:
    """An independent object in memory."""
    return data.to_memory(copy=True) if isinstance(data, AnnData) and data.isbacked else data.copy()


def positive(name: str, value: object) -> float:
    """A finite number above 0."""
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name}={value!r} must be a positive number.")
    return float(value)


def share(name: str, value: object, *, highest: float = 1) -> float:
    """A number from 0 to `highest`."""
    if not isinstance(value, Real) or not 0 <= float(value) <= highest:
        raise ValueError(f"{name}={value!r} must be a number from 0 to {highest}.")
    return float(value)


def share_or_auto(name: str, value: object, *, highest: float = 1) -> float | None:
    """A `share`, or `None` for "auto"."""
    return None if isinstance(value, str) and value == "auto" else share(name, value, highest=highest)


def site_density(
    atlas: AnnData, density: str | ArrayLike | None, layer: str | None = None, *, name: str = "density"
) -> np.ndarray:
    """One non-negative number for each site."""
    if density is None:
        return np.ones(atlas.n_obs)
    if isinstance(density, str) and density == "counts" and density not in atlas.obs:
        expression = Expression.of(atlas, layer, False, "atlas")
        if not expression.is_whole:
            raise ValueError(
                "density='counts' needs raw counts in the atlas. Name their layer with `atlas_layer`."
            )
        density = expression.totals
    elif isinstance(density, str):
        density = entry(atlas.obs, "atlas.obs", density, name)
    elif (
        isinstance(density, pd.Series)
        and density.index.is_unique
        and atlas.obs_names.isin(density.index).all()
    ):
        density = density.loc[atlas.obs_names]
    values = np.asarray(density)
    if values.size != atlas.n_obs or values.dtype.kind not in "biuf":
        raise ValueError(
            f"`{name}` has {values.size:,} values of type {values.dtype}. Give one number for each of the "
            f"{atlas.n_obs:,} sites."
        )
    values = values.astype(np.float64).ravel()
    if not (np.isfinite(values).all() and values.min() >= 0 and values.max() > 0):
        raise ValueError(
            f"`{name}` must be finite and not negative, and positive somewhere. Use 0 to close a site."
        )
    return values

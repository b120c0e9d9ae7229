"""Refuse options of `fuse_modalities` that contradict each other, or that would do nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

from anndata import AnnData
from mudata import MuData

from .._fusion.learned.model import Model
from .modalities import Data


def check_data(data: object) -> None:
    """Refuse what holds no cells to fuse."""
    if not isinstance(data, AnnData | MuData):
        raise TypeError(f"data must be an AnnData or a MuData, not {type(data).__name__}.")
    if not data.n_obs:
        raise ValueError("data has no cells.")


def check_descriptions(
    prior: object, prior_rep: str | None, prior_label: str | None, reference: object, reference_key: str
) -> None:
    """Refuse options that describe an object which was not passed."""
    if (prior_rep or prior_label) and not isinstance(prior, AnnData | MuData):
        raise ValueError("`prior_rep` and `prior_label` describe a reference: pass that object as `prior`.")
    if reference is None and reference_key != "fused":
        raise ValueError("`reference_key` names a fusion in `reference`: pass that object too.")
    if reference is not None and not isinstance(reference, AnnData | MuData):
        raise TypeError(f"reference must be an AnnData or a MuData, not {type(reference).__name__}.")


def check_named_modalities(data: Data, fused: Sequence[str], **options: Any) -> None:
    """A misspelt name would otherwise be ignored. Sensors may be described without being fused."""
    names = list(dict.fromkeys([*fused, *(data.mod if isinstance(data, MuData) else data.obsm)]))
    for argument, option in options.items():
        if isinstance(option, Mapping) and (unknown := [name for name in option if name not in names]):
            raise KeyError(f"`{argument}` names modality {unknown[0]!r}; there are {names}.")


def refuse_with_known_sensors(**is_given: bool) -> None:
    """Refuse the options of learned sensors."""
    if given := [name for name in is_given if is_given[name]]:
        raise ValueError(
            f"`{given[0]}` is for learned sensors, but `noise`, `prior`, `observation` or replicates make "
            "these known sensors. Leave out one or the other."
        )


def check_reference_options(model: Model, *, kind: object, n_dims: int | None, normalize: object) -> None:
    """Refuse options that only a new fit could obey."""
    if kind is not None or n_dims is not None or normalize not in ("auto", model.normalizes):
        raise ValueError("`kind`, `n_dims` and `normalize` are fixed by the `reference`. Leave them out.")

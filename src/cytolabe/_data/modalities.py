"""Where an object keeps its modalities: a MuData's `mod`, or an AnnData's `obsm` keys or feature types."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.experimental.backed import Dataset2D
from mudata import MuData

from .._fusion.source import Source, take_rows
from .._matrix.blocks import dense
from .._runtime.messages import preview
from .expression import select_matrix
from .names import as_names

Data: TypeAlias = AnnData | MuData

_FEATURE_TYPES = {"Gene Expression": "rna", "Antibody Capture": "protein", "Peaks": "atac"}
_KIND_IN_NAME = {
    "protein": r"adt|prot|proteins?|cite|antibod(y|ies)",
    "atac": r"(sc|sn)?atac(seq)?|peaks?|accessibility",
    "rna": r"(sc|sn|m)?rna(seq)?|gex|genes?",
}


@dataclass(frozen=True, kw_only=True)
class Modality(Source):
    """A modality with the names of its features; its `kind` is what its feature types or name say, if any."""

    features: pd.Index

    def with_features(self, positions: np.ndarray) -> Self:
        """Only these features, in this order."""
        columns = positions if self.columns is None else self.columns[positions]
        return replace(self, columns=columns, features=self.features[positions])

    def readings(self, cells: np.ndarray) -> np.ndarray:
        """Every reading of some cells, one a row."""
        values = dense(*take_rows([self], [np.flatnonzero(np.isin(self.cells, cells))]))
        return values.astype(np.float64).reshape(-1, len(self.features))


def choose_names(
    data: Data,
    asked: str | Iterable[str] | None,
    *,
    fitted: Sequence[str] | None,
    described: Iterable[Any],
    results: Collection[str],
) -> list[str]:
    """The modalities to fuse: those `asked` for, else those of a reference's fit, else all that `data` has.

    `described` are the options that may name modalities, and `results` the keys of `obsm` that fusions wrote.
    """
    if asked is not None:
        names = list(as_names(asked))
    elif fitted is not None:
        present = {*data.mod} if isinstance(data, MuData) else {*data.obsm, *in_x(data)}
        names = [name for name in fitted if name in present] or list(fitted)
    else:
        named = [name for option in described if isinstance(option, Mapping) for name in option]
        named += [key for key, array in data.obsm.items() if len(array.shape) == 3 and key not in results]
        names = default_names(data, named)
    if not names:
        raise ValueError("There is no modality to fuse.")
    return names


def default_names(data: Data, named: Iterable[str]) -> list[str]:
    """The modalities to fuse when none are asked for; `named` are those that the call or `obsm` point to."""
    if isinstance(data, MuData):
        return list(data.mod)
    named, of_x = list(dict.fromkeys(named)), in_x(data)
    if names := of_x if set(named) <= set(of_x).difference(data.obsm) else named:
        return names
    raise ValueError(f"Say what to fuse: `modalities` takes keys of obsm, which has {list(data.obsm)}.")


def in_x(adata: AnnData) -> list[str]:
    """The modalities that an AnnData's `X` holds: its feature types, or `"X"` for all of it."""
    if not adata.n_vars:
        return []
    return [name for label, name in _FEATURE_TYPES.items() if label in _feature_types(adata)] or ["X"]


def find_modality(data: Data, name: str, *, layer: str | None = None, use_rep: str | None = None) -> Modality:
    """Look up one modality."""
    what = f"Modality {name!r}"
    if isinstance(data, MuData):
        if name not in data.mod:
            raise KeyError(f"{what} is not in this MuData, which has {list(data.mod)}.")
        adata, cells, columns = data.mod[name], _positions(data, name), None
    else:
        adata, cells = data, np.arange(data.n_obs)
        if name in data.obsm and use_rep is None:
            return _from_obsm(adata, name, name, cells, data.n_obs)
        types = _feature_types(data)
        columns = np.flatnonzero([name in (label, _FEATURE_TYPES.get(label)) for label in types])
        if not len(columns):
            if name != "X" and use_rep is None:
                raise KeyError(
                    f"{what} is neither a key of obsm ({list(data.obsm)}) nor one of "
                    f"var['feature_types'] ({list(pd.unique(types))})."
                )
            columns = None
    if use_rep is not None:
        counts = None if isinstance(data, AnnData) or adata.X is None else select_matrix(adata, layer, what)
        return replace(_from_obsm(adata, name, use_rep, cells, data.n_obs), kind="embedding", counts=counts)

    picked = slice(None) if columns is None else columns
    kinds = {_FEATURE_TYPES.get(label) for label in _feature_types(adata)[picked]}
    kind = (kinds.pop() if len(kinds) == 1 else None) or _kind_in(name)
    matrix, features = select_matrix(adata, layer, what), adata.var_names[picked]
    return Modality(name, matrix, cells, data.n_obs, kind, columns=columns, features=features)


def find_modalities(data: Data, places: Mapping[str, Mapping[str, Any]]) -> list[Modality]:
    """Look up each name with its `layer` and `use_rep`. Feature types share one handle on their matrix."""
    embeddings = [place["use_rep"] for place in places.values() if place["use_rep"] is not None]
    if isinstance(data, AnnData) and len(set(embeddings)) < len(embeddings):
        raise ValueError(
            f"Several of the modalities {list(places)} read the same obsm array, which would count twice. "
            "Give each its own: use_rep={modality: key}."
        )
    found, matrices = [], dict[str | None, Any]()
    for name, place in places.items():
        modality = find_modality(data, name, **place)
        if modality.columns is not None:  # a backed X is a new object each time that it is asked for
            modality = replace(modality, matrix=matrices.setdefault(place["layer"], modality.matrix))
        found.append(modality)
    return found


def check_shared_cells(modalities: list[Modality]) -> None:
    """Refuse a modality none of whose cells is in another."""
    held_by = np.bincount(np.concatenate([each.cells for each in modalities]))
    for each in modalities:
        if len(modalities) > 1 and (held_by[each.cells] == 1).all():
            raise ValueError(
                f"Modality {each.name!r} shares no cells with the others. Cells are matched by name: check "
                "obs_names for a prefix or a suffix such as '-1'."
            )


def per_modality(option: Any, name: str) -> Any:
    """An option that is either one value for all modalities or a mapping from their names."""
    return option.get(name) if isinstance(option, Mapping) else option


def _positions(data: MuData, name: str) -> np.ndarray:
    for holder, adata in ((name, data.mod[name]), *data.mod.items()):
        if not adata.obs_names.is_unique:
            repeated = adata.obs_names[adata.obs_names.duplicated()].unique()
            raise ValueError(
                f"Modality {holder!r} has duplicated cell names ({preview(repeated)}), so they cannot be "
                "matched. Make the names unique, in the same way in every modality."
            )
    positions = data.obs_names.get_indexer(data.mod[name].obs_names)
    if (positions < 0).any():
        raise ValueError(f"Modality {name!r} has cells that the MuData does not list. Call its `update()`.")
    return positions


def _from_obsm(adata: AnnData, name: str, key: str, cells: np.ndarray, n_cells: int) -> Modality:
    if key not in adata.obsm:
        raise KeyError(f"Modality {name!r} has no obsm[{key!r}]. Its obsm has {list(adata.obsm)}.")
    matrix: Any = adata.obsm[key]
    matrix = matrix.to_memory() if isinstance(matrix, Dataset2D) else matrix
    names = matrix.columns.astype(str) if isinstance(matrix, pd.DataFrame) else None
    try:
        if names is not None:
            matrix = matrix.to_numpy(np.float64, na_value=np.nan)
        elif matrix.dtype.kind not in "biuf":
            matrix = np.asarray(matrix, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"Modality {name!r} holds values that are not numbers in obsm[{key!r}].") from None
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim > 3 or 0 in matrix.shape:
        raise ValueError(
            f"Modality {name!r} has shape {matrix.shape}. It must be cells x d, or cells x replicates x d."
        )
    features = pd.RangeIndex(matrix.shape[-1]).astype(str) if names is None else names
    return Modality(name, matrix, cells, n_cells, from_obsm=True, features=features)


def _feature_types(adata: AnnData) -> np.ndarray:
    return np.asarray(adata.var.get("feature_types", []), str)


def _kind_in(name: str) -> str | None:
    words = re.split(r"[^a-z]+", name.lower())
    kinds = (
        kind for kind, pattern in _KIND_IN_NAME.items() if any(re.fullmatch(pattern, word) for word in words)
    )
    return next(kinds, None)

"""Where an object keeps its modalities: a MuData's `mod`, or an AnnData's `obsm` keys or feature types."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.experimental.backed import Dataset2D
from mudata import MuData

from .._fusion.modality import Modality
from .._matrix.matrix import Matrix
from .._runtime.messages import logger, preview
from .assay import select_matrix
from .features import feature_types, is_biology, is_tag
from .names import as_names, spellings

Data: TypeAlias = AnnData | MuData

_KIND_OF_TYPE = {
    "Gene Expression": "rna",
    "Antibody Capture": "protein",
    "Protein Expression": "protein",
    "Peaks": "atac",
}
_KIND_IN_NAME = {
    "protein": r"adts?|prot|proteins?|cite(seq)?|antibod(y|ies)|abseq",
    "atac": r"(sc|sn)?atac(seq)?|peaks?|accessibility",
    "rna": r"(sc|sn|m)?rna(seq)?|gex|genes?",
}
# As scvi-tools, CiteFuse and Seurat's exports name them; not "denoised_protein" or "protein_pca".
_PROTEINS_IN_OBSM = rf"(?i)(raw[-_. ])?({_KIND_IN_NAME['protein']})([-_. ](expression|counts?|capture|raw))*"
_TAGS_IN_NAME = (
    r"(?i)(?:^|[^a-z])(?:htos?|cmos?|hash(?:tags?|ing)?|multiplex(?:ing)?|sample.?tags?)(?:$|[^a-z])"
)
_BARCODE_DECORATION = r"^.*?([ACGT]{8,}).*$|^(.*?)(?:[-_.]\d+)?$"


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
        names = _default_names(data, named)
    if not names:
        raise ValueError("There is no modality to fuse.")
    return names


def _default_names(data: Data, named: Iterable[str]) -> list[str]:
    """The modalities to fuse when none are asked for; `named` are those that the call or `obsm` point to."""
    if isinstance(data, MuData):
        reasons = {name: _why_skipped(name, adata) for name, adata in data.mod.items()}
        for name in filter(reasons.get, reasons):
            logger.info("%s: left out, since %s", name, reasons[name])
        return [name for name, reason in reasons.items() if not reason]
    named = list(dict.fromkeys(named))
    of_x = in_x(data)
    if not set(named) <= set(of_x).difference(data.obsm):
        return named
    if not of_x:
        raise ValueError(f"Say what to fuse: `modalities` takes keys of obsm, which has {list(data.obsm)}.")
    return of_x if "protein" in of_x else [*of_x, *_proteins_in_obsm(data)[:1]]


def _why_skipped(name: str, adata: AnnData) -> str:
    has_values = adata.n_vars and (adata.X is not None or len(adata.layers))
    if not has_values:
        return "it holds no matrix"
    is_about_samples = re.search(_TAGS_IN_NAME, name) and _kind_in(name) is None
    return "it holds only tags or controls" if is_about_samples or not _is_biology(adata).any() else ""


def _proteins_in_obsm(adata: AnnData) -> list[str]:
    keys = [key for key in adata.obsm if re.fullmatch(_PROTEINS_IN_OBSM, key)]
    return [key for key in keys if not is_tag(as_names(getattr(adata.obsm[key], "columns", [""]))).all()]


def in_x(adata: AnnData) -> list[str]:
    """The modalities that an AnnData's `X` holds: its feature types, or `"X"` for all of it."""
    if not adata.n_vars:
        return []
    types = set(feature_types(_var(adata))[_is_biology(adata)])
    return list(dict.fromkeys(kind for label, kind in _KIND_OF_TYPE.items() if label in types)) or ["X"]


def find_modality(data: Data, name: str, *, layer: str | None = None, use_rep: str | None = None) -> Modality:
    """Look up one modality."""
    what = f"Modality {name!r}"
    columns = None
    if isinstance(data, MuData):
        if name not in data.mod:
            raise KeyError(f"{what} is not in this MuData, which has {list(data.mod)}.")
        adata = data.mod[name]
        cells = positions_of(data, name)
    else:
        adata = data
        cells = np.arange(data.n_obs)
        if name in data.obsm and use_rep is None:
            return _from_obsm(adata, name, name, cells, data.n_obs)
        if name != "X" and use_rep is None:
            columns = _columns_of_type(adata, name)
    if use_rep is not None:
        has_counts = isinstance(data, MuData) and adata.X is not None and adata.n_vars
        counts = Matrix(select_matrix(adata, layer, what)) if has_counts else None
        return replace(_from_obsm(adata, name, use_rep, cells, data.n_obs), kind="embedding", counts=counts)

    matrix = Matrix(select_matrix(adata, layer, what)).select(columns=columns)
    var = feature_table(adata, matrix)
    kinds = {_KIND_OF_TYPE.get(label) for label in feature_types(var)[is_biology(var)].unique()}
    kind = (kinds.pop() if len(kinds) == 1 else None) or _kind_in(name)
    return Modality(name, matrix, cells, data.n_obs, var.index.to_numpy(object), kind)


def feature_table(adata: AnnData, matrix: Matrix) -> pd.DataFrame:
    """The rows of `var` for a view of `X` or of a layer, under the names that the features go by."""
    return _var(adata) if matrix.columns is None else _var(adata).iloc[matrix.columns]


def _var(adata: AnnData) -> pd.DataFrame:
    names = spellings(adata, None, "data")[0]
    if names.inferred_type == "string":
        return adata.var.set_axis(names)
    return adata.var.set_axis(names.map(lambda name: name.decode() if isinstance(name, bytes) else str(name)))


def _is_biology(adata: AnnData) -> np.ndarray:
    return is_biology(_var(adata))


def _columns_of_type(adata: AnnData, name: str) -> np.ndarray:
    types = feature_types(_var(adata))
    columns = np.flatnonzero(
        types.isin([name, *(label for label, kind in _KIND_OF_TYPE.items() if kind == name)])
    )
    if not len(columns):
        raise KeyError(
            f"Modality {name!r} is neither a key of obsm ({list(adata.obsm)}) nor one of "
            f"var['feature_types'] ({[label for label in types.unique() if label]})."
        )
    return columns


def find_modalities(data: Data, places: Mapping[str, Mapping[str, Any]]) -> list[Modality]:
    """Look up each name with its `layer` and `use_rep`. Feature types share one handle on their matrix."""
    embeddings = [place["use_rep"] for place in places.values() if place["use_rep"] is not None]
    if isinstance(data, AnnData) and len(set(embeddings)) < len(embeddings):
        raise ValueError(
            f"Several of the modalities {list(places)} read the same obsm array, which would count twice. "
            "Give each its own: use_rep={modality: key}."
        )
    found = []
    stores: dict[str | None, Any] = {}
    for name, place in places.items():
        modality = find_modality(data, name, **place)
        if isinstance(data, AnnData) and not modality.from_obsm:
            # A backed X is a new object each time that it is asked for.
            stored = stores.setdefault(place["layer"], modality.matrix.stored)
            modality = replace(modality, matrix=replace(modality.matrix, stored=stored))
        found.append(modality)
    return found


def check_shared_cells(modalities: list[Modality], data: Data) -> None:
    """Refuse a modality none of whose cells is in another."""
    held_by = np.bincount(np.concatenate([each.cells for each in modalities]))
    for each in modalities:
        if len(modalities) > 1 and (held_by[each.cells] == 1).all():
            cause = (
                "their names differ by a prefix or a suffix, such as '-1'. Make `obs_names` agree."
                if _match_when_bare(data.obs_names, each.cells)
                else "the assays are unpaired, measured in different cells, and fusion needs some cells that "
                "were measured in both, under the same name. Fuse each by itself."
            )
            raise ValueError(f"Modality {each.name!r} shares no cells with the others: {cause}")


def _match_when_bare(names: pd.Index, cells: np.ndarray) -> bool:
    """Whether most of these cells, or of the others, have a namesake once prefixes and suffixes are gone."""
    bare = names.str.replace(_BARCODE_DECORATION, r"\1\2", regex=True)
    sides = ((names[cells], bare[cells]), (names.delete(cells), bare.delete(cells)))
    own, other = (bare_side if bare_side.nunique() > len(side) / 2 else side for side, bare_side in sides)
    return max(own.isin(other).mean(), other.isin(own).mean()) > 0.5


def per_modality(option: Any, name: str) -> Any:
    """An option that is either one value for all modalities or a mapping from their names."""
    return option.get(name) if isinstance(option, Mapping) else option


def positions_of(data: MuData, name: str) -> np.ndarray:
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
    return Modality(
        name,
        Matrix(matrix.reshape(len(matrix), -1) if matrix.ndim == 3 else matrix),
        cells,
        n_cells,
        features.to_numpy(object),
        kind="protein" if re.fullmatch(_PROTEINS_IN_OBSM, key) else None,
        from_obsm=True,
        has_replicates=matrix.ndim == 3,
    )


def _kind_in(name: str) -> str | None:
    words = re.split(r"[^a-z]+", name.lower())
    kinds = (
        kind for kind, pattern in _KIND_IN_NAME.items() if any(re.fullmatch(pattern, word) for word in words)
    )
    return next(kinds, None)

"""Modalities as learned sensors read them: their biology alone, matched to a reference if there is one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._fusion.learned.model import Model
from .._fusion.learned.sensor.constants import MAX_RANK
from .._fusion.learned.sensor.observed import KINDS, NOT_COUNTED
from .._fusion.modality import Modality
from .._matrix.matrix import Matrix
from .._matrix.recognise import SAMPLE_ROWS, recognise
from .._runtime.memory import check_fits
from .._runtime.messages import logger, preview
from .._runtime.options import check_choice
from .columns import in_tissue, joined_groupings
from .counts import usual_places
from .features import is_annotation, is_biology
from .modalities import Data, feature_table, per_modality
from .names import as_names, best_match, match_names, spellings


def prepare_assays(
    data: Data,
    modalities: Sequence[Modality],
    *,
    kind: Any,
    batches: Sequence[np.ndarray],
    fitted_features: Mapping[str, pd.Index] | None,
    layer: Any,
    normalize: bool,
    reference: Data | None,
    model: Model | None,
) -> list[Modality]:
    """The modalities as learned sensors read them.

    `batches` holds each cell's code for each batch key. `model` and `fitted_features` are `reference`'s.
    """
    # Each axis of a reading is stored three times: as it is, in the state, and in the scaled state.
    n_axes = sum(min(len(each.features), MAX_RANK) for each in modalities)
    remedy = "Fuse the cells in parts, with the first part as the `reference` of the others."
    check_fits(12 * n_axes * data.n_obs, f"The fusion of {data.n_obs:,} cells", remedy)
    groupings = [*batches, *joined_groupings(data)]
    is_tissue = in_tissue(data)
    prepared = []
    for modality in modalities:
        adata = data.mod[modality.name] if isinstance(data, MuData) else data
        if (asked := per_modality(kind, modality.name)) is not None:
            check_choice(f"kind[{modality.name!r}]", asked, KINDS)
            modality = replace(modality, kind=asked)
        if fitted_features is None:
            modality = _only_biology(modality, adata)
        else:
            modality = _as_fitted(modality, adata, _names_in(reference, modality.name, fitted_features))
        takes_counts = (
            normalize if model is None else model.embedding(modality.name).interpretation.is_counted
        )
        is_x = not modality.from_obsm and per_modality(layer, modality.name) is None
        if takes_counts and is_x and modality.kind not in NOT_COUNTED:
            modality = _counts_if_scaled(modality, adata, needs_counts=model is not None)
        if is_tissue[modality.cells].any():
            modality = modality.with_rows(is_tissue[modality.cells])
        prepared.append(replace(modality, groupings=_groupings(groupings, modality.cells)))
    return prepared


def _counts_if_scaled(modality: Modality, adata: AnnData, *, needs_counts: bool) -> Modality:
    """The same features from a layer of counts or from `raw`, where `X` has lost them."""
    places = list(usual_places(adata, modality.name))
    if not places:
        return modality
    scale = recognise(modality.matrix.sample(SAMPLE_ROWS), may_be_graded=False)
    if scale.has_counts or not (needs_counts or scale.kind == "scaled"):
        return modality
    for what, holder, stored in places:
        columns = np.arange(adata.n_vars)
        if not holder.var_names.equals(adata.var_names):
            columns = match_names(as_names(adata.var_names), as_names(holder.var_names))
        columns = columns if modality.matrix.columns is None else columns[modality.matrix.columns]
        counts = Matrix(stored).select(columns=columns)
        if (columns >= 0).all() and recognise(counts.sample(SAMPLE_ROWS), may_be_graded=False).is_exact:
            logger.info("%s: X holds %s, so the counts are taken from %s", modality.name, scale, what)
            return replace(modality, matrix=counts)
    return modality


def _names_in(reference: Data | None, name: str, fitted_features: Mapping[str, pd.Index]) -> list[pd.Index]:
    """The names of a fit's features, then any others that the reference's `var` has for them."""
    wanted = as_names(fitted_features[name])
    adata = reference.mod.get(name) if isinstance(reference, MuData) else reference
    if adata is None or not adata.n_vars:
        return [wanted]
    first, *others = spellings(adata, None, "reference")
    columns = match_names(wanted, first)
    return [wanted, *(names[columns].where(columns >= 0, None) for names in others)]


def _only_biology(modality: Modality, adata: AnnData) -> Modality:
    """Without controls, tags and annotations; unless it has nothing else, and so was asked for by name."""
    var = (
        pd.DataFrame(index=modality.features) if modality.from_obsm else feature_table(adata, modality.matrix)
    )
    is_kept = is_biology(var)
    if modality.kind in NOT_COUNTED or (modality.kind is None and modality.name != "X"):
        is_kept = is_kept | is_annotation(var.index)  # in an assay of shapes, an area is a feature
    return modality.with_features(np.flatnonzero(is_kept)) if is_kept.any() else modality


def _as_fitted(modality: Modality, adata: AnnData, fitted: list[pd.Index]) -> Modality:
    """With the features of a saved fit, in its order. Those that it lacks count as not measured."""
    wanted = fitted[0]
    modality = _only_biology(modality, adata) if len(modality.features) > len(wanted) else modality
    if np.array_equal(modality.features, wanted):
        return modality
    names = [as_names(modality.features)]
    if not modality.from_obsm:
        columns = slice(None) if modality.matrix.columns is None else modality.matrix.columns
        names += [each[columns] for each in spellings(adata, None, "data")[1:]]
    positions = best_match(fitted, names)
    present = np.flatnonzero(positions >= 0)
    if not len(present):
        raise ValueError(
            f"Modality {modality.name!r} has none of the reference's features. Its own are named like "
            f"{preview(modality.features)}, and the reference's like {preview(wanted)}. Name them alike."
        )
    return replace(
        modality.with_features(positions[present]),
        features=wanted.to_numpy(object),
        present=present if len(present) < len(wanted) else None,
    )


def _groupings(groupings: Sequence[np.ndarray], cells: np.ndarray) -> tuple[np.ndarray, ...]:
    """Those that divide a modality's rows, each once."""
    numbered = (pd.factorize(codes[cells])[0] for codes in groupings)
    usable = (codes.astype(np.uint8) for codes in numbered if 0 < codes.max() <= np.iinfo(np.uint8).max)
    return tuple({codes.tobytes(): codes for codes in usable}.values())

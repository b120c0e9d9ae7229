"""The route of `fuse_modalities` for learned sensors: learn them, or apply a saved fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._fusion.learned.sensor.axes import MAX_RANK
from .._fusion.learned.sensor.embedding import KINDS
from .._runtime.memory import check_fits
from .._runtime.messages import preview
from .._runtime.options import check_choice
from .features import is_control
from .modalities import Data, Modality, per_modality


def prepare_assays(
    data: Data,
    modalities: Sequence[Modality],
    *,
    kind: Any,
    batches: Sequence[np.ndarray],
    fitted_features: Mapping[str, pd.Index] | None,
) -> list[Modality]:
    """The modalities as learned sensors read them.

    `batches` holds each cell's code for each batch key, and `fitted_features` the features of a reference.
    """
    # Each axis of a reading is stored three times: as it is, in the state, and in the scaled state.
    n_axes = sum(min(len(each.features), MAX_RANK) for each in modalities)
    remedy = "Fuse the cells in parts, with the first part as the `reference` of the others."
    check_fits(12 * n_axes * data.n_obs, f"The fusion of {data.n_obs:,} cells", remedy)
    return [
        _of_kind(
            _with_features(each, None if fitted_features is None else fitted_features[each.name]),
            per_modality(kind, each.name),
        )
        for each in modalities
    ]


def _of_kind(modality: Modality, kind: str | None) -> Modality:
    if kind is None:
        return modality
    check_choice(f"kind[{modality.name!r}]", kind, KINDS)
    return replace(modality, kind=kind)


def _with_features(modality: Modality, wanted: pd.Index | None) -> Modality:
    """The modality without vendors' control probes; or with the features of a saved fit, matched by name."""
    kept = np.flatnonzero(~is_control(modality.features))
    if 0 < len(kept) < len(modality.features):
        modality = modality.with_features(kept)
    if wanted is None:
        return modality
    features = modality.features
    if features.equals(wanted):
        return modality
    if len(missing := wanted.difference(features)):
        raise ValueError(
            f"Modality {modality.name!r} lacks {len(missing):,} of the reference's features "
            f"({preview(missing)}). Fit the reference on the features that both have."
        )
    if not (features.is_unique and wanted.is_unique):
        raise ValueError(
            f"Modality {modality.name!r} has duplicated feature names. Call `var_names_make_unique()`."
        )
    return modality.with_features(features.get_indexer(wanted))

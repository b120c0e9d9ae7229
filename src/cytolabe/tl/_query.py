"""How the cells enter a mapping: by batch, by group, or as their fused states."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._expression import Expression
from .._genes import preview
from .._slots.fused import read_fusion
from .._slots.modalities import Data, obs_groups
from ..fusion.predict import predict_features
from ..transport.finish import Sites
from ..transport.mapping import Query
from ._assays import ONLY_ASSAY, Inputs
from ._components import read_components

_SMALLEST_BATCH = 10


def make_query(data: Data, inputs: Inputs, params: Mapping[str, Any]) -> tuple[Query, pd.Index]:
    """The query, and the names of its batches."""
    placed = ~inputs.empty
    batches, names = np.zeros(placed.sum(), int), pd.Index([""])
    if "batch_key" in params:
        codes, names = obs_groups(data, params["batch_key"], "batch_key")
        batches = codes[placed]
        if (small := np.bincount(batches, minlength=len(names)) < _SMALLEST_BATCH).any():
            raise ValueError(
                f"The batches {preview(names[small])} have fewer than {_SMALLEST_BATCH} cells, too few to be "
                "standardised by themselves. Merge or remove them."
            )
    groups = obs_groups(data, params["groupby"], "groupby")[0][placed] if "groupby" in params else None
    denoised, confidence = inputs.denoised, np.ones(len(batches), np.float32)
    if "fused_key" in params:
        denoised, confidence = _fused_markers(data, inputs, params["fused_key"])
    return Query(inputs.values, denoised, inputs.empty, batches, groups, confidence), names


def with_structure(
    query: Query, data: Data, sites: Sites, params: Mapping[str, Any], rng: np.random.Generator
) -> Query:
    """Add what the structure term needs: how alike the cells are in all their genes."""
    if not isinstance(data, AnnData) or sites.slides.any():
        raise ValueError("`structure` needs cells in an AnnData, and an atlas of one slide. Leave it at 0.")
    components, scores, _ = read_components(
        Expression.of(data, params.get("layer"), params["normalize"], "adata"), rng
    )
    return replace(query, features=components.features(scores, sites.coordinates))


def _fused_markers(data: Data, inputs: Inputs, fused_key: str) -> tuple[np.ndarray, np.ndarray]:
    """The markers as each cell's fused state predicts them, and how much of that state was measured."""
    stored, table = read_fusion(data, fused_key), inputs.table
    fusion = stored.fusion[np.flatnonzero(~inputs.empty)]
    values = inputs.values.copy()
    for sensor in fusion.sensors:
        features = stored.features(sensor.name)
        columns = features.unique().get_indexer(table["cell_name"])
        own = table["assay"].isin([sensor.name, ONLY_ASSAY]).to_numpy() & (columns >= 0)
        if own.any():
            decoder = stored.decoder(sensor.name)[np.flatnonzero(~features.duplicated())[columns[own]]]
            values[:, own] = predict_features(fusion, sensor.evidence.observation, decoder)[0]
    measured = fusion.shares.sum(axis=1)
    return values, np.sqrt(measured / np.median(measured), dtype=np.float32)

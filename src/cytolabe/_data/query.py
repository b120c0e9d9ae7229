"""How the cells enter a mapping: by batch, by group, or as their fused states."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._fusion.gaussian.predict import predict_features
from .._runtime.messages import preview
from .._runtime.threads import in_place
from .._spatial.mapping.fit import Query
from .._spatial.tissue import Sites
from .._store.fusion import read_fusion
from .assays import ONLY_ASSAY, Inputs
from .columns import obs_groups
from .modalities import Data

_SMALLEST_BATCH = 10


def make_query(
    data: Data, inputs: Inputs, batches: np.ndarray, batch_names: pd.Index, params: Mapping[str, Any]
) -> Query:
    """The cells as `params` of `map_to_atlas` have them enter."""
    reader, placed = inputs.reader, ~inputs.reader.empty
    sizes = np.bincount(batches[placed], minlength=len(batch_names))
    if "batch_key" in params and (small := sizes < _SMALLEST_BATCH).any():
        raise ValueError(
            f"The batches {preview(batch_names[small])} have fewer than {_SMALLEST_BATCH} cells, too few to "
            "be standardised by themselves. Merge or remove them."
        )

    def read(denoised: bool) -> np.ndarray:
        if not inputs.sampled[placed].all():
            return reader.read(denoised)
        return np.array(inputs.denoised if denoised else inputs.values)

    query = Query(
        sampled=np.flatnonzero(inputs.sampled[placed]),
        values=inputs.values,
        denoised=inputs.denoised,
        read=read,
        tasks=reader.tasks if reader.is_distributable else None,
        empty=reader.empty,
        batches=batches[placed],
        groups=obs_groups(data, params["groupby"], "groupby")[0][placed] if "groupby" in params else None,
        confidence=np.ones(placed.sum(), np.float32),
    )
    return _as_fused(query, data, inputs.table, params["fused_key"]) if "fused_key" in params else query


def with_structure(query: Query, data: Data, inputs: Inputs, sites: Sites, rng: np.random.Generator) -> Query:
    """Add what the structure term needs: how alike the cells are in all their genes."""
    from .components import read_components  # scikit-learn takes a second to import

    if not isinstance(data, AnnData) or sites.slides.any():
        raise ValueError("`structure` needs cells in an AnnData, and an atlas of one slide. Leave it at 0.")
    components, scores, _ = read_components(inputs.reader.assays[0].expression, rng)
    return replace(query, features=components.features(scores, sites.coordinates))


def _as_fused(query: Query, data: Data, table: pd.DataFrame, fused_key: str) -> Query:
    """Denoise the markers to what the fused states predict, and trust each as far as it was measured."""
    stored, placed = read_fusion(data, fused_key), np.flatnonzero(~query.empty)
    decoders = []
    for sensor in stored.fusion.sensors:
        features = stored.features(sensor.name)
        columns = features.unique().get_indexer(table["cell_name"])
        own = table["assay"].isin([sensor.name, ONLY_ASSAY]).to_numpy() & (columns >= 0)
        if own.any():
            decoder = stored.decoder(sensor.name)[np.flatnonzero(~features.duplicated())[columns[own]]]
            decoders.append((own, sensor.evidence.observation, decoder))

    def predict(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        values = values.copy()
        for own, observation, decoder in decoders:
            values[:, own] = predict_features(stored.fusion[cells], observation, decoder)[0]
        return values

    measured = stored.fusion[placed].shares.sum(axis=1)
    return replace(
        query,
        denoised=predict(query.values, placed[query.sampled]),
        read=lambda _: in_place(predict, query.read(False), placed),
        tasks=None,
        confidence=np.sqrt(measured / np.median(measured), dtype=np.float32),
    )

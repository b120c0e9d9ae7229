"""How the cells enter a mapping: by batch, by group, or as their fused states."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from anndata import AnnData

from .._fusion.gaussian.predict import predict_features
from .._fusion.gaussian.regression import Regression
from .._fusion.gaussian.result import Fusion
from .._runtime.messages import preview
from .._spatial.mapping.query import FusedMarkers, Query
from .columns import obs_groups
from .components import read_components
from .inputs import Inputs
from .modalities import Data
from .parts import ONLY_ASSAY

_SMALLEST_BATCH = 10


class FusedFeatures(Protocol):
    """A stored fusion, as far as a mapping reads it."""

    @property
    def fusion(self) -> Fusion:
        """The cells' states."""

    @property
    def names(self) -> list[str]:
        """The modalities."""

    def features(self, name: str) -> pd.Index:
        """A modality's feature names."""

    def decoder(self, name: str) -> Regression:
        """Those features as a function of the state."""


def make_query(
    data: Data, inputs: Inputs, batches: np.ndarray, batch_names: pd.Index, params: Mapping[str, Any]
) -> Query:
    """The cells as `params` of `map_to_atlas` have them enter."""
    versions = {True: inputs.of_all_cells, False: inputs.of_all_cells.as_measured()}
    placed = ~inputs.of_all_cells.empty
    sizes = np.bincount(batches[placed], minlength=len(batch_names))
    if "batch_key" in params and (small := sizes < _SMALLEST_BATCH).any():
        raise ValueError(
            f"The batches {preview(batch_names[small])} have fewer than {_SMALLEST_BATCH} cells, too few to "
            "be standardised by themselves. Merge or remove them."
        )

    def read(denoised: bool) -> np.ndarray:
        if not inputs.sampled[placed].all():
            return versions[denoised].read()
        return np.array(inputs.denoised if denoised else inputs.values)

    def tasks(function: Callable[..., Any], denoised: bool, *per_cell: np.ndarray) -> list[tuple[slice, Any]]:
        return versions[denoised].tasks(function, *per_cell)

    return Query(
        sampled=np.flatnonzero(inputs.sampled[placed]),
        values=inputs.values,
        denoised=inputs.denoised,
        depth=_depths(inputs),
        read=read,
        tasks=tasks if inputs.of_all_cells.is_distributable else None,
        empty=~placed,
        batches=batches[placed],
        groups=obs_groups(data, params["groupby"], "groupby")[0][placed] if "groupby" in params else None,
    )


def _depths(inputs: Inputs) -> np.ndarray | None:
    """Of the sampled cells, in the first assay that has any; a cell that lacks that assay is typical."""
    for _, assay, cells in inputs.of_all_cells.panels:
        if assay.depths is not None:
            measured = assay.depths[~assay.empty]
            depths = np.full(len(inputs.sampled), np.median(measured))
            depths[cells[~assay.empty]] = measured
            return depths[inputs.sampled]
    return None


def with_structure(query: Query, data: Data, inputs: Inputs, rng: np.random.Generator) -> Query:
    """Add what the structure term needs: how alike the cells are in all their genes."""
    tissue = inputs.atlas.tissue
    if not isinstance(data, AnnData) or tissue.slides.any():
        raise ValueError("`structure` needs cells in an AnnData, and an atlas of one slide. Leave it at 0.")
    components, scores, _ = read_components(inputs.of_all_cells.panels[0].assay, rng)
    return replace(query, features=components.features(scores, tissue.coordinates))


def as_fused(query: Query, stored: FusedFeatures, table: pd.DataFrame) -> Query:
    """Add the markers that the fused states predict; a state is trusted as far as it was measured."""
    placed = np.flatnonzero(~query.empty)
    decoders = []
    for sensor in map(stored.fusion.sensor, stored.names):
        features = stored.features(sensor.name)
        columns = features.unique().get_indexer(table["cell_name"])
        own = table["assay"].isin([sensor.name, ONLY_ASSAY]).to_numpy() & (columns >= 0)
        if own.any():
            decoder = stored.decoder(sensor.name)[np.flatnonzero(~features.duplicated())[columns[own]]]
            decoders.append((own, sensor.evidence.observation, decoder))
    if not decoders:
        raise ValueError(
            "`fused_key` does nothing here, as that fusion used none of the markers. Fuse the assays that "
            "hold them, or leave it out."
        )

    def predict(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        values = values.copy()
        for own, observation, decoder in decoders:
            values[:, own] = predict_features(stored.fusion[placed[cells]], observation, decoder)[0]
        return values

    measured = stored.fusion[placed].shares.sum(axis=1)
    confidence = np.sqrt(measured / np.median(measured), dtype=np.float32)
    return replace(query, fused=FusedMarkers(predict, confidence))

"""From each assay's matrix to its readings: learn its sensor, or apply a saved one."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...._matrix.counts import is_counts
from ...._matrix.unlog import recover_counts
from ...._runtime.progress import progress
from ...source import Sample, Source, draw_samples, read_cells
from .embedding import NOT_COUNTED, Embedding, Readings, Transform
from .fit import choose_transform, learn_embedding

logger = logging.getLogger("cytolabe")

_LARGEST_PANEL = 300


def learn_sensors(
    sources: Sequence[Source], priority: np.ndarray, *, normalize: bool, rng: np.random.Generator
) -> tuple[list[Embedding], list[Readings], list[Sample]]:
    """Learn each assay on the cells that come first by `priority`, and read all cells.

    Also returns the samples, whose rows `Embedding.read` takes.
    """
    samples = draw_samples(sources, priority)
    embeddings = []
    for index, source in enumerate(progress(sources, "Learning sensors")):
        embedding, samples[index] = _embed(source, samples[index], normalize=normalize, rng=rng)
        embeddings.append(embedding)
    readings = read_cells(sources, embeddings)
    for index, source in enumerate(sources):
        if (depths := source.depths()) is not None:
            embeddings[index] = replace(embeddings[index], usual_depth=float(np.median(depths[depths > 0])))
            _weigh_by_depth(readings[index], depths, embeddings[index].usual_depth)
    return embeddings, readings, samples


def read_assays(sources: Sequence[Source], embeddings: Sequence[Embedding]) -> list[Readings]:
    """Every cell's reading of each assay, by sensors that were learned on other cells."""
    readings = read_cells(sources, embeddings)
    for source, embedding, own in zip(sources, embeddings, readings, strict=True):
        _weigh_by_depth(own, source.depths(), embedding.usual_depth)
    return readings


def _embed(
    source: Source, sample: Sample, *, normalize: bool, rng: np.random.Generator
) -> tuple[Embedding, Sample]:
    """The embedding, and the sample as it was learned from."""
    values, counts = sample.values, None
    if normalize and source.kind not in NOT_COUNTED:
        counts = values if is_counts(values) else recover_counts(values)
    kind = source.kind or _guess_kind(source, values.shape[1], of_counts=counts is not None)
    if counts is None:
        found, transform = "values", Transform("none")
    else:
        found = "counts" if counts is values else "log-normalised counts"
        values, transform = counts, choose_transform(counts, kind)
    values = transform.prepare(values)
    embedding = learn_embedding(values, kind, transform, rng)
    logger.info(
        "%s: %s, read as %s (transform: %s); %d dimensions of signal",
        *(source.name, found, kind, transform.name, embedding.n_dims),
    )
    return embedding, Sample(sample.cells, values)


def _guess_kind(source: Source, n_features: int, *, of_counts: bool) -> str:
    if source.from_obsm and not of_counts:
        return "embedding"
    if n_features > _LARGEST_PANEL:
        return "rna"
    return "protein" if of_counts else "values"


def _weigh_by_depth(readings: Readings, depths: np.ndarray | None, usual_depth: float) -> None:
    """Take the noise of a user's embedding to fall with depth as counting noise does; in place."""
    if depths is not None and usual_depth:
        readings.precision[:] *= depths / usual_depth
        readings.values[depths == 0] = np.nan

"""From each assay's matrix to its readings: learn its sensor, or apply a saved one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from ...._matrix.counts import row_totals
from ...._matrix.matrix import map_together
from ...._matrix.recognise import SAMPLE_ROWS, recognise
from ...._matrix.scale import Scale
from ...._numerics.blocks import Block
from ...._runtime.messages import logger
from ...._runtime.progress import progress
from ...modality import Modality, check_finite
from . import constants
from .embedding import Embedding, Sums
from .fit import learn_embedding
from .intake import Intake, to_counts
from .interpretation import interpret, interpret_as
from .observed import Observed
from .readings import Readings
from .sample import Sample, draw_rows, take_rows


def learn_sensors(
    modalities: Sequence[Modality], priority: np.ndarray, *, normalize: bool, rng: np.random.Generator
) -> tuple[list[Embedding], list[Readings], list[Sample]]:
    """Learn each assay on the cells that come first by `priority`, and read all cells.

    Also returns the samples, whose rows `Embedding.read` takes.
    """
    drawn = draw_rows(modalities, priority)
    routes = []
    embeddings = []
    samples = []
    for modality in progress(modalities, "Learning sensors"):
        rows, block = drawn.pop(0)
        interpretation = interpret(modality, block, normalize=normalize)
        intake, groups = Intake.of(modality, interpretation).with_outer_join(modality, block, rows)
        is_useful, observed = intake.observe(block, groups[rows])
        # An assay that never detected anything still needs a sensor, which has no axes.
        blank = sparse.csr_array((1, block.shape[1]), dtype=np.float32)
        cells = observed if is_useful.any() else Observed.of(blank, intake.lacking, groups[:1])
        routes.append((intake, groups))
        embeddings.append(learn_embedding(cells, interpretation, rng))
        samples.append(Sample(modality.cells[rows[is_useful]], observed))
    readings = _read_cells(modalities, routes, embeddings)
    for index, modality in enumerate(modalities):
        if (depths := _depths(modality)) is not None:
            embeddings[index] = replace(embeddings[index], usual_depth=float(np.median(depths[depths > 0])))
            _weigh_by_depth(readings[index], depths, embeddings[index].usual_depth)
    return embeddings, readings, samples


def read_assays(modalities: Sequence[Modality], embeddings: Sequence[Embedding]) -> list[Readings]:
    """Every cell's reading of each assay, by sensors that were learned on other cells."""
    routes = [_route(*each) for each in zip(modalities, embeddings, _glance(modalities), strict=True)]
    readings = _read_cells(modalities, routes, embeddings)
    for modality, embedding, own in zip(modalities, embeddings, readings, strict=True):
        if embedding.usual_depth and (depths := _depths(modality)) is not None:
            _weigh_by_depth(own, depths, embedding.usual_depth)
    return readings


def _route(
    modality: Modality, embedding: Embedding, sample: tuple[np.ndarray, Block]
) -> tuple[Intake, np.ndarray]:
    rows, block = sample
    intake = Intake.of(modality, interpret_as(embedding.interpretation, modality, block))
    return intake.with_outer_join(modality, block, rows, embedding.detections, len(embedding.seen))


def _glance(modalities: Sequence[Modality]) -> list[tuple[np.ndarray, Block]]:
    """Some rows of each modality and their values. Only to see every batch does that take a whole pass."""
    size = constants.QUERY_SAMPLE_CELLS
    if any(modality.groupings for modality in modalities):
        rows = [np.arange(0, len(each.cells), -(-len(each.cells) // size)) for each in modalities]
        return list(zip(rows, take_rows(modalities, rows), strict=True))
    blocks = [modality.matrix.sample(size) for modality in modalities]
    for modality, block in zip(modalities, blocks, strict=True):
        check_finite(modality.name, block)
    return [(np.arange(block.shape[0]), block) for block in blocks]


def _read_cells(
    modalities: Sequence[Modality],
    routes: Sequence[tuple[Intake, np.ndarray]],
    embeddings: Sequence[Embedding],
) -> list[Readings]:
    """Every cell's reading of each modality; NaN where it lacks that modality."""
    sums = [Sums.missing(modalities[0].n_cells, each.n_dims) for each in embeddings]
    for index, rows, (is_useful, part) in map_together(
        [modality.matrix for modality in modalities],
        [partial(_sum, intake, each) for (intake, _), each in zip(routes, embeddings, strict=True)],
        per_row=[(groups,) for _, groups in routes],
        description="Reading " + ", ".join(modality.name for modality in modalities),
    ):
        sums[index].fill(modalities[index].cells[rows][is_useful], part)
    readings = [embedding.finish(sums.pop(0)) for embedding in embeddings]
    for (intake, _), embedding, own in zip(routes, embeddings, readings, strict=True):
        _report(intake, embedding, own)
    return readings


def _sum(intake: Intake, embedding: Embedding, block: Block, groups: np.ndarray) -> tuple[np.ndarray, Sums]:
    is_useful, observed = intake.observe(block, groups)
    return is_useful, embedding.sum(observed)


def _report(intake: Intake, embedding: Embedding, readings: Readings) -> None:
    notes = [f"{embedding.n_dims} dimensions of signal"]
    if n_lacking := intake.lacking.any(axis=0).sum():
        notes.append(f"{n_lacking:,} of {intake.lacking.shape[1]:,} features left out of some or all batches")
    if n_partial := np.count_nonzero(readings.panel):
        notes.append(f"{n_partial:,} cells with a smaller panel")
    logger.info(
        "%s: %s, read as %s (transform: %s); %s",
        intake.name,
        intake.interpretation.scale,
        embedding.kind,
        embedding.feature_scale["transform"],
        "; ".join(notes),
    )


def _depths(modality: Modality) -> np.ndarray | None:
    """Each cell's total in the matrix behind an embedding, if that holds counts on any scale."""
    if modality.counts is None:
        return None
    scale = recognise(modality.counts.sample(SAMPLE_ROWS), may_be_graded=False)
    if not scale.is_exact:
        return None
    depths = np.zeros(modality.n_cells)
    for rows, totals in modality.counts.map(partial(_totals, modality.name, scale)):
        depths[modality.cells[rows]] = totals
    return depths if depths.any() else None


def _totals(name: str, scale: Scale, block: Block) -> np.ndarray:
    return row_totals(to_counts(name, block, scale))


def _weigh_by_depth(readings: Readings, depths: np.ndarray, usual_depth: float) -> None:
    """Take the noise of a user's embedding to fall with depth as counting noise does; in place."""
    readings.precision[:] *= depths / usual_depth
    readings.values[depths == 0] = np.nan

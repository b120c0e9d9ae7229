"""Modalities' matrices, read in row blocks and put in the order of the cells being fused."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._matrix.blocks import Result, map_row_blocks
from .._matrix.counts import is_counts, row_totals, stored_values
from .._matrix.unlog import Tally, undo_log
from .._numerics.blocks import Block
from .learned.sensor import constants
from .learned.sensor.embedding import Embedding, Readings, has_evidence, is_measured

_SAMPLE_CELLS = constants.SAMPLE_CELLS


class Sample(NamedTuple):
    """Some cells' positions, and their rows."""

    cells: np.ndarray
    values: Block


@dataclass(frozen=True)
class Source:
    """One modality's data.

    Attributes
    ----------
    matrix
        Dense, sparse, backed or Dask, in the user's own row order; `columns` picks from it, in that order.
    cells
        For each row, its position among the `n_cells` being fused.
    kind
        `"rna"`, `"atac"`, `"protein"`, `"values"`, `"embedding"`, or None to judge from the values.
    from_obsm
        Values that are not counts are an embedding already.
    counts
        Where `matrix` is an embedding: the matrix it came from, which may tell each cell's depth.
    """

    name: str
    matrix: Any
    cells: np.ndarray
    n_cells: int
    kind: str | None = None
    from_obsm: bool = False
    columns: np.ndarray | None = None
    counts: Any = None

    @property
    def has_replicates(self) -> bool:
        """Whether the matrix is cells x replicates x d."""
        return len(self.matrix.shape) == 3

    def map(self, function: Callable[[Block], Result]) -> Iterator[tuple[np.ndarray, Result]]:
        """Yield each block's cells, and `function` of its values."""
        return ((cells, result) for _, cells, result in _map_together([self], [function]))

    def depths(self) -> np.ndarray | None:
        """Each cell's total in `counts`, if those are counts, raw or log-normalised."""
        if self.counts is None:
            return None
        totals, tally = np.zeros(self.n_cells), np.zeros(2, int)
        for cells, found in replace(self, matrix=self.counts, columns=None).map(_totals_of_counts):
            if found is None:
                return None
            totals[cells] = found[0]
            tally += found[1]
        return totals if totals.any() and _are_counts(*tally) else None


def take_rows(sources: Sequence[Source], rows: Sequence[np.ndarray]) -> list[Block]:
    """Some distinct rows of each source, in memory."""
    masks = [np.isin(np.arange(len(source.cells)), own) for source, own in zip(sources, rows, strict=True)]
    parts: list[list[Block]] = [[] for _ in sources]
    for index, _, part in _map_together(sources, [_whole] * len(sources), masks):
        parts[index].append(part)
    return [_stack(parts.pop(0))[np.argsort(np.argsort(own))] for own in rows]


def draw_samples(sources: Sequence[Source], priority: np.ndarray) -> list[Sample]:
    """Of each source, the measured cells that come first by `priority`."""
    most = min(_SAMPLE_CELLS, constants.SAMPLE_CELLS)
    orders, samples = [np.argsort(priority[source.cells]) for source in sources], []
    firsts = take_rows(sources, [order[:most] for order in orders])
    for source, order, values in zip(sources, orders, firsts, strict=True):
        is_useful = partial(has_evidence, kind=source.kind)
        if len(order) > most and is_useful(values).mean() < 0.5:
            order = order[np.concatenate([useful for _, useful in source.map(is_useful)])[order]]
            (values,) = take_rows([source], [order[:most]])
        measured = is_measured(values)
        if not measured.any():
            raise ValueError(f"Modality {source.name!r} has no measured cell. Leave it out of `modalities`.")
        cells = source.cells[order[:most]]
        samples.append(Sample(cells, values) if measured.all() else Sample(cells[measured], values[measured]))
    return samples


def read_cells(sources: Sequence[Source], embeddings: Sequence[Embedding]) -> list[Readings]:
    """Every cell's reading of each source; NaN where it lacks that modality."""
    readings = [Readings.missing(sources[0].n_cells, each.n_dims) for each in embeddings]
    tallies = np.zeros((len(sources), 2), int)
    for index, cells, (part, tally) in _map_together(sources, [partial(_read, each) for each in embeddings]):
        readings[index].values[cells] = part.values
        readings[index].precision[cells] = part.precision
        tallies[index] += tally
    for source, (exact, inexact) in zip(sources, tallies, strict=True):
        if not _are_counts(exact, inexact):
            raise ValueError(
                f"Modality {source.name!r} does not hold counts in {inexact:,} cells, but the fit was made "
                "on counts. Pass the raw counts, with `layer` if they are not in X."
            )
    return readings


def _map_together(
    sources: Sequence[Source],
    functions: Sequence[Callable[[Block], Result]],
    masks: Sequence[np.ndarray] = (),
) -> Iterator[tuple[int, np.ndarray, Result]]:
    """Yield a source's index, a block's cells, and its function of that block's rows within its mask.

    Sources that are columns of one matrix share one pass over it.
    """
    for matrix in {id(source.matrix): source.matrix for source in sources}.values():
        group = [index for index, source in enumerate(sources) if source.matrix is matrix]
        jobs = [(functions[index], sources[index].name, sources[index].columns) for index in group]
        for rows, results in map_row_blocks(
            partial(_on_block, jobs),
            matrix.reshape(len(matrix), -1) if len(matrix.shape) == 3 else matrix,
            *(masks[index] for index in group if masks),
            description="Reading " + ", ".join(sources[index].name for index in group),
        ):
            for index, result in zip(group, results, strict=True):
                yield index, sources[index].cells[rows], result


def _on_block(
    jobs: Sequence[tuple[Callable[[Block], Result], str, np.ndarray | None]], block: Block, *masks: np.ndarray
) -> list[Result]:
    results = []
    for index, (function, name, columns) in enumerate(jobs):
        own = block[masks[index]] if masks else block
        own = own if columns is None else own[:, columns]
        if np.isinf(stored_values(own)).any():
            raise ValueError(f"Modality {name!r} holds infinite values. Use NaN for 'not measured'.")
        results.append(function(own))
    return results


def _stack(parts: list[Block]) -> Block:
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


def _whole(block: Block) -> Block:
    return block


def _read(embedding: Embedding, block: Block) -> tuple[Readings, Tally]:
    block, tally = (block, Tally(0, 0)) if embedding.transform.name == "none" else _as_counts(block)
    return embedding.read(block), tally


def _totals_of_counts(block: Block) -> tuple[np.ndarray, Tally] | None:
    if (stored_values(block) < 0).any():
        return None
    counts, tally = _as_counts(block)
    return row_totals(counts), tally


def _as_counts(block: Block) -> tuple[Block, Tally]:
    return (block, Tally(0, 0)) if is_counts(block) else undo_log(block)


def _are_counts(exact: int, inexact: int) -> bool:
    """Allows twice the inexact rows that a sample may have, so that a fit does not refuse its own cells."""
    return inexact <= 0.1 * exact

"""Bring batches onto each other, or onto a reference, without assuming that they hold the same cell types.

Each batch's moves are learned on a sample of its cells, against the batches that were corrected before it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ..._numerics.sampling import sample
from ..._runtime.messages import logger, preview
from ..._runtime.progress import progress
from . import constants
from .layout import joint_sample, presence
from .move import Move, apply_moves, learn_moves
from .sensor.completion import complete_readings
from .sensor.readings import Readings


@dataclass(frozen=True)
class Batches:
    """Each cell's batch under one `key`, as a position in `names`."""

    key: str
    codes: np.ndarray
    names: list[str]

    def pick(self, cells: np.ndarray) -> "Batches":
        """Those of some cells."""
        return replace(self, codes=self.codes[cells])

    def members(self) -> dict[str, np.ndarray]:
        """Each batch's cells, the largest batch first."""
        sizes = np.bincount(self.codes, minlength=len(self.names))
        cells = np.split(np.argsort(self.codes, kind="stable"), np.cumsum(sizes)[:-1])
        return {self.names[code]: cells[code] for code in np.argsort(-sizes, kind="stable")}


@dataclass(frozen=True)
class Correction:
    """The batches under one `key`: each one's move of each modality.

    Cells are compared as `readings side by side @ metric`. Plain shifts need no metric.
    """

    key: str
    metric: np.ndarray | None
    moves: Mapping[str, Sequence[Move]]


def correct_batches(
    readings: Sequence[Readings],
    batches: Sequence[Batches],
    signal_fractions: Sequence[float],
    *,
    known: Sequence[Correction] = (),
    anchors: Sequence[Readings] = (),
    rng: np.random.Generator,
) -> list[Correction]:
    """Correct `readings` in place, key by key, and return the `known` corrections with what was learned.

    A batch that `known` names is moved as it was. Others go onto the `anchors`, or else onto the largest.
    """
    if len(known) == len(batches) == 1:  # the column may go by another name than in the reference
        known = [replace(known[0], key=batches[0].key)]
    corrections = {each.key: each for each in known}
    # Few large batches, such as sites, are known best, and so go before the many small ones within them.
    for each in sorted(batches, key=lambda each: (len(each.names), each.key)):
        corrections.setdefault(each.key, Correction(each.key, None, {}))
    by_key = {each.key: each for each in batches}
    keys = [key for key in corrections if key in by_key]
    for position, key in enumerate(keys):
        if not set(by_key[key].names) <= corrections[key].moves.keys():
            if corrections[key].metric is None:
                metric = _metric(anchors or readings, signal_fractions, rng)
                corrections[key] = replace(corrections[key], metric=metric)
            pending = [corrections[each] for each in keys[position:]]
            corrections[key] = _learn(pending, readings, by_key, anchors, rng)
        apply_corrections([corrections[key]], readings, batches)
    return list(corrections.values())


def apply_corrections(
    corrections: Sequence[Correction], readings: Sequence[Readings], batches: Sequence[Batches]
) -> None:
    """Move the readings of the batches that `corrections` know, in place."""
    by_key = {each.key: each for each in batches}
    for correction in corrections:
        for name, cells in by_key[correction.key].members().items():
            if name in correction.moves:
                apply_moves(correction.moves[name], readings, cells, correction.metric)


def _metric(readings: Sequence[Readings], fractions: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """Each modality counts by the share of its variance that is signal."""
    blocks = []
    for each, fraction in zip(readings, fractions, strict=True):
        cells = np.flatnonzero(each.precision > 0)
        values = each.values[cells[sample(len(cells), rng)]].astype(np.float64)
        values -= values.sum(axis=0) / max(len(values), 1)
        # No axis varies less than the noise, which is 1, however few cells show it.
        variances, axes = np.linalg.eigh(values.T @ values / max(len(values), 1))
        variances = np.maximum(variances, 1)
        wanted = variances**constants.MATCHING_POWER
        blocks.append(axes * np.sqrt(max(fraction, 1e-3) * wanted / wanted.sum() / variances) @ axes.T)
    return linalg.block_diag(*blocks).astype(np.float32)


def _learn(
    pending: Sequence[Correction],
    readings: Sequence[Readings],
    batches: Mapping[str, Batches],
    anchors: Sequence[Readings],
    rng: np.random.Generator,
) -> Correction:
    """The first of the `pending` corrections, with the batches that it lacks."""
    correction = pending[0]
    assert correction.metric is not None
    members = batches[correction.key].members()
    samples = _sample_batches(
        readings, {name: members[name] for name in members if name not in correction.moves}, rng
    )
    chosen = np.concatenate(list(samples.values()))
    sampled = [each.pick(chosen) for each in readings]
    # What the stored corrections will remove must not be learned a second time.
    apply_corrections(pending, sampled, [each.pick(chosen) for each in batches.values()])
    pool = complete_readings(list(map(_stack, anchors, sampled)) if anchors else sampled, rng)

    moves = dict(correction.moves)
    unmatched = []
    n_done = len(pool[0].values) - len(chosen)
    for name in progress(samples, "Correcting batches"):
        cells = n_done + np.arange(len(samples[name]))
        others = joint_sample(presence(pool)[:n_done], rng.permutation(n_done), 2 * constants.MATCHED_CELLS)
        moves[name], is_matched = learn_moves(
            [each.pick(cells) for each in pool],
            [each.pick(np.flatnonzero(others)) for each in pool],
            correction.metric,
            rng,
        )
        apply_moves(moves[name], pool, cells, correction.metric)
        n_done += len(cells)
        if not is_matched:
            unmatched.append(name)
    if unmatched:
        logger.warning(
            "In obs[%r], %s could not be matched to the other cells, and stayed uncorrected: too few cells, "
            "or no cell type in common.",
            *(correction.key, preview(unmatched)),
        )
    return replace(correction, moves=moves)


def _sample_batches(
    readings: Sequence[Readings], members: Mapping[str, np.ndarray], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Some cells of each batch; fewer where there are very many batches."""
    present = presence(readings)
    most = np.clip(
        constants.JOINT_CELLS // len(members), constants.FEWEST_MATCHED_CELLS, constants.MATCHED_CELLS
    )
    return {
        name: cells[joint_sample(present[cells], rng.permutation(len(cells)), most)]
        for name, cells in members.items()
    }


def _stack(anchors: Readings, cells: Readings) -> Readings:
    return replace(
        cells,
        values=np.vstack([anchors.values, cells.values]),
        precision=np.concatenate([anchors.precision, cells.precision]),
        panel=np.concatenate([anchors.panel, cells.panel]),
    )

"""The saved form of batch corrections. The names in quotes are the file format."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._fusion.learned.batches import Correction
from .._fusion.learned.move import Move


def corrections_entries(corrections: Sequence[Correction]) -> dict[str, Any]:
    """Corrections and modalities are numbered, since a user's names may not be fit to save."""
    return {
        str(position): {
            "key": correction.key,
            "names": np.array(list(correction.moves), object),
            "metric": correction.metric,
            "modalities": {
                str(index): _moves_entries(moves)
                for index, moves in enumerate(zip(*correction.moves.values(), strict=True))
            },
        }
        for position, correction in enumerate(corrections)
    }


def read_corrections(entries: Mapping[str, Any]) -> list[Correction]:
    """What `corrections_entries` wrote."""
    corrections = []
    for each in _in_order(entries):
        moves = zip(*map(_read_moves, _in_order(each["modalities"])), strict=True)
        corrections.append(
            Correction(each["key"], each["metric"], dict(zip(each["names"], moves, strict=True)))
        )
    return corrections


def read_offsets(key: str, calibrations: Sequence[Mapping[str, Any]]) -> list[Correction]:
    """Format 1 had one key, and one offset for each batch and modality."""
    offsets = [dict(zip(each["batch_names"], each["batch_offsets"], strict=True)) for each in calibrations]
    widths = [each["anchors"].shape[1] for each in calibrations]
    moves = {
        name: [
            Move.by(own.get(name, np.zeros(width)), sum(widths))
            for own, width in zip(offsets, widths, strict=True)
        ]
        for name in dict.fromkeys(name for own in offsets for name in own)
    }
    return [Correction(key, None, moves)] if moves else []


def _in_order(numbered: Mapping[str, Any]) -> list[Any]:
    return [numbered[str(position)] for position in range(len(numbered))]


def _moves_entries(moves: Sequence[Move]) -> dict[str, np.ndarray]:
    """All batches in a few arrays: a store is slow to write many small ones."""
    return {
        "n_states": np.array([len(each.states) for each in moves]),
        "states": np.vstack([each.states for each in moves]),
        "shifts": np.vstack([each.shifts for each in moves]),
        "n_clusters": np.array([len(each.clusters) for each in moves]),
        "clusters": np.vstack([each.clusters for each in moves]),
        "rescaling": np.stack([each.rescaling for each in moves]),
    }


def _read_moves(entries: Mapping[str, np.ndarray]) -> list[Move]:
    states = np.split(entries["states"], np.cumsum(entries["n_states"])[:-1])
    shifts = np.split(entries["shifts"], np.cumsum(entries["n_states"])[:-1])
    clusters = np.split(entries["clusters"], np.cumsum(entries["n_clusters"])[:-1])
    return [Move(*each) for each in zip(states, shifts, clusters, entries["rescaling"], strict=True)]

"""The peers' scores. They take long, so each is kept in a file as soon as it is known."""

import json
from functools import cache, partial
from pathlib import Path

import numpy as np

from .data import MARKER_COUNTS, TISSUES, draw_markers, embryo, held_out_r, with_components
from .peers import settings_to_try

_TUNING_DRAWS = 2


def peer_scores(peer: str, folder: Path, kept_in: Path, n_draws: int) -> dict[tuple[str, int], list[float]]:
    """By tissue and number of markers: each draw's score, at the setting that is best on the first two."""
    kept_in.mkdir(exist_ok=True)
    store = kept_in / f"{peer}.json"
    known = json.loads(store.read_text()) if store.exists() else {}

    @cache
    def tissue(name: str) -> tuple:
        cells, atlas = embryo(folder, name)
        return with_components(cells), atlas

    def score(call: partial, name: str, count: int, draw: int) -> float:
        key = f"{call.func.__name__} {call.keywords} {name} {count} {draw if count else 0}"
        if key not in known:
            cells, atlas = tissue(name)
            markers = draw_markers(atlas, count, draw)
            known[key] = held_out_r(call(cells, atlas[:, markers].copy()), cells, atlas, markers)
            store.write_text(json.dumps(known, indent=0))
        return known[key]

    best = {
        (name, count): max(
            settings_to_try(peer, name),
            key=lambda call: np.mean([score(call, name, count, draw) for draw in range(_TUNING_DRAWS)]),
        )
        for name in TISSUES
        for count in MARKER_COUNTS
    }
    by_draw = [{task: score(call, *task, draw) for task, call in best.items()} for draw in range(n_draws)]
    return {task: [row[task] for row in by_draw] for task in best}

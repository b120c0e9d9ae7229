"""How well tissues are reconstructed."""

from argparse import Namespace
from functools import partial

import anndata as ad
import numpy as np

import cytolabe as cyl

from ..mapping.data import load, normalized
from ..measure import show
from . import peers
from .data import (
    MARKER_COUNTS,
    TISSUES,
    draw_markers,
    embryo,
    held_out_r,
    intestine,
    with_components,
    zone_order,
)
from .peer_accuracy import peer_scores


def reconstruct(cells: ad.AnnData, sites: ad.AnnData, rng: int = 0) -> np.ndarray:
    cyl.tl.reconstruct_tissue(cells, sites, rng=rng)
    return cyl.get.plan(cells)


def ours(arguments: Namespace) -> None:
    """Default settings; each draw has its own seed, which is all that varies when there is no marker."""
    cases = {name: embryo(arguments.data, name) for name in TISSUES}
    whole = load(arguments.data, "fly")[1]
    cases["bdtnp, other rows"] = ad.AnnData(whole.X[1::3], var=whole.var[[]]), cases["bdtnp"][1]
    cases |= {f"{name}, all sites": embryo(arguments.data, name, step=1) for name in TISSUES}
    for name in arguments.tissues or cases:
        cells, atlas = cases[name]
        logged = normalized(cells)
        scores = np.empty((arguments.draws, len(MARKER_COUNTS)))
        for draw, column in np.ndindex(scores.shape):
            markers = draw_markers(atlas, MARKER_COUNTS[column], draw)
            plan = reconstruct(cells, atlas[:, markers], draw)
            scores[draw, column] = held_out_r(plan, logged, atlas, markers)
        _show_draws(f"cytolabe, {name}", scores)


def of_peers(arguments: Namespace) -> None:
    for peer in ("novoSpaRc", "moscot"):
        scores = peer_scores(peer, arguments.data, arguments.keep, arguments.draws)
        for name in TISSUES:
            _show_draws(f"{peer}, {name}", np.array([scores[name, count] for count in MARKER_COUNTS]).T)


def villus(arguments: Namespace) -> None:
    cells, sites = intestine(arguments.data)
    prepared = with_components(cells)
    results = {
        "cytolabe, by seed": [
            zone_order(reconstruct(cells, sites, seed), cells) for seed in range(arguments.draws)
        ]
    }
    calls = {
        "novoSpaRc": [partial(peers.novosparc, alpha=0, neighbors=k) for k in (5, 10)],
        "moscot": [partial(peers.moscot, alpha=1)],
    }
    for peer, variants in calls.items():
        results[f"{peer}, by setting"] = [
            zone_order(call(prepared, sites, epsilon=epsilon), cells)
            for call in variants
            for epsilon in (1e-3, 1e-2, 3e-2, 1e-1)
        ]
    rows = [{"method": name, "best": np.nanmax(r), "worst": np.nanmin(r)} for name, r in results.items()]
    show("Intestine: |Spearman| with the zones", rows)


def _show_draws(title: str, scores: np.ndarray) -> None:
    """`scores` is draws by numbers of markers."""
    rows = [
        {"markers": count, "mean r": column.mean(), "by draw": " ".join(f"{r:.3f}" for r in column)}
        for count, column in zip(MARKER_COUNTS, scores.T, strict=True)
    ]
    show(title, rows)

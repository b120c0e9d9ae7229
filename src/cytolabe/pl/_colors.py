"""The colours of all the plots."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

STAIN = LinearSegmentedColormap.from_list("stain", ["#ece9e2", "#b7b5d8", "#6655a8", "#23104f"])
UNSUPPORTED = (0.62, 0.62, 0.62, 1.0)

# An overlay of one, two or three genes, and the brightness of a site that has none of them.
CHANNELS = {1: ("#00e650",), 2: ("#ff28dc", "#00e650"), 3: ("#ff2800", "#00b400", "#1450ff")}
UNSTAINED = 0.1
# What all the genes share has a colour of its own: added up, it would be grey, or white on a white page.
SHARED = {1: "#00e650", 2: "#f0b400", 3: "#f0aa82"}
UNSUPPORTED_IN_OVERLAY = (0.88, 0.88, 0.88, 1.0)  # paler than any grey that three genes can mix

SCORE_STYLES: dict[str, dict[str, Any]] = {
    "in_sample_r": {"color": "#e8a33d", "label": "mapped on (not evidence)"},
    "held_out_r": {"color": "#4b3a96", "label": "held out"},
    "attainable_r": {"color": "#2a9d8f", "label": "held out, the atlas's own sites"},
    "shuffled_r": {"color": "#9a9a9a", "label": "held out, shuffled cells"},
}

_LEAST_RELIABILITY = 0.04  # so that pure noise takes up a fifth of the scale

PRIOR_COLOR = "0.55"
FUSED_COLOR = "0.1"
_OKABE_ITO = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")


def modality_colors(names: Iterable[str]) -> dict[str, str]:
    """One colour for each modality, the same in every plot of a result."""
    return {name: _OKABE_ITO[index % len(_OKABE_ITO)] for index, name in enumerate(names)}


def color_limits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of each row's colour scale: the 1st and the 99th percentile of its finite values."""
    if not values.size:
        return np.zeros(len(values)), np.ones(len(values))
    # With any NaN, numpy's own percentiles loop over the rows.
    is_finite = np.isfinite(values)
    ordered = np.sort(np.where(is_finite, values, np.nan), axis=1)
    ranks = np.outer([0.01, 0.99, 1], (is_finite.sum(axis=1) - 1).clip(0))
    below, above = (ordered[np.arange(len(values)), f(ranks).astype(int)] for f in (np.floor, np.ceil))
    low, high, top = np.nan_to_num(below + (above - below) * (ranks % 1))
    # A rare gene still shows, and the rounding errors of a flat one do not.
    flat = low + 1e-4 * abs(low)
    return low, np.select([high > flat, top > flat, low == 0], [high, top, 1], low + abs(low))


def expression_limits(
    values: np.ndarray, reliability: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """`color_limits` that span at least a doubling, and more for noise, so that flat looks flat."""
    low, high = color_limits(values)
    low = np.where(low > 0, np.minimum(low, high / 2), low)
    return low, low + (high - low) / np.sqrt(np.maximum(reliability, _LEAST_RELIABILITY))

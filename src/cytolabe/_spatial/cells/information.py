"""How much a cell's expression says about its position, in bits."""

import numpy as np
from scipy.special import entr, softmax

from ..._transport.plan import Plan
from ..tissue import Tissue
from .constants import MOST_BINS
from .positions import Positions

_LOGITS_FOR_MARKERS = 500_000  # they are gone over once for each marker


def bits(shares: np.ndarray) -> np.ndarray:
    """The entropy of each distribution along the last axis."""
    return entr(shares).sum(axis=-1) / np.log(2)


def bits_per_axis(posterior: Plan, prior: np.ndarray, tissue: Tissue) -> np.ndarray:
    """The information about each coordinate alone, in bins about as wide as the sites are apart."""
    result = []
    for axis in tissue.coordinates.T:
        n_bins = int(np.clip(np.ptp(axis) / tissue.spacing + 1, 1, MOST_BINS))
        edges = np.histogram_bin_edges(axis, n_bins)[1:-1]
        members = np.eye(n_bins, dtype=np.float32)[np.digitize(axis, edges)]
        result.append(bits(prior @ members) - bits(posterior.apply(members)).mean())
    return np.array(result)


def bits_per_marker(posterior: Plan, sharpness: float, n_markers: int) -> np.ndarray:
    """How much a cell's entropy rises when each marker is left out of the comparison."""
    n_cells, n_sites = posterior.shape
    most_cells = int(np.clip(_LOGITS_FOR_MARKERS // n_sites, 20, 200))
    cells = posterior.cell_factors[:: -(-n_cells // most_cells)].astype(posterior.dtype)
    logits = cells @ posterior.site_factors.T + posterior.bias
    with_all = bits(softmax(logits, axis=1)).mean()
    result = np.empty(n_markers)
    for marker in range(-n_markers, 0):  # any factors of the structure term come first
        factors = posterior.site_factors[:, marker]
        own_part = np.outer(cells[:, marker], factors) - factors**2 / np.float32(4 * sharpness)
        result[marker] = bits(softmax(logits - own_part, axis=1)).mean()
    return result - with_all


def split_doubt(
    positions: Positions, doubt: float, thinning: tuple[np.ndarray, np.ndarray] | None
) -> dict[str, float]:
    """Split `doubt`, the cells' mean entropy, into the atlas's ambiguity, counting noise and the rest.

    `thinning` holds some cells' points from all their counts and from half. Halving doubles the variance
    of counting noise, so what it adds is what was there.
    """
    ambiguity = min(positions.bits_of_doubt(positions.stand_ins(0)), doubt)
    if thinning is None:
        return {"atlas": ambiguity, "counting": np.nan, "rest": doubt - ambiguity}
    level = positions.noise_level(positions.sample)
    full, half = map(positions.noise_level, thinning)
    without_counting = np.sqrt(np.clip(level**2 - (half**2 - full**2), 0, level**2))
    noisy = positions.bits_of_doubt(positions.stand_ins(level))
    quieter = positions.bits_of_doubt(positions.stand_ins(without_counting))
    share = float(np.clip((noisy - quieter) / max(noisy - ambiguity, 1e-9), 0, 1))
    return {
        "atlas": ambiguity,
        "counting": share * (doubt - ambiguity),
        "rest": (1 - share) * (doubt - ambiguity),
    }

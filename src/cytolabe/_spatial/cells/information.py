"""How much a cell's expression says about its position, in bits."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import entr

from ..._transport.plan import Plan
from ..tissue import site_spacing
from .placement import normalise_rows
from .positions import Positions

_MOST_BINS = 100


def bits(shares: np.ndarray) -> np.ndarray:
    """The entropy of each distribution along the last axis."""
    return entr(shares).sum(axis=-1) / np.log(2)


def bits_per_axis(posterior: Plan, prior: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """The information about each coordinate alone, in bins about as wide as the sites are apart."""
    spacing = site_spacing(
        KDTree(coordinates).query(coordinates[:: -(-len(coordinates) // 2000)], range(1, 9))[0]
    )
    result = []
    for axis in coordinates.T:
        n_bins = int(np.clip(np.ptp(axis) / spacing + 1, 1, _MOST_BINS))
        edges = np.histogram_bin_edges(axis, n_bins)[1:-1]
        members = np.eye(n_bins, dtype=np.float32)[np.digitize(axis, edges)]
        result.append(bits(prior @ members) - bits(posterior.cell_means(members)).mean())
    return np.array(result)


def bits_per_marker(posterior: Plan, sharpness: float, n_markers: int) -> np.ndarray:
    """How much a cell's entropy rises when each marker is left out of the comparison."""
    cells = posterior.cell_factors[
        :: -(-posterior.shape[0] // int(np.clip(500_000 // posterior.shape[1], 20, 200)))
    ]
    products = cells.astype(posterior.dtype) @ posterior.site_factors.T
    with_all = normalise_rows(products.copy(), posterior.bias, posterior.bias)[0].mean()
    result = np.empty(n_markers)
    for marker in range(-n_markers, 0):  # any factors of the structure term come first
        factors = posterior.site_factors[:, marker].astype(posterior.dtype)
        bias = posterior.bias + factors**2 / np.float32(4 * sharpness)
        result[marker] = normalise_rows(products - np.outer(cells[:, marker], factors), bias, bias)[0].mean()
    return result - with_all


def split_doubt(
    positions: Positions, sample: np.ndarray, doubt: float, thinning: tuple[np.ndarray, np.ndarray] | None
) -> dict[str, float]:
    """Split `doubt`, the cells' mean entropy, into the atlas's ambiguity, counting noise and the rest.

    `thinning` holds some cells' points from all their counts and from half. Halving doubles the variance
    of counting noise, so what it adds is what was there.
    """
    ambiguity = min(positions.bits_of_doubt(positions.stand_ins(0)), doubt)
    if thinning is None:
        return {"atlas": ambiguity, "counting": np.nan, "rest": doubt - ambiguity}
    level, full, half = (positions.noise_level(cells) for cells in (sample, *thinning))
    without_counting = np.sqrt(np.clip(level**2 - (half**2 - full**2), 0, level**2))
    noisy, quieter = (
        positions.bits_of_doubt(positions.stand_ins(each)) for each in (level, without_counting)
    )
    share = float(np.clip((noisy - quieter) / max(noisy - ambiguity, 1e-9), 0, 1))
    return {
        "atlas": ambiguity,
        "counting": share * (doubt - ambiguity),
        "rest": (1 - share) * (doubt - ambiguity),
    }

"""A sample of sites that keeps their neighbours."""

import numpy as np

from ..._numerics.sampling import even_sample
from ..tissue import Tissue
from .constants import PATCH_SITES


def patches(tissue: Tissue, most: int) -> tuple[np.ndarray | slice, Tissue]:
    """At most this many sites, in compact patches spread evenly over the slides; and their tissue."""
    n_sites = len(tissue.density)
    if n_sites <= most:
        return np.s_[:], tissue
    order = even_sample(tissue.coordinates, n_sites)  # in which near sites follow each other
    order = order[np.argsort(tissue.slides[order], kind="stable")]
    starts = np.linspace(0, n_sites - PATCH_SITES, most // PATCH_SITES).astype(int)
    sites = np.unique(order[starts[:, None] + np.arange(PATCH_SITES)])
    return sites, tissue.select(sites)

"""Ellipses of cells' positions on the tissue."""

import numpy as np
from matplotlib.axes import Axes

from .._data.modalities import Data
from .._runtime.threads import split
from .._store.map import read_map
from .._store.positions import calibrated
from .._transport.plan import Plan
from ._colors import STAIN
from ._layout import Layout
from ._panels import tissue_panels
from ._tissue import Tissue


def position_gaussians(
    data: Data, rows: np.ndarray, atlas_key: str, ax: Axes | None
) -> tuple[Axes, np.ndarray, np.ndarray, np.ndarray]:
    """Draw the tissue from the side; return the placed cells, and their means and covariances on it."""
    stored = read_map(data, atlas_key)
    rows, sites = rows[~stored.empty[rows]], stored.sites
    if not len(rows):
        raise ValueError("All of these cells are empty, so none has a position. Pick others.")
    tissue = Tissue(Layout(sites.coordinates, sites.slides))
    points = tissue.project(sites.coordinates, sites.slides)
    posterior, _ = calibrated(data, stored, rows, known=None, mass=0.9)
    means, covariances = np.empty((len(rows), 2)), np.empty((len(rows), 2, 2))
    for slide in np.unique(stored.cell_slides[rows]):  # a cell's ellipse stays on its own slide
        cells, on_slide = stored.cell_slides[rows] == slide, sites.slides == slide
        own = Plan(
            posterior.cell_factors[cells], posterior.site_factors[on_slide], posterior.potential[on_slide]
        )
        means[cells], covariances[cells] = _moments(own, points[on_slide])
    (panel,) = tissue_panels(ax, [tissue], 1, scale=1.9)
    tissue.draw(panel, np.tile(STAIN(0.0), (len(points), 1)))
    return panel, rows, means, covariances


def _moments(posterior: Plan, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    center = points.mean(axis=0)
    x, y = (points - center).T
    terms = np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y])

    def weigh(_rows: slice, block: np.ndarray) -> np.ndarray:
        # A small ellipse far from the centre needs float64, which a few sites at a time get within the cache.
        return np.sum([block[:, some] @ terms[some] for some in split(len(terms), 1024)], axis=0)

    sums = np.concatenate(posterior.map_rows(weigh, "Measuring positions"))
    means, squares = sums[:, 1:3] / sums[:, :1], sums[:, [[3, 4], [4, 5]]] / sums[:, :1, None]
    return means + center, squares - means[:, :, None] * means[:, None]

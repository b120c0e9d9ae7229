"""Ellipses of cells' positions on the tissue."""

import numpy as np
from matplotlib.axes import Axes

from .._data.modalities import Data
from .._store.map import read_map
from .._store.positions import calibrated
from .._transport.plan import Plan
from ._canvas import Canvas
from ._colors import STAIN
from ._layout import Layout
from ._panels import tissue_panels


def position_gaussians(
    data: Data, rows: np.ndarray, atlas_key: str, ax: Axes | None
) -> tuple[Axes, np.ndarray, np.ndarray, np.ndarray]:
    """Draw the tissue from the side; return the placed cells, and their means and covariances on it."""
    stored = read_map(data, atlas_key)
    rows = rows[~stored.empty[rows]]
    sites = stored.sites
    if not len(rows):
        raise ValueError("All of these cells are empty, so none has a position. Pick others.")
    canvas = Canvas(Layout(sites.coordinates, sites.slides))
    points = canvas.project(sites.coordinates, sites.slides)
    posterior, _ = calibrated(data, stored, rows, known=None, mass=0.9)
    means = np.empty((len(rows), 2))
    covariances = np.empty((len(rows), 2, 2))
    for slide in np.unique(stored.cell_slides[rows]):  # a cell's ellipse stays on its own slide
        cells = stored.cell_slides[rows] == slide
        on_slide = sites.slides == slide
        own = posterior.select(cells).onto(np.flatnonzero(on_slide))
        means[cells], covariances[cells] = _moments(own, points[on_slide])
    (panel,) = tissue_panels(ax, [canvas], 1, scale=1.9)
    canvas.draw(panel, np.tile(STAIN(0.0), (len(points), 1)))
    return panel, rows, means, covariances


def _moments(posterior: Plan, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    center = points.mean(axis=0)
    x, y = (points - center).T
    # In float64, which a small ellipse far from the centre needs.
    sums = posterior.apply(np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y]))
    means = sums[:, 1:3] / sums[:, :1]
    squares = sums[:, [[3, 4], [4, 5]]] / sums[:, :1, None]
    return means + center, squares - means[:, :, None] * means[:, None]

"""Ellipses of cells' positions on the tissue."""

import numpy as np
from matplotlib.axes import Axes

from .._slots.atlas import read_map
from .._slots.modalities import Data
from ..get._posterior import calibrated
from ._panels import tissue_panels
from ._tissue import STAIN, Tissue, slide_offsets


def position_gaussians(
    data: Data, rows: np.ndarray, atlas_key: str, ax: Axes | None
) -> tuple[Axes, np.ndarray, np.ndarray, np.ndarray]:
    """Draw the tissue from the side; return the placed cells, and their means and covariances on it."""
    stored = read_map(data, atlas_key)
    rows, sites = rows[~stored.empty[rows]], stored.sites
    if not len(rows):
        raise ValueError("All of these cells are empty, so none has a position. Pick others.")
    coordinates = sites.coordinates + slide_offsets(sites.coordinates, sites.slides)[sites.slides]
    tissue = Tissue(coordinates, view="lateral", mirror=False, orientation=None, is_image=False)
    posterior, _ = calibrated(data, stored, rows, known=None, mass=0.9)
    points = tissue.project(coordinates)
    center = points.mean(axis=0)
    centred = points - center
    terms = np.column_stack(
        [np.ones(len(points)), centred, (centred[:, :, None] * centred[:, None]).reshape(-1, 4)]
    )
    moments = np.empty((len(rows), terms.shape[1]))
    for slide in np.unique(stored.cell_slides[rows]):  # a cell's ellipse stays on its own slide
        on_slide = stored.cell_slides[rows] == slide
        moments[on_slide] = posterior.select(on_slide).cell_means(terms * (sites.slides == slide)[:, None])
    moments = moments[:, 1:] / np.maximum(moments[:, :1], 1e-30)
    means = moments[:, :2]
    (panel,) = tissue_panels(ax, [tissue], 1, 1, scale=1.9)
    tissue.draw(panel, np.tile(STAIN(0.0), (len(points), 1)))
    return panel, rows, means + center, moments[:, 2:].reshape(-1, 2, 2) - means[:, :, None] * means[:, None]

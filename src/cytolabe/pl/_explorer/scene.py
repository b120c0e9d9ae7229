"""The tissue and its colours, as the page draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.colors import to_rgba_array

from ..._data.atlas import slides_of
from ..._data.columns import in_tissue
from ..._store.projection import supported_sites
from .._colors import CHANNELS, SHARED, STAIN, UNSTAINED, UNSUPPORTED, UNSUPPORTED_IN_OVERLAY
from .._layout import Layout, orientation_of


def describe_tissue(
    sites: AnnData, coordinates: np.ndarray, library_key: str | None, orientation: Sequence[str] | None
) -> dict[str, Any]:
    """Where each site is drawn, in a box whose longest side is 1 (truly `length`), and how large."""
    slides, slide_names = slides_of(sites, library_key)
    points = Layout(coordinates, slides, orientation_of(sites, orientation)).points
    extent = np.ptp(points, axis=0)
    # A flat section may be stored with three columns.
    kept = np.flatnonzero(extent) if extent.any() else [0]
    layout = Layout(
        (points - points.min(axis=0))[:, kept] / (extent.max() or 1),
        np.zeros_like(slides),
        "xyz"[: len(kept)],
    )
    diameters = layout.diameters() if layout.n_dims > 1 else np.full(len(points), layout.spacing)
    arrays = {
        "positions": np.pad(layout.points, ((0, 0), (0, 3 - layout.points.shape[1]))),
        "radii": diameters / 2,
        "slides": slides,
        "supported": supported_sites(sites) & in_tissue(sites),
    }
    if layout.n_dims == 1:
        arrays["coordinates"] = coordinates[:, np.ptp(coordinates, axis=0).argmax()]
    return {
        "dimensions": layout.n_dims,
        "length": float(extent.max()),
        "midline": layout.midline,
        "names": sites.obs_names.astype(str).tolist(),
        "slideNames": slide_names.astype(str).tolist(),
        "arrays": arrays,
    }


def palette() -> dict[str, Any]:
    """The colours of `pl.virtual_embryo`, from 0 to 255."""
    return {
        "stain": rgb(STAIN(np.arange(STAIN.N))),
        "channels": {count: rgb(colors) for count, colors in CHANNELS.items()},
        "shared": {count: rgb(color)[0] for count, color in SHARED.items()},
        "unstained": 255 * UNSTAINED,
        "unsupported": rgb(UNSUPPORTED)[0],
        "unsupportedInOverlay": rgb(UNSUPPORTED_IN_OVERLAY)[0],
    }


def rgb(colors: Any) -> list[list[int]]:
    """Any of matplotlib's colours, from 0 to 255."""
    return np.rint(255 * to_rgba_array(colors)[:, :3]).astype(int).tolist()

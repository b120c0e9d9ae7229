"""The tissue and its colours, as the page draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.colors import to_rgba_array
from scipy.spatial import KDTree

from ..._sites import slides_of
from ..._slots.atlas import supported_sites
from ...pl._tissue import STAIN, _midline, _signed_axes, slide_offsets
from ...pl._virtual_embryo import _CHANNELS, _UNSTAINED, _UNSUPPORTED
from ...transport.neighbors import site_spacing


def describe_tissue(
    sites: AnnData, coordinates: np.ndarray, library_key: str | None, orientation: Sequence[str] | None
) -> dict[str, Any]:
    """Where each site is drawn, in a box whose longest side is 1, and how large."""
    slides, slide_names = slides_of(sites, library_key)
    n_dims = coordinates.shape[1]
    axes = _signed_axes(
        orientation or (("x", "-y") if "spatial" in sites.uns and n_dims == 2 else "xyz"[:n_dims]), n_dims
    )
    points = (coordinates + slide_offsets(coordinates, slides)[slides]) @ axes
    extent = np.ptp(points, axis=0)
    # A flat section may be stored with three columns.
    points = (points - points.min(axis=0))[:, extent > 0] / extent.max()
    n_dims = max(points.shape[1], 1)
    points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    spacing = site_spacing(tree.query(points[:: -(-len(points) // 2000)], range(1, 9))[0])
    diameters = np.full(len(points), spacing * (1.35 if n_dims == 2 else 1))
    if n_dims == 3:
        diameters = (1.3 * tree.query(points, [7])[0][:, 0]).clip(1.6 * spacing, 2.6 * spacing)
    return {
        "dimensions": n_dims,
        "midline": float(_midline(points)),
        "names": sites.obs_names.astype(str).tolist(),
        "slideNames": slide_names.astype(str).tolist(),
        "arrays": {
            "positions": points,
            "radii": diameters / 2,
            "slides": slides,
            "supported": supported_sites(sites),
        },
    }


def palette() -> dict[str, Any]:
    """The colours of `pl.virtual_embryo`, from 0 to 255."""

    def rgb(colors: Any) -> list:
        return np.rint(255 * to_rgba_array(colors)[:, :3]).astype(int).tolist()

    return {
        "stain": rgb(STAIN(np.arange(STAIN.N))),
        "channels": {count: rgb(colors) for count, colors in _CHANNELS.items()},
        "unstained": 255 * _UNSTAINED,
        "unsupported": rgb(_UNSUPPORTED)[0],
    }

"""Draw coloured spots over a slide's image, through squidpy."""

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection

_RESOLUTIONS = ("hires", "lowres")  # as Space Ranger names its images, best first
_OPACITY = 0.85  # the stain shows through, and the colours still match their legend


class ImageCanvas:
    """One slide's spots, at their true size, on its image."""

    is_3d = False

    def __init__(self, coordinates: np.ndarray, sites: np.ndarray, library_id: str, library: Any) -> None:
        self.name = library_id
        self._sites = sites
        self._resolution = next(name for name in _RESOLUTIONS if name in library["images"])
        self._slide = AnnData(obsm={"spatial": coordinates[sites]}, uns={"spatial": {library_id: library}})
        height, width = library["images"][self._resolution].shape[:2]
        self.aspect = height / width

    def draw(self, ax: Axes, colors: np.ndarray) -> None:
        """Draw each site in its row of `colors`, which are RGBA."""
        import squidpy  # which takes seconds to import

        squidpy.pl.spatial_scatter(self._slide, img_res_key=self._resolution, frameon=False, title="", ax=ax)
        circles = ax.collections[-1]  # which squidpy would colour from a column, and has left transparent
        circles.remove()
        colored = PathCollection(
            circles.get_paths(), facecolors=colors[self._sites] * [1, 1, 1, _OPACITY], linewidths=0
        )
        ax.add_collection(colored, autolim=False)

    def dots(self, ax: Axes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sites that `draw` drew on `ax`, their centres and their diameters."""
        outlines = [np.asarray(path.vertices) for path in ax.collections[-1].get_paths()]
        boxes = np.array([(outline.min(axis=0), outline.max(axis=0)) for outline in outlines])
        return self._sites, boxes.mean(axis=1), boxes[:, 1, 0] - boxes[:, 0, 0]


def image_canvases(
    sites: AnnData, coordinates: np.ndarray, slides: np.ndarray, names: Any
) -> list[ImageCanvas]:
    """A canvas for each slide; none unless every slide has an image and the scale factors that place it."""
    stored = sites.uns.get("spatial", {})
    libraries = {name: each for name, each in stored.items() if _has_image(each)}
    wanted = list(libraries) if len(names) == len(stored) == 1 else list(names)
    if coordinates.shape[1] != 2 or not set(wanted) <= set(libraries):
        return []
    return [
        ImageCanvas(coordinates, np.flatnonzero(slides == slide), name, libraries[name])
        for slide, name in enumerate(wanted)
    ]


def _has_image(library: Any) -> bool:
    if not hasattr(library, "get"):
        return False
    resolution = next((name for name in _RESOLUTIONS if name in library.get("images", {})), None)
    return {f"tissue_{resolution}_scalef", "spot_diameter_fullres"} <= set(library.get("scalefactors", {}))

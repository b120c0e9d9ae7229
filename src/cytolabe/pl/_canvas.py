"""Draw coloured sites as a tissue, seen from one side."""

from typing import Any, Literal, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from scipy import ndimage
from scipy.spatial.transform import Rotation

from .._numerics.moments import group_means
from .._runtime.options import check_choice
from ._layout import Layout

View = Literal["lateral", "dorsal", "ventral", "3d"]

# Of (anterior to posterior, left to right, ventral to dorsal): rightward, upward, and toward the viewer.
_CAMERAS = {
    "lateral": np.array([[1, 0, 0], [0, 0, 1], [0, 1, 0]]),
    "dorsal": np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
    "ventral": np.array([[1, 0, 0], [0, -1, 0], [0, 0, -1]]),
    "3d": np.eye(3),
}
_ELEVATION = 20
_AZIMUTH = -115
_ROOM_IN_3D = np.array([1.36, 0.85])  # a panel's width and height, in diagonals of an unzoomed box
_MOST_VECTOR_DOTS = 5000
_FEWEST_IN_A_CROWD = 20_000
_PIXELS = 600
_VOXELS = 100  # along the longest side of a crowded tissue
_LINE_WIDTH = 0.03
_SMALLEST_DOT = 0.0025  # as shares of the tissue's length


class Canvas:
    """The sites that can be seen in one view.

    Each is a dot, unless they are too crowded to be told apart. Those in one pixel, or in one voxel of a 3-D
    view, are then drawn in their mean colour, so that none is left out and the cost of drawing levels off.
    """

    def __init__(self, layout: Layout, view: View = "lateral", *, mirror: bool = False) -> None:
        check_choice("view", view, get_args(View))
        if layout.n_dims < 3 and (view != "lateral" or mirror):
            raise ValueError(
                f"The tissue has {layout.n_dims} dimensions; `view` and `mirror` need 3. Leave them out."
            )
        self.name = view
        points = layout.points
        sites = np.arange(len(layout.points))
        if layout.n_dims == 3 and view == "lateral" and np.ptp(points[:, 2]) == 0:
            view = "dorsal"  # a flat section stored with three columns
        if mirror:
            reflected = points * [1, -1, 1] + [0, 2 * layout.midline, 0]
            points = np.vstack([points, reflected])
            sites = np.tile(sites, 2)
        self.is_3d = view == "3d"
        self._layout = layout
        self._camera = _CAMERAS[view].T.astype(float) if layout.n_dims == 3 else np.eye(2)
        points = points @ self._camera
        if layout.n_dims == 3 and not self.is_3d:
            seen = _facing(points, layout.spacing)
            points = points[seen, :2]
            sites = sites[seen]
        self._points = points
        self._sites = sites

        low, high = _bounds(points)
        length = (high - low).max()
        self._bin = max(length / _VOXELS, 2.5 * layout.spacing) if self.is_3d else length / _PIXELS
        self._is_crowded = len(sites) >= _FEWEST_IN_A_CROWD and layout.spacing < 1.5 * self._bin
        if self._is_crowded:
            self._bins, self._grid = _bin_numbers(points, self._bin)
        diameters = np.array([1.6 * self._bin]) if self._is_crowded else layout.diameters(sites)
        self._diameters = diameters.clip(min=length * (_LINE_WIDTH if layout.n_dims == 1 else _SMALLEST_DOT))
        self._corner = low
        self._limits = (low - self._diameters.max(), high + self._diameters.max())

    @property
    def aspect(self) -> float:
        """A panel's height over its width."""
        width, height = (self._limits[1] - self._limits[0])[:2]
        return 0.6 if self.is_3d else float(np.clip(height / width, 0.1, 2.2))

    def project(self, coordinates: np.ndarray, slides: np.ndarray) -> np.ndarray:
        """Where positions on the atlas's slides are drawn."""
        return (self._layout.place(coordinates, slides) @ self._camera)[..., : 3 if self.is_3d else 2]

    def draw(self, ax: Axes, colors: np.ndarray) -> None:
        """Draw each site in its row of `colors`, which are RGBA."""
        if self.is_3d != (ax.name == "3d"):
            raise ValueError(
                "view='3d' needs Axes made with projection='3d', and the other views need plain Axes."
            )
        draw = self._draw_3d if self.is_3d else self._draw_pixels if self._is_crowded else self._draw_dots
        draw(ax, colors[self._sites])
        low, high = self._limits
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        ax.set_axis_off()

    def dots(self, ax: Axes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sites that `draw` drew on `ax`, their centres, and diameters at which they do not overlap."""
        return (
            self._sites,
            self._points,
            np.full(len(self._sites), max(self._layout.spacing, self._diameters.min() / 1.35)),
        )

    def _draw_dots(self, ax: Axes, colors: np.ndarray) -> None:
        # A PDF or SVG holds the outline just once if there is one size.
        size = self._diameters if np.ptp(self._diameters) else self._diameters[0]
        dots = EllipseCollection(
            size, size, 0, units="xy", offsets=self._points, offset_transform=ax.transData, **_style(colors)
        )
        ax.add_collection(dots, autolim=False)
        ax.set_aspect("equal")

    def _draw_pixels(self, ax: Axes, colors: np.ndarray) -> None:
        sums = _color_sums(self._bins, colors, np.prod(self._grid)).reshape(*self._grid, -1)
        # A pixel that fell between sites takes after those beside it.
        around = ndimage.correlate(sums, np.ones((3, 3, 1)), mode="constant")
        image = _mean_colors(np.where(sums[..., -1:] > 0, sums, around)).swapaxes(0, 1)
        (left, bottom) = self._corner
        (right, top) = self._corner + self._bin * self._grid
        if self._layout.n_dims == 1:
            bottom = -self._diameters[0] / 2
            top = self._diameters[0] / 2
        ax.imshow(image, origin="lower", extent=(left, right, bottom, top), aspect="equal")

    def _draw_3d(self, ax: Any, colors: np.ndarray) -> None:
        points = self._points
        (low, high) = self._limits
        if self._is_crowded:
            sums = _color_sums(self._bins, colors, np.prod(self._grid))
            filled = sums[:, -1].reshape(self._grid) > 0
            is_hidden = ndimage.binary_erosion(filled, iterations=2)
            outer = np.flatnonzero(filled & ~is_hidden)
            points = group_means(points, self._bins)[outer]
            colors = _mean_colors(sums[outer])
        # Matplotlib fits the box's diagonal to the panel, which would leave a round tissue small.
        diagonal = np.linalg.norm(high - low)
        on_screen = (points - (low + high) / 2) @ _screen_axes()
        zoom = diagonal * np.min(_ROOM_IN_3D / (2 * np.abs(on_screen).max(axis=0) + self._diameters.max()))
        width = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 72
        size = (1.24 * zoom * width * self._diameters / diagonal) ** 2
        ax.scatter(*points.T, s=size, depthshade=False, clip_on=False, **_style(colors))
        ax.set_zlim(low[2], high[2])
        ax.set_box_aspect(high - low, zoom=zoom)
        ax.view_init(_ELEVATION, _AZIMUTH)


def _screen_axes() -> np.ndarray:
    """The rightward and upward directions of the 3-D view, as columns."""
    return Rotation.from_euler("yz", [-_ELEVATION, _AZIMUTH], degrees=True).as_matrix()[:, 1:]


def _style(colors: np.ndarray) -> dict[str, Any]:
    return {"facecolors": colors, "linewidths": 0, "rasterized": len(colors) > _MOST_VECTOR_DOTS}


def _facing(points: np.ndarray, spacing: float) -> np.ndarray:
    """The points that no nearer surface covers, farthest first."""
    columns = np.unique(_bin_numbers(points[:, :2], 2.5 * spacing)[0], return_inverse=True)[1]
    nearest = np.full(columns.max() + 1, -np.inf)
    np.maximum.at(nearest, columns, points[:, 2])
    seen = np.flatnonzero(points[:, 2] >= nearest[columns] - 10 * spacing)
    return seen[np.argsort(points[seen, 2])]


def _bounds(points: np.ndarray) -> np.ndarray:
    """The lowest and the highest corner; numpy is several times slower along `axis=0`."""
    return np.transpose([(column.min(), column.max()) for column in points.T])


def _bin_numbers(points: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's bin in a grid of this `size`, and the grid's shape."""
    steps = ((points - _bounds(points)[0]) / size).astype(np.int64)
    shape = _bounds(steps)[1] + 1
    return np.ravel_multi_index(tuple(steps.T), shape), shape


def _color_sums(bins: np.ndarray, colors: np.ndarray, n_bins: Any) -> np.ndarray:
    """For each bin: red, green and blue weighted by opacity, the opacity, and the number of sites."""
    *channels, opacity = colors.T
    terms = [*(channel * opacity for channel in channels), opacity, None]
    return np.column_stack([np.bincount(bins, term, n_bins) for term in terms])


def _mean_colors(sums: np.ndarray) -> np.ndarray:
    """RGBA from `_color_sums`; an empty bin is transparent."""
    return (sums[..., :4] / np.maximum(sums[..., [3, 3, 3, 4]], 1e-12)).clip(0, 1)

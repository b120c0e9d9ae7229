"""Draw coloured sites as a tissue, seen from one side."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, EllipseCollection
from matplotlib.colors import LinearSegmentedColormap
from scipy.spatial import KDTree

from ..transport.neighbors import site_spacing

View = Literal["lateral", "dorsal", "ventral", "3d"]

STAIN = LinearSegmentedColormap.from_list("stain", ["#ece9e2", "#b7b5d8", "#6655a8", "#23104f"])

# Of (anterior to posterior, left to right, ventral to dorsal): rightward, upward, and toward the viewer.
_CAMERAS = {
    "lateral": np.array([[1, 0, 0], [0, 0, 1], [0, 1, 0]]),
    "dorsal": np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
    "ventral": np.array([[1, 0, 0], [0, -1, 0], [0, 0, -1]]),
}
_MOST_VECTOR_SITES = 10_000
_FINEST_GRID = 400  # more dots than this across a panel cannot be told apart


class Tissue:
    """The sites that can be seen in one view, farthest first.

    Attributes
    ----------
    sites
        The site that each dot stands for.
    points
        Where each dot is drawn.
    """

    def __init__(
        self,
        coordinates: np.ndarray,
        *,
        view: View,
        mirror: bool,
        orientation: Sequence[str] | None,
        is_image: bool,
    ) -> None:
        n_dims = coordinates.shape[1]
        if view not in get_args(View):
            raise ValueError(f"view={view!r} is not one of {', '.join(map(repr, get_args(View)))}.")
        if n_dims < 3 and (view != "lateral" or mirror):
            raise ValueError(
                f"The tissue has {n_dims} dimensions; `view` and `mirror` need 3. Leave them out."
            )
        self._axes = _signed_axes(
            orientation or (("x", "-y") if is_image and n_dims == 2 else "xyz"[:n_dims]), n_dims
        )
        points, self.sites = coordinates @ self._axes, np.arange(len(coordinates))
        if n_dims == 3 and np.ptp(points[:, 2]) == 0 and view == "lateral":
            view = "dorsal"  # a flat section stored with three columns
        if mirror:
            reflected = points * [1, -1, 1] + [0, 2 * _midline(points), 0]
            points, self.sites = np.vstack([points, reflected]), np.tile(self.sites, 2)
        self.is_3d = view == "3d"
        if n_dims == 3 and not self.is_3d:
            self._axes, points = self._axes @ _CAMERAS[view].T, points @ _CAMERAS[view].T
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        spacing = site_spacing(tree.query(points[:: -(-len(points) // 2000)], range(1, 9))[0])
        grid = np.ptp(points, axis=0).max() / (_FINEST_GRID / 4 if self.is_3d else _FINEST_GRID)
        shown = np.arange(len(points))
        if n_dims == 3 and not self.is_3d:
            shown = _facing(points, spacing)
        if len(shown) > _MOST_VECTOR_SITES and spacing < grid:
            cells = _grid_cells(points[shown, : 3 if self.is_3d else 2], grid)
            shown = shown[np.sort(len(shown) - 1 - np.unique(cells[::-1], return_index=True)[1])]
            spacing = grid
        self.points, self.sites = points[shown], self.sites[shown]
        # Dots only touch in a section, where gaps are real, and grow until they close a surface.
        self._diameters = np.full(len(shown), max(1.35 * spacing, grid * (12 if n_dims == 1 else 1)))
        if n_dims == 3:
            self._diameters = (1.3 * tree.query(self.points, [7])[0][:, 0]).clip(1.6 * spacing, 2.6 * spacing)
        self._margin = self._diameters.max()

    @property
    def aspect(self) -> float:
        """A panel's height over its width."""
        width, height = np.ptp(self.points[:, :2], axis=0) + 2 * self._margin
        return 0.6 if self.is_3d else float(np.clip(height / width, 0.1, 2.2))

    def project(self, coordinates: np.ndarray) -> np.ndarray:
        """Where points given in the atlas's coordinates are drawn."""
        return (coordinates @ self._axes)[..., : 3 if self.is_3d else 2]

    def draw(self, ax: Axes, colors: np.ndarray) -> Collection:
        """Draw each site in its row of `colors`."""
        if self.is_3d != (ax.name == "3d"):
            raise ValueError(
                "view='3d' needs Axes made with projection='3d', and the other views need plain Axes."
            )
        style = {
            "facecolors": colors[self.sites],
            "linewidths": 0,
            "rasterized": len(self.sites) > _MOST_VECTOR_SITES,
        }
        low, high = self.points.min(axis=0) - self._margin, self.points.max(axis=0) + self._margin
        ax.set_axis_off()
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        if self.is_3d:
            return self._draw_3d(ax, low, high, style)
        size = self._diameters
        dots = EllipseCollection(
            size, size, 0, units="xy", offsets=self.points[:, :2], offset_transform=ax.transData, **style
        )
        ax.set_aspect("equal")
        return ax.add_collection(dots, autolim=False)

    def _draw_3d(self, ax: Any, low: np.ndarray, high: np.ndarray, style: dict) -> Collection:
        ax.set_zlim(low[2], high[2])
        ax.set_box_aspect(high - low, zoom=1.7)
        ax.view_init(elev=20, azim=-115)
        width = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 72
        size = (2.1 * width * self._diameters / np.linalg.norm(high - low)) ** 2
        return ax.scatter(*self.points.T, s=size, depthshade=False, clip_on=False, **style)


def slide_offsets(coordinates: np.ndarray, slides: np.ndarray) -> np.ndarray:
    """What to add to each slide's coordinates to lay the slides out from left to right."""
    if not slides.any():
        return np.zeros((1, coordinates.shape[1]))
    members = [coordinates[slides == slide] for slide in range(slides.max() + 1)]
    widths = np.array([np.ptp(each[:, 0]) for each in members])
    steps = widths + 0.1 * (widths.max() or 1)
    offsets = -np.array([each.min(axis=0) for each in members])
    offsets[:, 0] += np.cumsum(steps) - steps
    return offsets


def _signed_axes(orientation: Sequence[str], n_dims: int) -> np.ndarray:
    """The matrix that reorders and flips the coordinates' columns; a line gets a second column of zeros."""
    if sorted(name.removeprefix("-") for name in orientation) != list("xyz"[:n_dims]):
        raise ValueError(
            f"orientation={orientation!r} must name each of {tuple('xyz'[:n_dims])} once, "
            "with a minus to flip it."
        )
    axes = np.zeros((n_dims, max(n_dims, 2)))
    for column, name in enumerate(orientation):
        axes["xyz".index(name[-1]), column] = -1 if name.startswith("-") else 1
    return axes


def _midline(points: np.ndarray) -> float:
    """The plane along which half an embryo was cut: of its two sides, the one where it is longest."""
    lateral = points[:, 1]
    low, low_band, high_band, high = np.quantile(lateral, [0.002, 0.1, 0.9, 0.998])
    return low if np.ptp(points[lateral <= low_band, 0]) >= np.ptp(points[lateral >= high_band, 0]) else high


def _facing(points: np.ndarray, spacing: float) -> np.ndarray:
    """The points that no nearer surface covers, farthest first."""
    cells = _grid_cells(points[:, :2], 2.5 * spacing)
    nearest = np.full(cells.max() + 1, -np.inf)
    np.maximum.at(nearest, cells, points[:, 2])
    seen = np.flatnonzero(points[:, 2] >= nearest[cells] - 10 * spacing)
    return seen[np.argsort(points[seen, 2], kind="stable")]


def _grid_cells(points: np.ndarray, size: float) -> np.ndarray:
    """A small whole number for each grid cell that holds points."""
    steps = ((points - points.min(axis=0)) / size).astype(np.int64)
    return np.unique(np.ravel_multi_index(tuple(steps.T), steps.max(axis=0) + 1), return_inverse=True)[1]

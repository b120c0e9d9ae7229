"""Where sites lie once the tissue is turned the right way up, and how large their dots are."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from .._numerics.neighbors import nearest
from .._runtime.cached import cached_property
from .._spatial.tissue import site_spacing


class Layout:
    """A tissue's slides from left to right, with its axes in the order of `orientation`.

    Attributes
    ----------
    points
        Each site's place: to the posterior, across and to the dorsal side; or, in a section, rightward and
        upward. A line gets a second column of zeros.
    """

    def __init__(
        self, coordinates: np.ndarray, slides: np.ndarray, orientation: Sequence[str] | None = None
    ) -> None:
        self.n_dims = coordinates.shape[1]
        if orientation is None:
            is_section = self.n_dims == 2 or (self.n_dims == 3 and not np.ptp(coordinates[:, 2]))
            orientation = ("x", "-y" if is_section else "y", "z")[: self.n_dims]
        self._axes = _signed_axes(orientation, self.n_dims)
        self._offsets = _slide_offsets(coordinates, slides)
        self.points = self.place(coordinates, slides)

    def place(self, coordinates: np.ndarray, slides: np.ndarray) -> np.ndarray:
        """The places of any positions on these slides."""
        return (coordinates + self._offsets[slides]) @ self._axes

    @cached_property
    def spacing(self) -> float:
        """The typical distance between neighbouring sites."""
        some = self.points[:: -(-len(self.points) // 2000)]
        return site_spacing(nearest(self.points, some, 8).distances)

    @cached_property
    def midline(self) -> float:
        """The plane along which half an embryo was cut: of its two sides, the one where it is longest."""
        along, across = self.points.T[:2]
        low, low_band, high_band, high = np.quantile(across, [0.002, 0.1, 0.9, 0.998])
        return float(low if np.ptp(along[across <= low_band]) >= np.ptp(along[across >= high_band]) else high)

    def diameters(self, sites: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Dots only touch in a section, where gaps are real, and in 3-D grow until they close a surface."""
        points = self.points[sites]
        if self.n_dims < 3:
            return np.full(len(points), 1.35 * self.spacing)
        return (1.3 * nearest(self.points, points, 7).distances[:, -1]).clip(
            1.6 * self.spacing, 2.6 * self.spacing
        )


def orientation_of(sites: AnnData, given: Sequence[str] | None) -> Sequence[str] | None:
    """The orientation that was asked for, or else the one that a shape from `geometry` came with."""
    return sites.uns.get("orientation") if given is None else given


def _slide_offsets(coordinates: np.ndarray, slides: np.ndarray) -> np.ndarray:
    """What to add to each slide's coordinates to lay the slides out side by side."""
    if not slides.any():
        return np.zeros((1, coordinates.shape[1]))
    members = [coordinates[slides == slide] for slide in range(slides.max() + 1)]
    widths = np.array([np.ptp(each[:, 0]) for each in members])
    steps = widths + 0.1 * (widths.max() or 1)
    offsets = -np.array([each.min(axis=0) for each in members])
    offsets[:, 0] += np.cumsum(steps) - steps
    return offsets


def _signed_axes(orientation: Sequence[str], n_dims: int) -> np.ndarray:
    """The matrix that reorders and flips the coordinates' columns."""
    if sorted(name.removeprefix("-") for name in orientation) != list("xyz"[:n_dims]):
        raise ValueError(
            f"orientation={orientation!r} must name each of {tuple('xyz'[:n_dims])} once, "
            "with a minus to flip it."
        )
    axes = np.zeros((n_dims, max(n_dims, 2)))
    for column, name in enumerate(orientation):
        axes["xyz".index(name[-1]), column] = -1 if name.startswith("-") else 1
    return axes

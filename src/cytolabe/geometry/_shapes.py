"""Regular shapes. Every site stands for the same amount of tissue, so each should receive as many cells."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from anndata import AnnData

from .._runtime.options import positive
from ._points import from_points

_GOLDEN_TURN = (np.sqrt(5) - 1) / 2
_N_BANDS = 512


def line(n_sites: int, *, spacing: float = 1.0) -> AnnData:
    """Sites in a row from 0, such as the zones of a villus or a liver lobule.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.geometry.line(3).obsm["spatial"].ravel()
    array([0., 1., 2.])
    """
    return grid(n_sites, spacing=spacing)


def grid(*shape: int, spacing: float = 1.0) -> AnnData:
    """A rectangle or a box of sites from the origin, given their number along x, y and, in 3-D, z.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.geometry.grid(30, 20).obsm["spatial"].shape
    (600, 2)
    """
    if not 1 <= len(shape) <= 3:
        raise ValueError(f"A grid has one to three sides, not {len(shape)}. Call it like `grid(30, 20)`.")
    indices = np.indices([site_count(side) for side in shape]).reshape(len(shape), -1).T
    return from_points(indices * positive("spacing", spacing))


def disc(n_sites: int, *, radius: float = 1.0) -> AnnData:
    """Sites that fill a disc about the origin, from the centre outwards.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.geometry.disc(500).obsm["spatial"].shape
    (500, 2)
    """
    outwards, around = _golden_lattice(n_sites)
    points = positive("radius", radius) * np.sqrt(outwards) * np.exp(2j * np.pi * around)
    return from_points(np.column_stack([points.real, points.imag]))


def sphere(n_sites: int, *, radius: float = 1.0) -> AnnData:
    """Sites that cover the surface of a sphere about the origin, in the order of x.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.geometry.sphere(500).obsm["spatial"].shape
    (500, 3)
    """
    return ellipsoid(n_sites, radii=[positive("radius", radius)] * 3)


def ellipsoid(n_sites: int, *, radii: Sequence[float] = (2.5, 1.0, 1.0)) -> AnnData:
    """Sites that cover the surface of an ellipsoid about the origin, in the order of x.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> cyl.geometry.ellipsoid(500, radii=(200, 75, 75)).obsm["spatial"].shape
    (500, 3)
    """
    if np.shape(radii) != (3,):
        raise ValueError(f"radii={radii!r} must be three numbers: the half-lengths along x, y and z.")
    half_axes = np.array([positive("radii", radius) for radius in radii])
    along, around = _golden_lattice(n_sites)
    # Stretching a sphere stretches its patches unequally, so the lattice goes through their running area.
    edges = np.linspace(0, 1, _N_BANDS + 1)
    middles = (np.arange(_N_BANDS) + 0.5) / _N_BANDS
    areas = np.linalg.norm(
        _on_unit_sphere(*np.meshgrid(middles, middles, indexing="ij")) / half_axes, axis=-1
    )
    along = np.interp(along, np.append(0, areas.sum(axis=1).cumsum() / areas.sum()), edges)
    bands = (along * _N_BANDS).astype(int)
    within_bands = np.append(0, (areas / areas.sum(axis=1, keepdims=True)).cumsum())
    around = np.interp(bands + around, within_bands, np.arange(len(within_bands)) / _N_BANDS)
    return from_points(_on_unit_sphere(along, around) * half_axes)


def site_count(value: object) -> int:
    """A whole number above 0."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"A number of sites must be a positive whole number, not {value!r}.")
    return int(value)


def _golden_lattice(n_sites: int) -> tuple[np.ndarray, np.ndarray]:
    """Points that cover the unit square evenly, whatever their number."""
    rank = np.arange(site_count(n_sites))
    return (rank + 0.5) / n_sites, rank * _GOLDEN_TURN % 1


def _on_unit_sphere(along: np.ndarray, turns: np.ndarray) -> np.ndarray:
    x = 2 * along - 1
    ring = np.sqrt(1 - x**2) * np.exp(2j * np.pi * turns)
    return np.stack([x, ring.real, ring.imag], axis=-1)

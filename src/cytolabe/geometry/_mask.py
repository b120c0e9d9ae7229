"""Sites inside a mask."""

from os import PathLike

import numpy as np
from anndata import AnnData
from matplotlib.image import imread
from numpy.typing import ArrayLike

from .._runtime.options import positive
from ._points import from_points
from ._shapes import site_count


def from_mask(
    mask: ArrayLike | str | PathLike, *, n_sites: int = 2000, pixel_size: float = 1.0, invert: bool = False
) -> AnnData:
    """Sites on a square lattice inside the outline of a tissue.

    Parameters
    ----------
    mask
        A 2-D or 3-D array that is not 0 in the tissue, or an image file in which the tissue is bright.
    n_sites
        About how many sites to lay out; never more than one for each pixel.
    pixel_size
        The side of a pixel, in the units that the coordinates should have.
    invert
        The tissue is what is 0, or dark.

    Returns
    -------
    Sites with x to the right and y upwards, so that plots show the image upright; z counts a stack's planes.

    Examples
    --------
    >>> import numpy as np
    >>> import cytolabe as cyl
    >>> cyl.geometry.from_mask(np.ones((100, 200)), n_sites=200).n_obs
    200
    """
    inside = _read(mask, invert) if isinstance(mask, str | PathLike) else (np.nan_to_num(mask) != 0) != invert
    if inside.ndim not in (2, 3):
        raise ValueError(f"The mask has the shape {inside.shape}. Give rows by columns, or a stack of those.")
    inside = np.flip(inside, axis=-2).T
    step = max((inside.sum() / site_count(n_sites)) ** (1 / inside.ndim), 1)
    ticks = [np.arange((min(step, side) - 1) / 2, side - 0.5, step) for side in inside.shape]
    chosen = np.nonzero(inside[np.ix_(*(axis.round().astype(int) for axis in ticks))])
    if not len(chosen[0]):
        raise ValueError(
            "No site falls inside the mask. Check that it holds any tissue, `invert` and `n_sites`."
        )
    points = np.column_stack([axis[indices] for axis, indices in zip(ticks, chosen, strict=True)])
    sites = from_points(points * positive("pixel_size", pixel_size))
    sites.uns["orientation"] = np.array(["x", "y", "z"][: inside.ndim], object)  # or plots would turn y down
    return sites


def _read(path: str | PathLike, invert: bool) -> np.ndarray:
    """The opaque pixels that are nearer to the image's brightest than to its darkest, or the others."""
    pixels = np.atleast_3d(imread(str(path)))
    grey = pixels[..., :3].mean(axis=-1)
    alpha = pixels[..., 3:]
    is_opaque = (alpha > alpha.max(initial=0) / 2).all(axis=-1)
    return is_opaque & ((grey > (grey.min() + grey.max()) / 2) != invert)

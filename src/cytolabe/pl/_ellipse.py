"""Draw the ellipses of two-dimensional Gaussians."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Ellipse
from scipy import special

from .._runtime.options import probability

_MOST_VECTOR_SHAPES = 2000


@dataclass(frozen=True)
class Size:
    """How far out an ellipse lies, in standard deviations; the same for a band on one axis; and in words."""

    sigmas: float
    band_sigmas: float
    label: str

    @classmethod
    def of(cls, level: float | None, sigmas: float | None) -> "Size":
        """From the probability inside the ellipse, or from its radius; 90% by default."""
        if sigmas is not None:
            if level is not None or not 0 < sigmas < np.inf:
                raise ValueError("Give either `level`, a probability, or `sigmas`, a positive number.")
            return cls(sigmas, sigmas, f"{sigmas:g}-sigma")
        level = 0.9 if level is None else probability("level", level)
        return cls(
            float(np.sqrt(-2 * np.log1p(-level))), float(special.ndtri((1 + level) / 2)), f"{100 * level:g}%"
        )


def draw_ellipse(
    ax: Axes,
    mean: np.ndarray,
    covariance: np.ndarray,
    size: Size,
    color: str,
    label: str,
    *,
    fill: float,
    **style: Any,
) -> Ellipse:
    """One ellipse, with an outline and a `fill` of that opacity. The view grows to hold it."""
    width, height, angle = _shape(covariance, size)
    patch = Ellipse(tuple(mean), width, height, angle=angle, label=label, **style)
    patch.set(facecolor=to_rgba(color, fill), edgecolor=color)
    ax.add_artist(patch)
    _bring_into_view(ax, mean, covariance, size)
    return patch


def draw_ellipses(
    ax: Axes, means: np.ndarray, covariances: np.ndarray, size: Size, colors: np.ndarray
) -> None:
    """Many ellipses as one artist, each in its own RGBA colour."""
    opacity = float(np.clip(12 / np.sqrt(len(means)), 0.15, 0.9))
    collection = EllipseCollection(
        *_shape(covariances, size),
        units="xy",
        offsets=means,
        offset_transform=ax.transData,
        facecolors=colors * [1, 1, 1, opacity / 4],
        edgecolors=colors * [1, 1, 1, opacity],
        linewidths=0.6,
        rasterized=len(means) > _MOST_VECTOR_SHAPES,
    )
    ax.add_collection(collection, autolim=False)
    _bring_into_view(ax, means, covariances, size)


def _shape(covariance: np.ndarray, size: Size) -> tuple[Any, Any, Any]:
    """Full width, full height, and the first axis's angle in degrees."""
    variances, axes = np.linalg.eigh(covariance)
    lengths = 2 * size.sigmas * np.sqrt(np.maximum(variances, 0))
    return lengths[..., 1], lengths[..., 0], np.degrees(np.arctan2(axes[..., 1, 1], axes[..., 0, 1]))


def _bring_into_view(ax: Axes, mean: np.ndarray, covariance: np.ndarray, size: Size) -> None:
    reach = size.sigmas * np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    ax.update_datalim(np.vstack([mean - reach, mean + reach]))
    ax.autoscale_view()

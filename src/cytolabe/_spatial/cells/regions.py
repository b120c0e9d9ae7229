"""A coarse partition of the tissue, on which a plan row is cheap to blur."""

import numpy as np

from ..._transport.operations import Regions
from ..tissue import Tissue
from .constants import BLUR_IN_RADII, FEWEST_SPLITS, N_SPLITS


def regions_of(tissue: Tissue) -> Regions:
    """Halve each slide's open sites along their longest side, again and again."""
    coordinates = tissue.coordinates
    is_open = tissue.density > 0
    groups = [
        np.flatnonzero((tissue.slides == slide) & is_open) for slide in np.unique(tissue.slides[is_open])
    ]
    offsets = np.concatenate([coordinates[group] - np.median(coordinates[group], axis=0) for group in groups])
    radius = np.median(np.linalg.norm(offsets, axis=1)) or 1
    axes = np.ascontiguousarray(coordinates.T)  # NumPy is slow to reduce a few columns
    for _ in range(max(FEWEST_SPLITS, N_SPLITS - int(np.log2(len(groups))))):
        groups = [half for group in groups for half in _halve(axes, group)]
    sites = np.concatenate(groups)
    starts = np.cumsum([0, *map(len, groups)])
    centers = np.add.reduceat(coordinates[sites], starts[:-1]) / np.diff(starts)[:, None]
    slide = tissue.slides[sites[starts[:-1]]]
    squared = ((centers[:, None] - centers) ** 2).sum(axis=2) / (BLUR_IN_RADII * radius) ** 2
    is_near = (squared < 50) & (slide[:, None] == slide)  # smaller weights would be slow subnormal numbers
    blur = np.where(is_near, np.exp(-squared / 2), 0).astype(np.float32)
    return Regions(sites.astype(np.uint32), starts.astype(np.uint32), blur, coordinates, tissue.slides)


def _halve(axes: np.ndarray, group: np.ndarray) -> list[np.ndarray]:
    if len(group) == 1:
        return [group]
    points = axes.take(group, axis=1)
    middle = len(group) // 2
    order = np.argpartition(points[np.ptp(points, axis=1).argmax()], middle)
    return [group[order[:middle]], group[order[middle:]]]

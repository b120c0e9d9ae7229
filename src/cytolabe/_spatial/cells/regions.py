"""A coarse partition of the tissue, on which a plan row is cheap to blur."""

from dataclasses import dataclass

import numpy as np

_N_SPLITS = 8
_FEWEST_SPLITS = 4
_WIDTH_IN_RADII = 0.15


@dataclass(frozen=True)
class Regions:
    """Region `r` holds `sites[starts[r] : starts[r + 1]]`; `blur` has Gaussian weights between regions."""

    sites: np.ndarray
    starts: np.ndarray
    blur: np.ndarray

    @classmethod
    def fit(cls, coordinates: np.ndarray, slides: np.ndarray, is_open: np.ndarray) -> "Regions":
        """Halve each slide's open sites along their longest side, again and again."""
        groups = [np.flatnonzero((slides == slide) & is_open) for slide in np.unique(slides[is_open])]
        distances = [
            np.linalg.norm(coordinates[g] - np.median(coordinates[g], axis=0), axis=1) for g in groups
        ]
        radius = np.median(np.concatenate(distances)) or 1
        for _ in range(max(_FEWEST_SPLITS, _N_SPLITS - int(np.log2(len(groups))))):
            groups = [half for group in groups for half in _halve(coordinates, group)]
        sites, starts = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
        centers = np.add.reduceat(coordinates[sites], starts[:-1]) / np.diff(starts)[:, None]
        slide = slides[sites[starts[:-1]]]
        squared = ((centers[:, None] - centers) ** 2).sum(axis=2) / (_WIDTH_IN_RADII * radius) ** 2
        return cls(
            sites.astype(np.uint32),
            starts.astype(np.uint32),
            np.where((squared < 50) & (slide[:, None] == slide), np.exp(-squared / 2), 0).astype(np.float32),
        )


def _halve(coordinates: np.ndarray, group: np.ndarray) -> list[np.ndarray]:
    if len(group) == 1:
        return [group]
    points = coordinates[group]
    middle = len(group) // 2
    order = np.argpartition(points[:, np.ptp(points, axis=0).argmax()], middle)
    return [group[order[:middle]], group[order[middle:]]]

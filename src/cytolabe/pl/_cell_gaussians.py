"""One cell's Gaussians on two state axes: the prior's, each modality's, and those of any of them fused."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data.modalities import Data
from .._fusion.gaussian.evidence import Prior, of_cells
from .._fusion.gaussian.posterior import covariances, solve
from .._fusion.gaussian.priors import flat_prior
from .._fusion.gaussian.result import Fusion
from .._fusion.gaussian.shares import spans_state
from .._store.fused_cells import Dims, check_dims, select_cells


class Gaussian(NamedTuple):
    """A mean and a covariance."""

    mean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class OneCell:
    """A cell's fusion, seen on the state axes `dims`."""

    name: str
    row: int
    fusion: Fusion
    dims: np.ndarray

    @classmethod
    def of(cls, data: Data, cell: str | int, dims: Dims | None, fused_key: str) -> "OneCell":
        """Look up a cell by name or position."""
        fusion, rows = select_cells(data, cell, fused_key)
        row = int(np.arange(data.n_obs)[rows][0])
        return cls(data.obs_names[row], row, fusion, check_plane(dims, fusion.prior.n_dims))

    @property
    def modalities(self) -> list[str]:
        """All that were fused, whether or not this cell has them."""
        return [sensor.name for sensor in self.fusion.sensors]

    def has(self, name: str) -> bool:
        """Whether the modality tells anything about this cell."""
        return bool(self.fusion.sensor(name).evidence.information().any())

    def fused(self, names: Sequence[str]) -> Gaussian | None:
        """The posterior from the prior and these modalities; None where a flat prior leaves it boundless."""
        return self._posterior(self.fusion.prior, names)

    def stands_alone(self, name: str) -> bool:
        """Whether the modality determines the state without a prior."""
        return bool(spans_state(self.fusion.sensor(name).evidence.information())[0])

    def alone(self, name: str) -> Gaussian | None:
        """What one modality says: by itself if it can, or else with the prior."""
        flat = flat_prior([self.fusion.sensor(name).evidence])
        return self._posterior(flat if self.stands_alone(name) else self.fusion.prior, [name])

    def _posterior(self, prior: Prior, names: Sequence[str]) -> Gaussian | None:
        mean = prior.mean
        covariance = of_cells(prior.covariance, np.zeros(1, int))
        if evidence := [self.fusion.sensor(name).trusted() for name in names]:
            mean = solve(prior, evidence).mean
            covariance = covariances(prior, evidence)
        n_dims = prior.n_dims
        covariance = covariance.reshape(n_dims, n_dims)[np.ix_(self.dims, self.dims)]
        widest = np.diag(flat_prior(self.fusion.evidence).covariance)[self.dims]
        return (
            None
            if (np.diag(covariance) > widest / 1e3).any()
            else Gaussian(mean.ravel()[self.dims], covariance)
        )


def check_plane(dims: Dims | None, n_dims: int) -> np.ndarray:
    """Two state axes to draw on."""
    chosen = check_dims(dims, n_dims, default=2)
    if len(chosen) != 2:
        raise ValueError(f"An ellipse needs two state axes; the state has {n_dims}, and dims={dims!r}.")
    return chosen

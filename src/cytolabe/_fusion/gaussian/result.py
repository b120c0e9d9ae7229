"""The outcome of a fusion, whether its sensors were known or learned."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .evidence import Evidence, Prior, Rows, of_cells


@dataclass(frozen=True)
class Sensor:
    """One modality's part in a fusion.

    Attributes
    ----------
    noise
        The covariance of a single reading, d x d or cells x d x d.
    trust
        Each cell's factor on the evidence's precision: 1, or less where the reading has probably failed.
    """

    name: str
    evidence: Evidence
    noise: np.ndarray
    trust: np.ndarray

    def __getitem__(self, cells: Rows) -> Self:
        return replace(
            self, evidence=self.evidence[cells], noise=of_cells(self.noise, cells), trust=self.trust[cells]
        )

    def trusted(self) -> Evidence:
        """The evidence as it enters the posterior."""
        return replace(self.evidence, scale=self.evidence.scale * self.trust)


@dataclass(frozen=True)
class Fusion:
    """Per cell: the posterior mean, its `scaled` form, the sensors' `shares` of precision, and conflict."""

    prior: Prior
    sensors: list[Sensor]
    mean: np.ndarray
    scaled: np.ndarray
    shares: np.ndarray
    conflict: np.ndarray

    def __getitem__(self, cells: Rows) -> Self:
        per_cell = (each[cells] for each in (self.mean, self.scaled, self.shares, self.conflict))
        return type(self)(self.prior[cells], [sensor[cells] for sensor in self.sensors], *per_cell)

    @property
    def evidence(self) -> list[Evidence]:
        """With `prior`, all that is needed to rebuild the posterior."""
        return [sensor.trusted() for sensor in self.sensors]

    def sensor(self, name: str) -> Sensor:
        """The sensor of this modality."""
        for sensor in self.sensors:
            if sensor.name == name:
                return sensor
        raise KeyError(
            f"Modality {name!r} was not fused. Choose from {[each.name for each in self.sensors]}."
        )

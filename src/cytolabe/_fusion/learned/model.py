"""A learned set of sensors, and how it fuses readings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..gaussian.conflict import failure_odds
from ..gaussian.evidence import Evidence, Prior
from ..gaussian.posterior import solve
from ..gaussian.regression import Regression
from ..gaussian.result import Fusion, Sensor
from .doublets import DoubletClassifier
from .sensor.embedding import Embedding, Readings

_STEPS_PER_DOUBLING = 8


@dataclass(frozen=True)
class Calibration:
    """What turns one modality's matrix into readings in the reference batch.

    Attributes
    ----------
    usual_depth
        For a user's embedding, the depth at which its precision is 1; 0 if depth is not used.
    anchors
        Readings from the reference batch, to which a new batch is aligned.
    """

    embedding: Embedding
    usual_depth: float
    anchors: np.ndarray
    batch_names: np.ndarray
    batch_offsets: np.ndarray


@dataclass(frozen=True)
class Model:
    """Modality `m` reads `means[m] + observations[m] @ state + noise`.

    `state @ scaling` suits a neighbour search.
    """

    names: list[str]
    calibrations: list[Calibration]
    means: list[np.ndarray]
    observations: list[np.ndarray]
    prior: Prior
    scaling: np.ndarray
    doublets: DoubletClassifier | None

    def embedding(self, name: str) -> Embedding:
        """What was learned about this modality on its own."""
        return self.calibrations[self.names.index(name)].embedding

    def decoder(self, name: str) -> Regression:
        """A new measurement of the modality's features, of typical depth, given `observation @ state`."""
        fit, mean = self.embedding(name).decoder, self.means[self.names.index(name)].astype(np.float32)
        return Regression(
            fit.intercept + fit.slopes @ mean, fit.slopes, fit.variance + (fit.slopes**2).sum(axis=1)
        )

    def evidence(self, readings: Sequence[Readings]) -> list[Evidence]:
        """The readings, as `solve` takes them."""
        return [
            Evidence(
                each.values - mean.astype(np.float32),
                _on_grid(each.precision),
                np.eye(len(mean)),
                observation,
            )
            for each, mean, observation in zip(readings, self.means, self.observations, strict=True)
        ]

    def fuse(self, readings: Sequence[Readings], *, robust: bool) -> Fusion:
        """Fuse, and if `robust`, fuse again those cells in which a reading has probably failed."""
        evidence = self.evidence(readings)
        posterior = solve(self.prior, evidence)
        log_odds, trust = failure_odds(self.prior, evidence, posterior)
        faults, scaled = [np.zeros(len(trust)), log_odds], self.scale(posterior.mean)
        if self.doublets is not None:
            complete = np.all([each.scale > 0 for each in evidence], axis=0)
            faults.append(np.where(complete, self.doublets.log_odds(scaled), -np.inf))

        trust = _on_grid(trust) if robust else np.ones_like(trust)
        sensors = [
            Sensor(name, each, each.precision, own)
            for name, each, own in zip(self.names, evidence, trust.T, strict=True)
        ]
        doubted = np.flatnonzero((trust < 1).any(axis=1))
        again = solve(self.prior, [sensor[doubted].trusted() for sensor in sensors])
        posterior.mean[doubted], posterior.shares[doubted] = again.mean, again.shares
        scaled[doubted] = self.scale(again.mean)

        if scaled.shape[1] > 3:  # with fewer axes, length is too much of what there is to know
            scaled /= np.maximum(np.sqrt(np.einsum("ni,ni->n", scaled, scaled)), 1e-30)[:, None]
        conflict = special.logsumexp(faults, axis=0)
        return Fusion(self.prior, sensors, posterior.mean, scaled, posterior.shares, conflict)

    def scale(self, states: np.ndarray) -> np.ndarray:
        """States in the coordinates of the neighbour metric."""
        return states @ self.scaling.astype(np.float32)


def _on_grid(precisions: np.ndarray) -> np.ndarray:
    """Round by at most 4%, so that cells share covariances and few have to be factorised."""
    steps = np.rint(_STEPS_PER_DOUBLING * np.log2(np.where(precisions > 0, precisions, 1)))
    return np.where(precisions > 0, np.exp2(steps / _STEPS_PER_DOUBLING), 0)

"""A learned set of sensors, and how it fuses readings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._runtime.messages import logger
from ..gaussian.conflict import find_failures
from ..gaussian.evidence import Evidence, Prior
from ..gaussian.posterior import solve
from ..gaussian.regression import Regression
from ..gaussian.result import Fusion, Sensor
from . import constants
from .anchors import Anchors
from .batches import Correction
from .borrowing import add_borrowed
from .doublets import DoubletClassifier
from .sensor.embedding import Embedding
from .sensor.readings import Readings


@dataclass(frozen=True)
class Model:
    """Modality `m` reads `means[m] + observations[m] @ state + noise`.

    `state @ scaling` suits a neighbour search. `corrections` has one entry for each batch key.
    """

    names: list[str]
    embeddings: list[Embedding]
    means: list[np.ndarray]
    observations: list[np.ndarray]
    prior: Prior
    scaling: np.ndarray
    anchors: Anchors
    corrections: list[Correction]
    doublets: DoubletClassifier | None

    @property
    def normalizes(self) -> bool:
        """Whether any modality is read as counts."""
        return any(each.normalizes for each in self.embeddings)

    def embedding(self, name: str) -> Embedding:
        """What was learned about this modality on its own."""
        return self.embeddings[self.names.index(name)]

    def decoder(self, name: str) -> Regression:
        """A new measurement of the modality's features, of typical depth, given `observation @ state`."""
        fit = self.embedding(name).decoder
        mean = self.means[self.names.index(name)].astype(np.float32)
        return Regression(
            fit.intercept + fit.slopes @ mean, fit.slopes, fit.variance + (fit.slopes**2).sum(axis=1)
        )

    def evidence(self, readings: Sequence[Readings]) -> list[Evidence]:
        """The readings, as `solve` takes them."""
        evidence = []
        for each, mean, observation in zip(readings, self.means, self.observations, strict=True):
            has_panels = len(each.panel_precisions) > 1
            evidence.append(
                Evidence(
                    reading=each.values - mean.astype(np.float32),
                    scale=_on_grid(each.precision),
                    precision=each.panel_precisions if has_panels else each.panel_precisions[0],
                    observation=observation,
                    panel=each.panel if has_panels else None,
                )
            )
        return evidence

    def fuse(self, evidence: Sequence[Evidence], *, robust: bool) -> Fusion:
        """Fuse, and if `robust`, fuse again those cells in which a reading has probably failed."""
        posterior = solve(self.prior, evidence)
        anchor = int(np.argmax([each.kind == "rna" for each in self.embeddings]))
        log_odds, trust, failed_shares = find_failures(self.prior, evidence, posterior, anchor)
        for index in np.flatnonzero(failed_shares):
            logger.warning(
                "Modality %r disagrees with the others in about %.0f%% of cells, as with wrongly paired "
                "barcodes or a failed stain. The conflict score marks those cells.",
                *(self.names[index], 100 * failed_shares[index]),
            )
        faults = [np.zeros(len(trust)), log_odds]
        if self.doublets is not None:
            complete = np.all([each.scale > 0 for each in evidence], axis=0)
            faults.append(np.where(complete, self.doublets.log_odds(self.scale(posterior.mean)), -np.inf))

        trust = _on_grid(trust) if robust else np.ones_like(trust)
        sensors = [
            Sensor(name, each, np.eye(len(each.observation)), own)
            for name, each, own in zip(self.names, evidence, trust.T, strict=True)
        ]
        doubted = np.flatnonzero((trust < 1).any(axis=1))
        again = solve(self.prior, [sensor[doubted].trusted() for sensor in sensors])
        posterior.mean[doubted] = again.mean
        posterior.shares[doubted] = again.shares
        scaled = self.for_neighbors(posterior.mean, evidence)
        conflict = special.logsumexp(faults, axis=0)
        return Fusion(self.prior, sensors, posterior.mean, scaled, posterior.shares, conflict)

    def scale(self, states: np.ndarray) -> np.ndarray:
        """States in the coordinates of the neighbour metric."""
        return states @ self.scaling.astype(np.float32)

    def for_neighbors(self, states: np.ndarray, evidence: Sequence[Evidence]) -> np.ndarray:
        """The points among which the neighbours of cells with these states and this evidence are sought."""
        scaled = self.scale(states)
        if scaled.shape[1] <= constants.FEW_AXES:
            return scaled
        lenders = self.evidence(self.anchors.readings)
        add_borrowed(scaled, evidence[: len(lenders)], lenders, self.anchors.can_lend, self._scaled_states)
        scaled /= np.maximum(np.sqrt(np.einsum("ni,ni->n", scaled, scaled)), 1e-30)[:, None]
        return scaled

    def _scaled_states(self, evidence: Sequence[Evidence]) -> np.ndarray:
        return self.scale(solve(self.prior, evidence).mean)


def _on_grid(precisions: np.ndarray) -> np.ndarray:
    """Round by at most 4%, so that cells share covariances and few have to be factorised."""
    steps = np.rint(constants.STEPS_PER_DOUBLING * np.log2(np.where(precisions > 0, precisions, 1)))
    return np.where(precisions > 0, np.exp2(steps / constants.STEPS_PER_DOUBLING), 0)

"""What a fused state says about a measurement that was not part of it."""

import numpy as np
from scipy import special

from .evidence import Evidence
from .posterior import solve, variances
from .regression import Regression
from .result import Fusion


def predict_features(
    fusion: Fusion, observation: np.ndarray, decoder: Regression
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of a new measurement of each cell's features."""
    mean = (fusion.mean @ observation.T).astype(decoder.slopes.dtype) @ decoder.slopes.T
    mean += decoder.intercept
    variance = variances(fusion.prior, fusion.evidence, observation, decoder.slopes)
    variance += decoder.variance
    return mean, np.sqrt(variance, out=variance)


def region_levels(fusion: Fusion, repeat: Evidence) -> np.ndarray:
    """The probability of the smallest predictive region that holds each repeated reading."""
    # The squared distance from the predictive mean is what the reading adds to the misfit.
    before = solve(fusion.prior, fusion.evidence)
    after = solve(fusion.prior, [*fusion.evidence, repeat])
    freedom = repeat.n_measured()
    return np.where(
        freedom > 0,
        special.chdtr(np.maximum(freedom, 1), np.maximum(after.misfit - before.misfit, 0)),
        np.nan,
    )

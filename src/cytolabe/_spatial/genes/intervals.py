"""Intervals around projected values, calibrated on held-out markers."""

import numpy as np
from scipy.special import ndtri

_LEVELS = np.linspace(0, 0.999, 334)  # of the stored quantiles, so part of the saved format
_MOST_ERRORS = 200_000  # enough for the highest level
_FLOOR = 0.25  # of a gene's overall sd: where the cells at a site all agree, a measurement still may not


def local_scale(means: np.ndarray, mean_squares: np.ndarray, overall_sd: np.ndarray | float) -> np.ndarray:
    """How much the cells at each site disagree about each gene."""
    return np.sqrt(np.maximum(mean_squares - means**2, 0) + (_FLOOR * overall_sd) ** 2)


def error_quantiles(errors: np.ndarray, means: np.ndarray, mean_squares: np.ndarray) -> np.ndarray:
    """Quantiles of the errors on standardised held-out markers, in units of `local_scale`."""
    some = np.s_[:: -(-errors.size // _MOST_ERRORS)]
    return np.quantile(np.abs(errors[some]) / local_scale(means[some], mean_squares[some], 1.0), _LEVELS)


def half_width(level: float, quantiles: np.ndarray) -> float:
    """In units of `local_scale`; without held-out markers, that of a normal distribution."""
    return float(np.interp(level, _LEVELS, quantiles) if len(quantiles) else ndtri((1 + level) / 2))

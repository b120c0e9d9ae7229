"""Choose how genes are projected, by how well that predicts markers that the plan never saw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._transport.plan import Plan
from ..._transport.scalers import Standardizer
from ..tissue import Tissue
from .estimates import ESTIMATES, Estimates
from .intervals import error_quantiles
from .regression import MarkerRegression

_SMOOTHING_SHARES = (0.0, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_MOST_ENTRIES = 2**19  # sites x markers that are scored, which is plenty for six weights
_FEWEST_MARKERS = 128  # that are scored, however many the sites: markers differ more than sites do
# Where markers are few, the blend stays near equal parts of the plan's mean and the kernel regression.
_USUAL_BLEND = ("plan", "kernel")
_PRIOR_MARKERS = 3.0  # how many markers that belief is worth
_LARGEST_RESCALING = 2.0  # least squares sets the amplitude; the typical marker may correct it this far


@dataclass(frozen=True)
class Blend:
    """The weight of each of the `ESTIMATES`; and the blend's errors and mean r on held-out markers."""

    weights: Mapping[str, float]
    residual_quantiles: np.ndarray
    held_out_r: float


@dataclass(frozen=True)
class Calibration:
    """The share that a site takes from its neighbours, the errors of the plan's plain mean, and the blend."""

    smooth: float
    residual_quantiles: np.ndarray
    blend: Blend


def calibrate(
    folds: Sequence[np.ndarray],
    plans: Sequence[Plan],
    temperature: float,
    cell_values: np.ndarray,
    site_values: np.ndarray,
    tissue: Tissue,
    *,
    smooth: float | None,
) -> Calibration:
    """Each plan was made without the markers in its fold; `smooth` is chosen too if it is `None`."""
    most = max(_FEWEST_MARKERS, _MOST_ENTRIES // len(site_values))
    scored = [np.flatnonzero(fold)[:: -(-len(fold) // most)] for fold in folds]
    parts = [
        _held_out(plan, temperature, tissue, _standardised(cell_values[:, unseen]))
        for plan, unseen in zip(plans, scored, strict=True)
    ]
    estimates = np.concatenate([each for each, _ in parts], axis=2)
    mean_squares = np.hstack([each for _, each in parts])
    markers = np.concatenate(scored)
    measured = _standardised(site_values[:, markers])

    shares = _SMOOTHING_SHARES if smooth is None else (smooth,)
    covariances = _covariances(estimates, measured, tissue, shares)
    weights = [_least_squares(each) for each in covariances]
    scores = [_agreement(*each) for each in zip(covariances, weights, strict=True)]
    best = int(np.argmax([r.mean() for r, _ in scores]))
    r, slopes = scores[best]
    to_scale = weights[best] * np.clip(np.median(slopes), 1 / _LARGEST_RESCALING, _LARGEST_RESCALING)
    to_scale *= _signal_ratio(_standardised(cell_values[:, markers]), measured)

    smoother = tissue.smoother(shares[best])
    means = smoother @ estimates[0]
    mean_squares = smoother @ mean_squares
    blended = smoother @ np.tensordot(to_scale.astype(np.float32), estimates, 1)
    blend = Blend(
        dict(zip(ESTIMATES, to_scale.tolist(), strict=True)),
        error_quantiles(measured - blended, means, mean_squares),
        float(r.mean()),
    )
    return Calibration(shares[best], error_quantiles(measured - means, means, mean_squares), blend)


def _standardised(values: np.ndarray) -> np.ndarray:
    """The atlas may be in other units, so a marker is given the same spread on both sides."""
    return Standardizer.fit(values)(values)


def _signal_ratio(cells: np.ndarray, sites: np.ndarray) -> float:
    """How much smaller a pattern is in standardised cells than in a cleaner atlas; at most 1.

    Counting noise adds to a marker's spread, and not to its pattern. It weakens the correlations between
    markers by the square of this ratio. An atlas with weaker ones may be spots, whose mixing is no noise.
    """

    def beyond_chance(values: np.ndarray) -> float:
        correlations = (values.T @ values / len(values))[np.triu_indices(values.shape[1], 1)]
        return float(np.mean(correlations**2)) - 1 / len(values)

    among_cells = max(beyond_chance(cells), 1 / len(cells))
    return (among_cells / max(beyond_chance(sites), among_cells)) ** 0.25


def _held_out(
    plan: Plan, temperature: float, tissue: Tissue, markers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates by sites by markers, each as it enters a blend; and the plan's mean squares."""

    def stream(function: Callable, _merge: Callable, *per_cell: np.ndarray) -> Any:
        return function(markers, *per_cell)

    site_points = plan.site_points(temperature)
    regression = MarkerRegression.fit(plan, site_points, tissue.coordinates)
    found = Estimates.of(plan, stream, regression, with_squares=True)
    coefficients = regression.coefficients(found.sums.products)
    features = regression.centred(site_points)
    alone = [
        found.design(regression, features, {name: 1.0}, np.s_[:]) @ coefficients for name in ESTIMATES[1:]
    ]
    estimates = np.stack([found.means, *alone])
    shares = (found.mass / found.mass.sum()).astype(np.float32)
    estimates[1:] -= (shares @ estimates[1:])[:, None]
    return estimates, found.mean_squares


def _covariances(
    estimates: np.ndarray, measured: np.ndarray, tissue: Tissue, shares: Sequence[float]
) -> list[np.ndarray]:
    """For each share and marker, the covariance across sites of the smoothed estimates and, last, the atlas.

    Away from the tissue's edge smoothing is linear in the share, so the largest share gives all the others.
    """
    smoother = tissue.smoother(max(shares))
    stacked = np.stack([*estimates, *(smoother @ each for each in estimates), measured])
    by_marker = np.ascontiguousarray(stacked.transpose(2, 0, 1))
    by_marker -= by_marker.mean(axis=2, keepdims=True)
    joint = (by_marker @ by_marker.transpose(0, 2, 1)).astype(np.float64) / len(measured)
    covariances = []
    for share in shares:
        part = share / max(shares) if share else 0.0
        mixing = np.zeros((len(ESTIMATES) + 1, len(stacked)))
        mixing[:-1, :-1] = np.kron([1 - part, part], np.eye(len(ESTIMATES)))
        mixing[-1, -1] = 1
        covariances.append(mixing @ joint @ mixing.T)
    return covariances


def _least_squares(covariances: np.ndarray) -> np.ndarray:
    """The weights that best predict all the markers; any departure from the usual blend is penalised."""
    basis = np.eye(len(ESTIMATES))
    basis[0] = np.isin(ESTIMATES, _USUAL_BLEND)
    total = covariances.sum(axis=0)
    gram = basis @ total[:-1, :-1] @ basis.T
    penalties = _PRIOR_MARKERS * gram.diagonal() / len(covariances)
    penalties[0] = 0
    return np.linalg.lstsq(gram + np.diag(penalties), basis @ total[:-1, -1], rcond=1e-9)[0] @ basis


def _agreement(covariances: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each marker's r between the blend and the atlas, and the slope of the atlas on the blend."""
    shared = covariances[:, :-1, -1] @ weights
    variance = np.maximum(covariances[:, :-1, :-1] @ weights @ weights, 1e-12)
    return shared / np.sqrt(variance * np.maximum(covariances[:, -1, -1], 1e-12)), shared / variance

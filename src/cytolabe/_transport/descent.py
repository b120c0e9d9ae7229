"""Minimise the semi-dual objective by L-BFGS, preconditioned by the Sinkhorn step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._runtime.cached import cached_property
from .._runtime.compiler import compiled

_MEMORY = 16  # past steps; the recursion over them stays far cheaper than a pass
_FIRST_STEP_LIMIT = 8.0  # in log units; the objective is far from quadratic over longer steps
_NEGLIGIBLE_SHARE = 1e-7  # of the mean share
_OBJECTIVE_NOISE = 1e-6  # of a float32 pass


@dataclass(frozen=True)
class Point:
    """The objective at one dual vector; its gradient is `received - wanted`."""

    dual: np.ndarray
    value: float
    received: np.ndarray
    wanted: np.ndarray

    @cached_property
    def gradient(self) -> np.ndarray:
        """Each site's excess share of the cells."""
        return self.received - self.wanted

    @cached_property
    def error(self) -> float:
        """The L1 error of the site marginal."""
        return float(np.abs(self.gradient).sum())


def minimise(
    evaluate: Callable[[np.ndarray], Point],
    start: np.ndarray,
    *,
    damping: float,
    is_close: Callable[[Point], bool],
    max_passes: int,
) -> tuple[Point, int]:
    """Descend until a point `is_close`; return the last point and the passes used.

    `damping` scales the Sinkhorn step: 1 for an exact site marginal, less for a relaxed one.
    """
    point = evaluate(start)
    passes = 1
    steps = np.empty((_MEMORY, len(start)))
    changes = np.empty((_MEMORY, len(start)))
    curvatures = np.empty(_MEMORY)
    n_steps = 0
    step_limit = _FIRST_STEP_LIMIT
    while not is_close(point) and passes < max_passes:
        gradient = point.gradient
        direction = _direction(
            gradient, damping * _sinkhorn_scale(point), steps, changes, curvatures, n_steps
        )
        slope = gradient @ direction
        length = first_length = min(1.0, step_limit / np.abs(direction).max())
        while True:
            trial = evaluate(point.dual + length * direction)
            passes += 1
            if trial.value <= point.value + 1e-4 * length * slope + _OBJECTIVE_NOISE:
                break
            if passes >= max_passes:
                return point, passes
            # The minimum of the parabola through both values and the first slope.
            length *= max(0.1, -slope * length / (2 * (trial.value - point.value - slope * length)))
        if length < first_length:
            step_limit = _FIRST_STEP_LIMIT
        elif length < 1:
            step_limit *= 2
        change = trial.gradient - gradient
        # Where the objective is flat the measured curvature is rounding noise, so it gets a floor.
        shortfall = 0.02 + (direction @ change) / slope
        if shortfall > 0:
            change -= shortfall * gradient
        slot = n_steps % _MEMORY
        steps[slot] = length * direction
        changes[slot] = change
        curvatures[slot] = steps[slot] @ change
        n_steps += 1
        point = trial
    return point, passes


def _sinkhorn_scale(point: Point) -> np.ndarray:
    """The diagonal that turns the gradient into Sinkhorn's step `log(received / wanted)`."""
    # Shares too small to matter, which may have underflowed, must not set the length of the step.
    floor = _NEGLIGIBLE_SHARE / len(point.wanted)
    wanted = point.wanted + floor
    ratio = np.maximum((point.received + floor) / wanted, np.exp(-_FIRST_STEP_LIMIT))
    return np.divide(np.log(ratio), ratio - 1, out=np.ones_like(ratio), where=ratio != 1) / wanted


@compiled
def _direction(
    gradient: np.ndarray,
    scale: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    n_steps: int,
) -> np.ndarray:
    """The two-loop recursion of L-BFGS over a ring of past steps, starting from the diagonal `scale`."""
    newest_first = np.arange(n_steps - 1, max(n_steps - _MEMORY, 0) - 1, -1) % _MEMORY
    direction = -gradient
    shares = np.empty(_MEMORY)
    for k in newest_first:
        shares[k] = _dot(steps[k], direction) / curvatures[k]
        _add(direction, -shares[k], changes[k])
    direction *= scale
    if n_steps:
        # The root of the usual factor, which overshoots in the many directions where `scale` is right.
        k = newest_first[0]
        direction *= np.sqrt(min(curvatures[k] / _dot(changes[k], scale * changes[k]), 1e3))
    for k in newest_first[::-1]:
        _add(direction, shares[k] - _dot(changes[k], direction) / curvatures[k], steps[k])
    return direction


@compiled
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@compiled
def _add(target: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for j in range(len(target)):
        target[j] += factor * vector[j]

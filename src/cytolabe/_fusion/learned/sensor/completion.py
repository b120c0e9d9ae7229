"""Readings of smaller panels as readings of the whole one, for learning how assays vary together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ...gaussian.evidence import matrix_power
from . import constants
from .readings import Readings

_SCALING_ROUNDS = 5


@dataclass(frozen=True)
class _Design:
    """Cells with the same assays and panels: `seen = whole readings @ axes + error`, of variances `noise`."""

    cells: np.ndarray
    seen: np.ndarray
    axes: np.ndarray
    noise: np.ndarray

    def posterior(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrix that turns `(seen, 1)` into expected whole readings, and the covariance about those."""
        cross = self.axes.T @ covariance
        gain = np.linalg.solve(cross @ self.axes + np.diag(self.noise), cross)
        return np.vstack([gain, mean - mean @ self.axes @ gain]), covariance - cross.T @ gain


def complete_readings(readings: Sequence[Readings], rng: np.random.Generator) -> list[Readings]:
    """White readings of the same cells: what a panel does not see is drawn, given all of the cell's readings.

    Drawing keeps the covariances within and between assays, which filling in expected values would not.
    """
    if not any(each.panel.any() for each in readings):
        return list(readings)
    panels = np.column_stack([np.where(each.precision > 0, each.panel, -1) for each in readings])
    combinations, combination = np.unique(panels, axis=0, return_inverse=True)
    designs = [
        _design(readings, own, np.flatnonzero(combination == number))
        for number, own in enumerate(combinations)
        if (own >= 0).any()
    ]
    weights = np.min([np.where(each.precision > 0, np.minimum(each.precision, 1), 1) for each in readings], 0)
    widths = [each.values.shape[1] for each in readings]
    mean, covariance = _joint_moments(designs, weights, widths)

    completed = [each.values.copy() for each in readings]
    for design in designs:
        coefficients, left_over = design.posterior(mean, covariance)
        drawn = design.seen @ coefficients
        drawn += rng.standard_normal(drawn.shape) @ matrix_power(left_over, 0.5)
        for each, values, own in zip(
            readings, completed, np.hsplit(drawn, np.cumsum(widths)[:-1]), strict=True
        ):
            if each.panel[design.cells[0]] and each.precision[design.cells[0]]:
                values[design.cells] = own
    return [Readings.white(values, each.precision) for values, each in zip(completed, readings, strict=True)]


def _design(readings: Sequence[Readings], panels: np.ndarray, cells: np.ndarray) -> _Design:
    seen = []
    axes = []
    noise = []
    for each, panel in zip(readings, panels, strict=True):
        strengths, vectors = np.linalg.eigh(each.panel_precisions[panel])
        is_read = (strengths > constants.LEAST_PRECISION / 2) & (panel >= 0)
        seen.append(each.values[cells] @ vectors[:, is_read])
        axes.append(vectors[:, is_read])
        noise.append(np.maximum(1 / strengths[is_read] - 1, 0))  # a whole reading has a noise of 1 already
    return _Design(
        cells, np.column_stack([*seen, np.ones(len(cells))]), linalg.block_diag(*axes), np.hstack(noise)
    )


def _joint_moments(
    designs: Sequence[_Design], weights: np.ndarray, widths: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of all assays' whole readings, by expectation-maximisation."""
    moments = [design.seen.T * weights[design.cells] @ design.seen for design in designs]
    total = sum(own[-1, -1] for own in moments)
    n_dims = sum(widths)
    # As if one more cell for each axis had shown no link between assays; few cells show links by chance.
    is_within = linalg.block_diag(*(np.ones((width, width)) for width in widths))
    shrinkage = np.where(is_within, 1, total / (total + n_dims))
    mean = np.zeros(n_dims)
    covariance = np.eye(n_dims)
    for _ in range(constants.COMPLETION_ROUNDS):
        first = np.zeros(n_dims)
        second = np.eye(n_dims)
        for design, own in zip(designs, moments, strict=True):
            coefficients, left_over = design.posterior(mean, covariance)
            first += own[-1] @ coefficients
            second += coefficients.T @ own @ coefficients + own[-1, -1] * left_over
        mean = first / total
        covariance = ((second + second.T) / (2 * total) - np.outer(mean, mean)) * shrinkage
    return mean, _least_linked(covariance, [design.axes for design in designs])


def _least_linked(covariance: np.ndarray, seen_together: Sequence[np.ndarray]) -> np.ndarray:
    """Make axes that no cell has together independent given the rest, by iterative proportional scaling."""
    precision = np.eye(len(covariance))
    for _ in range(_SCALING_ROUNDS):
        for axes in seen_together:
            present = axes.T @ np.linalg.solve(precision, axes)
            precision += axes @ (np.linalg.inv(axes.T @ covariance @ axes) - np.linalg.inv(present)) @ axes.T
    return np.linalg.inv((precision + precision.T) / 2)

"""Evidence from sensors whose noise is given, or shown by replicates."""

import numpy as np
from scipy import sparse

from .gaussian import Evidence, invert, is_positive_definite, of_cells, times


def pool_readings(
    readings: np.ndarray, units: np.ndarray, noise: np.ndarray, observation: np.ndarray
) -> Evidence:
    """Reduce independent readings to one per unit, losing nothing.

    Parameters
    ----------
    readings
        Rows x replicates x d, NaN where not measured.
    units
        The unit (numbered from 0) that each row is a reading of.
    noise
        The covariance of one reading: d x d, or rows x d x d.
    observation
        d x k.
    """
    measured = ~np.isnan(readings)
    whole = measured.all(axis=2)
    counts, sums = whole.sum(axis=1), np.einsum("nrd->nd", np.where(whole[..., None], readings, 0))
    if noise.ndim == 2 and np.count_nonzero(measured) == counts.sum() * readings.shape[2]:
        counts, sums = _sum_by(units, counts), _sum_by(units, sums)
        mean = np.divide(sums, counts[:, None], out=np.full(sums.shape, np.nan), where=counts[:, None] > 0)
        return Evidence(mean, counts, invert(noise), observation)

    single = invert(noise)
    precision, pull = counts[:, None, None] * single, times(single, sums)
    rows, replicates = np.nonzero(measured.any(axis=2) & ~whole)
    part = _precision_of_measured(of_cells(noise, rows), measured[rows, replicates])
    np.add.at(precision, rows, part)
    np.add.at(pull, rows, times(part, np.nan_to_num(readings[rows, replicates])))
    precision, pull = _sum_by(units, precision), _sum_by(units, pull)

    seen = np.diagonal(precision, axis1=1, axis2=2) > 0
    mean = times(_precision_of_measured(precision, seen), pull)
    return Evidence(np.where(seen, mean, np.nan), seen.any(axis=1).astype(float), precision, observation)


def replicate_noise(readings: np.ndarray, units: np.ndarray, name: str) -> np.ndarray | None:
    """The covariance of whole readings about their unit's mean; None if no unit was read twice."""
    measured = ~np.isnan(readings)
    if _sum_by(units, measured.any(axis=2).sum(axis=1)).max() < 2:
        return None
    n_dims, whole = readings.shape[2], measured.all(axis=2)
    pooled = pool_readings(
        np.where(whole[..., None], readings, np.nan), units, np.eye(n_dims), np.eye(n_dims)
    )
    deviations = (readings - pooled.reading[units, None])[whole]
    freedom = len(deviations) - np.count_nonzero(pooled.scale)
    noise = deviations.T @ deviations / max(freedom, 1)
    varies = np.diag(noise) > (1e-12 * np.abs(readings[whole]).max(axis=0, initial=0)) ** 2
    if freedom < n_dims or not varies.all() or not is_positive_definite(noise):
        raise ValueError(
            f"The replicates of modality {name!r} are too few or too alike to show its noise in {n_dims} "
            f"dimensions. Give it: noise={{{name!r}: covariance}}."
        )
    return noise


def _precision_of_measured(matrices: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Invert each matrix's block of measured axes, and put 0 elsewhere."""
    block = measured[:, :, None] & measured[:, None, :]
    return invert(np.where(block, matrices, np.eye(measured.shape[1]))) * block


def _sum_by(units: np.ndarray, values: np.ndarray) -> np.ndarray:
    members = sparse.csc_array((np.ones(len(units)), units, np.arange(len(units) + 1)))
    return (members @ values.reshape(len(units), -1)).reshape(-1, *values.shape[1:])

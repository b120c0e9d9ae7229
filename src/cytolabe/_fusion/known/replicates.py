"""Evidence from sensors whose noise is given, or shown by replicates."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse, special

from ..._matrix.blocks import dense
from ..._numerics.blocks import Block
from ..gaussian.evidence import Evidence, invert, is_positive_definite, of_cells, times
from ..modality import Modality

# Fusion leans on whichever assay's noise was most underestimated. Matching each to Student's t at this level
# keeps the 90% regions of one to three assays between about 86% and 97%.
_MATCHED_LEVEL = 0.96


@dataclass(frozen=True)
class Replicates:
    """All that matters of each row's readings, however many they are.

    Attributes
    ----------
    counts, sums
        Per row, of its whole readings.
    scatter
        Of the whole readings about their own row's mean, d x d.
    gapped, gapped_rows
        The readings that have some NaN, and the row of each.
    """

    counts: np.ndarray
    sums: np.ndarray
    scatter: np.ndarray
    gapped: np.ndarray
    gapped_rows: np.ndarray

    @classmethod
    def of(cls, readings: np.ndarray) -> Self:
        """From rows x replicates x d, NaN where not measured."""
        n_measured = np.einsum("nrd->nr", ~np.isnan(readings), dtype=int)
        whole = n_measured == readings.shape[2]
        values = np.where(whole[..., None], readings, 0)
        counts = whole.sum(axis=1)
        sums = np.einsum("nrd->nd", values)
        several = counts > 1
        deviations = (values[several] - (sums[several] / counts[several, None])[:, None])[whole[several]]
        rows, replicates = np.nonzero((n_measured > 0) & ~whole)
        return cls(counts, sums, deviations.T @ deviations, readings[rows, replicates], rows)


def read_replicates(source: Modality, width: int) -> Replicates:
    """Those of every cell, from a matrix whose readings have `width` values each."""
    counts = np.zeros(source.n_cells, int)
    sums = np.zeros((source.n_cells, width))
    scatter = np.zeros((width, width))
    gapped = []
    gapped_rows = []
    for cells, part in source.map(partial(_summarize, width)):
        counts[cells] = part.counts
        sums[cells] = part.sums
        scatter += part.scatter
        gapped.append(part.gapped)
        gapped_rows.append(cells[part.gapped_rows])
    return Replicates(counts, sums, scatter, np.concatenate(gapped), np.concatenate(gapped_rows))


def pool_readings(
    readings: Replicates, units: np.ndarray, noise: np.ndarray, observation: np.ndarray
) -> Evidence:
    """Reduce independent readings to one per unit, losing nothing.

    Parameters
    ----------
    units
        The unit (numbered from 0) that each row is a reading of.
    noise
        The covariance of one reading: d x d, or rows x d x d.
    observation
        d x k.
    """
    single = invert(noise)
    rows = readings.gapped_rows
    if noise.ndim == 2 and not len(rows):
        counts = _sum_by(units, readings.counts)
        sums = _sum_by(units, readings.sums)
        mean = np.divide(sums, counts[:, None], out=np.full(sums.shape, np.nan), where=counts[:, None] > 0)
        return Evidence(mean, counts, single, observation)

    precision = readings.counts[:, None, None] * single
    pull = times(single, readings.sums)
    part = _precision_of_measured(of_cells(noise, rows), ~np.isnan(readings.gapped))
    np.add.at(precision, rows, part)
    np.add.at(pull, rows, times(part, np.nan_to_num(readings.gapped)))
    precision = _sum_by(units, precision)
    pull = _sum_by(units, pull)

    seen = np.diagonal(precision, axis1=1, axis2=2) > 0
    mean = times(_precision_of_measured(precision, seen), pull)
    return Evidence(np.where(seen, mean, np.nan), seen.any(axis=1).astype(float), precision, observation)


def replicate_noise(readings: Replicates, units: np.ndarray, name: str) -> np.ndarray | None:
    """The covariance of whole readings about their unit's mean, widened; None if no unit was read twice."""
    counts = readings.counts
    n_dims = len(readings.scatter)
    if _sum_by(units, counts + np.bincount(readings.gapped_rows, minlength=len(counts))).max() < 2:
        return None
    unit_counts = _sum_by(units, counts)
    rows = counts > 0
    means = readings.sums[rows] / counts[rows, None]
    offsets = means - _sum_by(units, readings.sums)[units[rows]] / unit_counts[units[rows], None]
    freedom = counts.sum() - np.count_nonzero(unit_counts)
    noise = (readings.scatter + offsets.T * counts[rows] @ offsets) / max(freedom, 1)
    varies = np.diag(noise) > (1e-12 * np.abs(means).max(axis=0, initial=0)) ** 2
    if freedom < n_dims or not varies.all() or not is_positive_definite(noise):
        raise ValueError(
            f"The replicates of modality {name!r} are too few or too alike to show its noise in {n_dims} "
            f"dimensions. Give it: noise={{{name!r}: covariance}}."
        )
    return widen(noise, freedom)


def widen(noise: np.ndarray, freedom: float) -> np.ndarray:
    """The Gaussian whose regions are as wide as Student's t makes them, for a `noise` that was estimated."""
    n_dims = len(noise)
    if n_dims > 1:
        # A few readings always lie near some plane. One more, without correlations, keeps it from counting.
        noise = (freedom * noise + np.diag(np.diag(noise))) / (freedom + 1)
        freedom += 1
    spare = freedom - n_dims + 1
    hotelling = n_dims * freedom / spare * special.fdtri(n_dims, spare, _MATCHED_LEVEL)
    return noise * hotelling / special.chdtri(n_dims, 1 - _MATCHED_LEVEL)


def _summarize(width: int, block: Block) -> Replicates:
    return Replicates.of(
        dense(block).astype(np.float64, copy=False).reshape(-1, block.shape[1] // width, width)
    )


def _precision_of_measured(matrices: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Invert each matrix's block of measured axes, and put 0 elsewhere."""
    block = measured[:, :, None] & measured[:, None, :]
    return invert(np.where(block, matrices, np.eye(measured.shape[1]))) * block


def _sum_by(units: np.ndarray, values: np.ndarray) -> np.ndarray:
    members = sparse.csc_array((np.ones(len(units)), units, np.arange(len(units) + 1)))
    return (members @ values.reshape(len(units), -1)).reshape(-1, *values.shape[1:])

"""Fuse assays that read a known state space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..gaussian.conflict import reduced_chi_square
from ..gaussian.evidence import Prior
from ..gaussian.posterior import solve
from ..gaussian.priors import enough_cells, flat_prior, maximize_likelihood
from ..gaussian.result import Fusion, Sensor
from .replicates import Replicates, pool_readings, replicate_noise


@dataclass(frozen=True)
class KnownAssay:
    """`readings` of `observation @ state`, each of covariance `noise`, if known."""

    name: str
    readings: Replicates
    noise: np.ndarray | None
    observation: np.ndarray


def fuse_assays(
    assays: Sequence[KnownAssay],
    units: np.ndarray,
    *,
    prior: Prior | None,
    flat: bool,
    earlier: Sequence[Sensor],
    rng: np.random.Generator,
) -> Fusion:
    """Give each row the posterior of its unit, the cell that it is a reading of.

    `earlier` sensors, of a previous fusion of the same rows, are fused again with the new ones. Without a
    `prior`, one is estimated from the cells, unless they are too few or it is asked to be `flat`.
    """
    first_rows = np.unique(units, return_index=True)[1]
    noises = [
        replicate_noise(each.readings, units, each.name) if each.noise is None else each.noise
        for each in assays
    ]
    unknown = [index for index, noise in enumerate(noises) if noise is None]
    evidence = [
        pool_readings(each.readings, units, _first_guess(each) if noise is None else noise, each.observation)
        for each, noise in zip(assays, noises, strict=True)
    ]
    if unknown and len(assays) + len(earlier) == 1 and prior is None:
        raise ValueError(
            _cannot_learn(assays[0].name, "there is no replicate, prior or other modality to compare")
        )
    everything = [*evidence, *(sensor[first_rows].trusted() for sensor in earlier)]
    n_measured = int(np.any([each.scale > 0 for each in everything], axis=0).sum())
    flat = flat or (prior is None and not enough_cells(n_measured, assays[0].observation.shape[1]))
    if unknown or (prior is None and not flat):
        of_units = None if prior is None else prior[first_rows]
        estimated, learned = maximize_likelihood(of_units, everything, unknown, rng)
        prior = estimated if prior is None else prior
        for index, noise in learned.items():
            noises[index] = noise
            evidence[index] = pool_readings(assays[index].readings, units, noise, assays[index].observation)

    sensors = list(earlier)
    for assay, pooled, covariance in zip(assays, evidence, noises, strict=True):
        sensors.append(Sensor(assay.name, pooled[units], np.asarray(covariance), np.ones(len(units))))
    everything = [sensor.trusted() for sensor in sensors]
    if prior is None or flat:
        prior = flat_prior(everything)
    posterior = solve(prior, everything)
    conflict = reduced_chi_square(everything, posterior.mean)
    return Fusion(prior, sensors, posterior.mean, _standardize(posterior.mean), posterior.shares, conflict)


def _standardize(states: np.ndarray) -> np.ndarray:
    """Axes may be in different units; give each the same spread over cells."""
    spread = np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), 1)
    return (states - states.mean(axis=0)) / spread


def _first_guess(assay: KnownAssay) -> np.ndarray:
    """Half of the readings' spread, as a start for estimating their noise."""
    whole = assay.readings.sums[assay.readings.counts == 1]
    if not enough_cells(*whole.shape):
        raise ValueError(
            _cannot_learn(assay.name, f"it has no replicates and only {len(whole)} whole readings")
        )
    if not np.ptp(whole, axis=0).all():
        raise ValueError(_cannot_learn(assay.name, "one of its columns is constant"))
    return np.diag(whole.var(axis=0) / 2)


def _cannot_learn(name: str, reason: str) -> str:
    remedy = f"Give it: noise={{{name!r}: covariance}}."
    return f"The noise of modality {name!r} cannot be estimated: {reason}. {remedy}"

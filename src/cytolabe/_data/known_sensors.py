"""The route of `fuse_modalities` for known sensors: check what describes them, and fuse exactly."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._fusion.gaussian.evidence import Prior, as_covariance, is_positive_definite
from .._fusion.gaussian.priors import population_prior
from .._fusion.gaussian.result import Fusion
from .._fusion.known.fit import KnownAssay, fuse_assays
from .._fusion.known.replicates import read_replicates
from .._runtime.memory import check_fits
from .._runtime.messages import preview
from .._runtime.options import entry
from .columns import obs_column, obs_groups
from .lazy import load_annotations
from .modalities import Data, Modality, find_modality, per_modality

Start = Prior | Fusion | Literal["flat"] | None

_MOST_DIMENSIONS = 2000  # a known sensor has a full noise matrix; anything wider is surely raw features


def fuse_known(
    data: Data,
    modalities: Sequence[Modality],
    start: Start,
    *,
    noise: Any,
    observation: Any,
    replicate_key: str | None,
    rng: np.random.Generator,
) -> Fusion:
    """Fuse the modalities with a prior, or with the prior and sensors of an earlier result."""
    prior = start.prior if isinstance(start, Fusion) else start if isinstance(start, Prior) else None
    earlier = start.sensors if isinstance(start, Fusion) else []
    units = (
        np.arange(data.n_obs)
        if replicate_key is None
        else obs_groups(data, replicate_key, "replicate_key")[0]
    )
    n_dims = None if prior is None else prior.n_dims
    assays = _read_assays(modalities, noise=noise, observation=observation, n_dims=n_dims)
    return fuse_assays(assays, units, prior=prior, flat=isinstance(start, str), earlier=earlier, rng=rng)


def read_prior(data: Data, prior: Any, *, rep: str | None, label: str | None) -> Start:
    """A prior given as `(mean, covariance)`, as a mapping with those keys, or as a reference population."""
    if prior is None or isinstance(prior, str):
        return None if prior is None else "flat"
    if isinstance(prior, AnnData | MuData):
        return _reference_prior(data, prior, rep, label)
    if isinstance(prior, Mapping) and prior.keys() == {"mean", "covariance"}:
        prior = prior["mean"], prior["covariance"]
    if not isinstance(prior, tuple | list) or len(prior) != 2:
        raise TypeError(
            "`prior` must be (mean, covariance), a reference AnnData, a stored result's key, or 'flat'."
        )
    mean = np.array(prior[0], np.float64, ndmin=1)
    if mean.shape[:-1] not in ((), (data.n_obs,)) or not mean.size or not np.isfinite(mean).all():
        raise ValueError(
            f"The prior's mean has shape {mean.shape}. Give k finite numbers, or {data.n_obs} x k."
        )
    return Prior(mean, as_covariance(prior[1], data.n_obs, mean.shape[-1], "The prior's covariance"))


def _read_assays(
    modalities: Sequence[Modality], *, noise: Any, observation: Any, n_dims: int | None
) -> list[KnownAssay]:
    """The modalities with their noise and observation matrices, for a state of `n_dims` axes if known."""
    given = {each.name: per_modality(observation, each.name) for each in modalities}
    matrices = {
        name: np.array(value, np.float64, ndmin=2) for name, value in given.items() if value is not None
    }
    if n_dims is None:
        n_dims = next(iter(matrices.values())).shape[-1] if matrices else len(modalities[0].features)
    assays = []
    n_cells = modalities[0].n_cells
    n_values = 2 * n_dims + sum(len(each.features) for each in modalities)
    for modality in modalities:
        name = modality.name
        width = len(modality.features)
        if width > _MOST_DIMENSIONS:
            raise ValueError(
                f"Modality {name!r} has {width:,} columns, too many for a known sensor. Leave out `noise`, "
                "`observation` and `prior` to learn the sensors from counts, or pass `use_rep`."
            )
        if name not in matrices and width != n_dims:
            raise ValueError(
                f"Modality {name!r} has {width} columns, but the state has {n_dims}. Say how it sees the "
                f"state, with observation={{{name!r}: a {width} x {n_dims} matrix}}, or leave out `noise` "
                "and `prior` to learn every sensor."
            )
        matrix = matrices[name] if name in matrices else np.eye(width)
        if matrix.shape != (width, n_dims) or not np.isfinite(matrix).all():
            raise ValueError(
                f"The observation matrix of modality {name!r} has shape {matrix.shape}. It must be "
                f"{width} x {n_dims} (its columns by the state's axes), and finite."
            )
        covariance = per_modality(noise, name)
        if covariance is not None:
            covariance = as_covariance(covariance, n_cells, width, f"The noise of modality {name!r}")
        check_fits(8 * n_cells * n_values, f"The fusion of {n_cells:,} cells", "Fuse the cells in parts.")
        readings = read_replicates(modality, width)
        if len(readings.gapped):
            n_values += width**2
            check_fits(
                8 * n_cells * n_values,
                f"A precision matrix for each cell, which the missing values of modality {name!r} call for,",
                "Set incomplete readings wholly to NaN, or fuse the cells in parts.",
            )
        assays.append(KnownAssay(name, readings, covariance, matrix))
    return assays


def _reference_prior(data: Data, reference: Data, rep: str | None, label: str | None) -> Prior:
    load_annotations(reference)
    if rep is None and (isinstance(reference, MuData) or reference.X is None or not reference.n_vars):
        raise ValueError(
            f"Say where the reference keeps its states: `prior_rep` takes one of {list(reference.obsm)}. "
            "To add assays to an earlier fusion of the same cells, pass its key instead: prior='fused'."
        )
    holder = reference
    if rep is not None:
        holder = AnnData(
            obs=reference.obs[[]], obsm={rep: entry(reference.obsm, "the reference's obsm", rep, "prior_rep")}
        )
    source = find_modality(holder, rep or "X")
    if len(source.features) >= reference.n_obs or source.has_replicates:
        raise ValueError(
            f"The reference's states have shape {source.matrix.shape}. They must be cells x k, with more "
            "cells than axes; `prior_rep` names the obsm key that holds them."
        )
    states = source.readings(source.cells)
    usable = ~np.isnan(states).any(axis=1)
    if label is None:
        prior = population_prior(states[usable])
    else:
        labels = obs_column(reference, label, "prior_label", "the reference's obs")
        usable &= labels.notna().to_numpy()
        known_codes, known = pd.factorize(labels[usable].astype(str))
        codes, wanted = obs_groups(data, label, "prior_label")
        if len(absent := wanted.difference(known)):
            raise ValueError(f"The reference has no cells labelled {preview(absent)} in obs[{label!r}].")
        prior = population_prior(states[usable], known_codes)[known.get_indexer(wanted)]
    if not is_positive_definite(prior.covariance):
        raise ValueError(
            "The reference's states do not vary along every axis, so they give no prior covariance."
        )
    return prior if label is None else prior[codes]

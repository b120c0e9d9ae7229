"""Learn a modality's embedding and noise from a sample of its cells."""

from functools import partial

import numpy as np

from ...._matrix.blocks import dense
from ...._matrix.counts import SMALL_PANEL, row_totals
from ...._numerics.blocks import Block
from ...gaussian.evidence import matrix_power
from ...gaussian.regression import gap_model, regress
from .count_axes import count_axes
from .depth import measure_depth_response
from .embedding import Embedding, Projection, Transform, fingerprints, has_evidence
from .value_axes import given_axes, value_axes

_TARGET_DEPTHS = 5


def choose_transform(counts: Block, kind: str) -> Transform:
    """The usual transform for this kind of counts."""
    if counts.shape[1] <= SMALL_PANEL:
        return Transform("log")
    if kind == "protein":
        return Transform("clr")
    totals = row_totals(counts)
    return Transform("log1p", _TARGET_DEPTHS * float(np.median(totals[totals > 0])) if totals.any() else 1.0)


def learn_embedding(sample: Block, kind: str, transform: Transform, rng: np.random.Generator) -> Embedding:
    """Fit on `sample`, whose every row is measured, as `transform.prepare` gives it."""
    useful = has_evidence(sample, kind)
    if useful.any() and not useful.all():
        sample = sample[useful]
    if transform.name == "none":
        values = sample
        given = kind in ("embedding", "protein") or sample.shape[1] <= SMALL_PANEL
        axes = given_axes(sample, kind, rng) if given else value_axes(sample, kind, rng)
    else:
        logged = transform.log(sample)
        values = logged.value
        axes = count_axes(logged, row_totals(sample), kind, transform, rng)

    whiten = matrix_power(axes.noise, -0.5)
    weights = (axes.weights @ whiten).astype(np.float32)
    scores = axes.values @ weights
    center = scores.mean(axis=0, dtype=np.float64).astype(np.float32)
    projection = Projection(axes.features, weights, center, gap_model(axes.values, scores))
    depth = None
    if transform.name in ("log1p", "clr") and weights.size:
        depth = measure_depth_response(sample, partial(projection.read, transform=transform), rng)
    if transform.name == "clr":
        values = dense(values)
        values[:, axes.features] = np.where(np.isnan(values[:, axes.features]), np.nan, dense(axes.values))
        values -= axes.values.mean(axis=1)[:, None]
    unseen = matrix_power(axes.noise, 0.5) * axes.shrinkage @ whiten
    decoder = regress(values, scores - center)
    return Embedding(
        kind, transform, projection, depth, fingerprints(sample), unseen, decoder, axes.signal_fraction
    )

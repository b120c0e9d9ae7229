"""Learn the sensors of real assays, which share no axes and come with no noise matrix."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._runtime.blas import one_blas_thread
from ..._runtime.messages import logger
from ..gaussian.evidence import Prior
from ..gaussian.posterior import solve
from ..modality import Modality
from . import constants
from .anchors import pick_anchors
from .batches import Batches, apply_corrections, correct_batches
from .doublets import DoubletClassifier, learn_doublets
from .layout import joint_sample, presence
from .links import check_links
from .model import Model
from .pairing import without_mispaired
from .sensor.assays import learn_sensors, read_assays
from .sensor.completion import complete_readings
from .sensor.embedding import Embedding
from .sensor.readings import Readings
from .sensor.sample import Sample
from .state_space import favour_distinct_states, learn_state_space, neighbour_metric


@one_blas_thread()  # on small matrices, the idle threads of NumPy's and SciPy's BLAS only slow each other
def learn_model(
    modalities: Sequence[Modality],
    *,
    batches: Sequence[Batches],
    n_dims: int | None,
    normalize: bool,
    rng: np.random.Generator,
) -> tuple[Model, list[Readings]]:
    """Learn each modality on a sample of cells, read all cells, and find the state that they share."""
    names = [each.name for each in modalities]
    priority = rng.permutation(modalities[0].n_cells)
    embeddings, readings, samples = learn_sensors(modalities, priority, normalize=normalize, rng=rng)
    fractions = [each.signal_fraction for each in embeddings]
    check_links(names, readings, batches, priority)
    corrections = correct_batches(readings, batches, fractions, rng=rng)

    some = joint_sample(presence(readings), priority, constants.JOINT_CELLS)
    sampled = [each.pick(some) for each in readings]
    completed = complete_readings(sampled, rng)
    means, observations, variances = learn_state_space(without_mispaired(names, completed, rng), n_dims)
    if not len(variances):
        logger.warning("No modality varies more than its noise does: the fused state has no dimension.")
    observations = _orient(observations, embeddings)
    model = Model(
        names=names,
        embeddings=embeddings,
        means=means,
        observations=observations,
        prior=Prior(np.zeros(len(variances)), np.diag(variances + constants.PRIOR_SLACK)),
        scaling=neighbour_metric(variances, observations, fractions),
        anchors=pick_anchors(sampled, completed, priority[some]),
        corrections=corrections,
        doublets=None,
    )
    few = joint_sample(presence(completed), priority[some], constants.METRIC_CELLS)
    states = solve(model.prior, model.evidence([each.pick(few) for each in completed])).mean
    model = replace(model, scaling=model.scaling @ favour_distinct_states(model.scale(states), rng))
    return replace(model, doublets=_learn_doublets(model, samples, readings, batches, rng)), readings


def read_new_cells(
    model: Model, modalities: Sequence[Modality], *, batches: Sequence[Batches], rng: np.random.Generator
) -> tuple[Model, list[Readings]]:
    """Read cells with a saved model, which gains the corrections of batches that it has not met."""
    names = [each.name for each in modalities]
    n_cells = modalities[0].n_cells
    found = dict(zip(names, read_assays(modalities, [model.embedding(name) for name in names]), strict=True))
    readings = [
        found[name] if name in found else Readings.missing(n_cells, len(mean))
        for name, mean in zip(model.names, model.means, strict=True)
    ]
    fractions = [each.signal_fraction for each in model.embeddings]
    corrections = correct_batches(
        readings, batches, fractions, known=model.corrections, anchors=model.anchors.readings, rng=rng
    )
    return replace(model, corrections=corrections), readings


def _orient(observations: Sequence[np.ndarray], embeddings: Sequence[Embedding]) -> list[np.ndarray]:
    """Point each axis the way that its strongest features rise; rounding picks an eigenvector's sign."""
    skew = sum(
        np.nansum((embedding.decoder.slopes @ observation) ** 3, axis=0)
        for embedding, observation in zip(embeddings, observations, strict=True)
    )
    return [np.where(skew < 0, -observation, observation) for observation in observations]


def _learn_doublets(
    model: Model,
    samples: Sequence[Sample],
    readings: Sequence[Readings],
    batches: Sequence[Batches],
    rng: np.random.Generator,
) -> DoubletClassifier | None:
    """Add up the counts of random pairs of cells, and learn how those sums differ from the cells."""
    cells = np.flatnonzero(np.bincount(np.concatenate([cells for cells, _ in samples])) == len(samples))
    cells = cells[presence(readings)[cells].all(axis=1)]
    all_counts = all(each.transform.name != "none" for each in model.embeddings)
    enough_cells = len(cells) >= constants.FEWEST_CELLS_FOR_DOUBLETS
    if len(samples) < 2 or not all_counts or not enough_cells or not model.prior.n_dims:
        return None
    first, second = rng.choice(cells, (2, min(2 * len(cells), constants.MADE_UP_DOUBLETS)))
    if batches:
        # Sorted alike, nearly all pairs are of one batch, as real doublets are.
        first = first[np.lexsort([each.codes[first] for each in batches])]
        second = second[np.lexsort([each.codes[second] for each in batches])]
    summed = []
    for embedding, (sampled, sample) in zip(model.embeddings, samples, strict=True):
        order = np.argsort(sampled)
        one, other = (sample[order[np.searchsorted(sampled, each, sorter=order)]] for each in (first, second))
        summed.append(embedding.read(one + other))
    apply_corrections(model.corrections, summed, [each.pick(first) for each in batches])
    singles = [each.pick(first) for each in readings]
    real, made_up = (model.scale(solve(model.prior, model.evidence(each)).mean) for each in (singles, summed))
    return learn_doublets(real, made_up, rng)

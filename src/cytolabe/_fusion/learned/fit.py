"""Learn the sensors of real assays, which share no axes and come with no noise matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from ..._runtime.messages import logger
from ..._runtime.progress import progress
from ..gaussian.evidence import Prior
from ..gaussian.posterior import solve
from ..modality import Modality
from .batches import find_offset, pick_anchors
from .doublets import DoubletClassifier, learn_doublets
from .model import Calibration, Model
from .sensor.assays import learn_sensors, read_assays
from .sensor.completion import complete_readings
from .sensor.embedding import Embedding
from .sensor.readings import Readings
from .sensor.sample import Sample
from .state_space import learn_state_space, neighbour_metric

# Cell states have heavier tails than a Gaussian, so a prior of their exact variance pulls rare ones in too
# far. This much more variance, in units of a typical cell's noise, keeps predictive regions true.
_PRIOR_SLACK = 2.0
_MADE_UP_DOUBLETS = 3000
_JOINT_CELLS = 100_000


@dataclass(frozen=True)
class Batches:
    """Each cell's batch, as a position in `names`."""

    codes: np.ndarray
    names: np.ndarray


def learn_model(
    sources: Sequence[Modality],
    *,
    batches: Batches | None,
    n_dims: int | None,
    normalize: bool,
    rng: np.random.Generator,
) -> tuple[Model, list[Readings]]:
    """Learn each modality on a sample of cells, read all cells, and find the state that they share."""
    priority = rng.permutation(sources[0].n_cells)
    embeddings, readings, samples = learn_sensors(sources, priority, normalize=normalize, rng=rng)
    calibrations = [
        _align(_reference_batch(embedding, own, batches, rng), own, batches, rng)
        for embedding, own in zip(embeddings, readings, strict=True)
    ]
    _check_linked(sources, readings)

    some = _joint_cells(readings, priority)
    means, observations, variances = learn_state_space(
        complete_readings([each.pick(some) for each in readings], rng), n_dims
    )
    if not len(variances):
        logger.warning("No modality varies more than its noise does: the fused state has no dimension.")
    observations = _orient(observations, embeddings)
    fractions = [each.embedding.signal_fraction for each in calibrations]
    prior = Prior(np.zeros(len(variances)), np.diag(variances + _PRIOR_SLACK))
    scaling = neighbour_metric(variances, observations, fractions)
    model = Model(
        [source.name for source in sources], calibrations, means, observations, prior, scaling, None
    )
    return replace(model, doublets=_learn_doublets(model, samples, readings, batches, rng)), readings


def read_new_cells(
    model: Model, sources: Sequence[Modality], *, batches: Batches | None, rng: np.random.Generator
) -> tuple[Model, list[Readings]]:
    """Read cells with a saved model, which gains the offsets of batches that it has not met."""
    calibrations = list(model.calibrations)
    readings = [Readings.missing(sources[0].n_cells, len(mean)) for mean in model.means]
    found = read_assays(sources, [model.embedding(source.name) for source in sources])
    for source, own in zip(sources, found, strict=True):
        index = model.names.index(source.name)
        calibrations[index], readings[index] = _align(calibrations[index], own, batches, rng), own
    return replace(model, calibrations=calibrations), readings


def _orient(observations: Sequence[np.ndarray], embeddings: Sequence[Embedding]) -> list[np.ndarray]:
    """Point each axis the way that its strongest features rise; rounding picks an eigenvector's sign."""
    skew = sum(
        np.nansum((embedding.decoder.slopes @ observation) ** 3, axis=0)
        for embedding, observation in zip(embeddings, observations, strict=True)
    )
    return [np.where(skew < 0, -observation, observation) for observation in observations]


def _reference_batch(
    embedding: Embedding,
    readings: Readings,
    batches: Batches | None,
    rng: np.random.Generator,
) -> Calibration:
    """Start a calibration from the batch with the most measured cells."""
    cells, names = readings.precision > 0, np.zeros(0, str)
    if batches is not None:
        largest = np.bincount(batches.codes[cells], minlength=1).argmax()
        cells, names = batches.codes == largest, batches.names[[largest]]
    offsets = np.zeros((len(names), readings.values.shape[1]), np.float32)
    return Calibration(embedding, pick_anchors(readings, cells, rng), names, offsets)


def _align(
    calibration: Calibration, readings: Readings, batches: Batches | None, rng: np.random.Generator
) -> Calibration:
    """Shift each batch onto the reference batch, in place. The result gains new batches' offsets."""
    if batches is None:
        return calibration
    offsets = dict(zip(calibration.batch_names, calibration.batch_offsets, strict=True))
    for code, name in enumerate(progress(batches.names, "Aligning batches")):
        if name not in offsets:
            offsets[name] = find_offset(
                pick_anchors(readings, batches.codes == code, rng), calibration.anchors
            )
    readings.values[:] -= np.array([offsets[name] for name in batches.names])[batches.codes]
    names, table = np.array(list(offsets), str), np.array(list(offsets.values()))
    return replace(calibration, batch_names=names, batch_offsets=table)


def _check_linked(sources: Sequence[Modality], readings: Sequence[Readings]) -> None:
    measured = np.array([each.precision > 0 for each in readings])
    for source, own in zip(sources, measured, strict=True):
        if own.any() and measured.any(axis=1).sum() > 1 and (measured[:, own].sum(axis=0) == 1).all():
            raise ValueError(
                f"Modality {source.name!r} shares no measured cells with the others, so nothing links it to "
                "them. Fusion needs some cells that were measured in both."
            )


def _joint_cells(readings: Sequence[Readings], priority: np.ndarray) -> np.ndarray:
    """A mask that samples each modality, and each pair of them, however few of the cells have it."""
    order, chosen = np.argsort(priority), np.zeros(len(priority), bool)
    for one, other in combinations_with_replacement([each.precision[order] > 0 for each in readings], 2):
        chosen[order[one & other][:_JOINT_CELLS]] = True
    return chosen


def _learn_doublets(
    model: Model,
    samples: Sequence[Sample],
    readings: Sequence[Readings],
    batches: Batches | None,
    rng: np.random.Generator,
) -> DoubletClassifier | None:
    """Add up the counts of random pairs of cells, and learn how those sums differ from the cells."""
    embeddings = [each.embedding for each in model.calibrations]
    cells = np.flatnonzero(np.bincount(np.concatenate([cells for cells, _ in samples])) == len(samples))
    cells = cells[np.all([each.precision[cells] > 0 for each in readings], axis=0)]
    all_counts = all(each.transform.name != "none" for each in embeddings)
    if len(samples) < 2 or not all_counts or len(cells) < 100 or not model.prior.n_dims:
        return None
    pairs = rng.choice(cells, (2, min(2 * len(cells), _MADE_UP_DOUBLETS)))
    summed = []
    for calibration, (sampled, sample) in zip(model.calibrations, samples, strict=True):
        order = np.argsort(sampled)
        one, other = (sample[order[np.searchsorted(sampled, each, sorter=order)]] for each in pairs)
        doublets = calibration.embedding.read(one + other)
        own_batches = None if batches is None else replace(batches, codes=batches.codes[pairs[0]])
        _align(calibration, doublets, own_batches, rng)
        summed.append(doublets)
    singles = [each.pick(pairs[0]) for each in readings]
    real, made_up = (model.scale(solve(model.prior, model.evidence(each)).mean) for each in (singles, summed))
    return learn_doublets(real, made_up, rng)

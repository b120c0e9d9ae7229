"""Label the cells of a stored fusion from those of its reference."""

from dataclasses import replace

import numpy as np

from .._data.annotation import read_labels
from .._data.modalities import Data
from .._fusion.gaussian.result import Fusion
from .._fusion.priors.labels import weigh_labels
from .._runtime.memory import check_fits
from .fusion import StoredFusion, read_fusion
from .labels import label_slots
from .record import add_slots, check_writable


def annotate(query: Data, reference: Data, key: str, fused_key: str) -> None:
    """Write the labels, their probabilities and each cell's novelty to `query`, as slots of its fusion."""
    check_writable(query, copy=False)
    known = read_fusion(reference, fused_key)
    new = read_fusion(query, fused_key)
    if new.model_id is None or new.model_id != known.model_id:
        raise ValueError(
            "The query was not fused with this reference, so their states cannot be compared. Run "
            "`cytolabe.tl.fuse_modalities(query, reference=reference)` first."
        )
    if not known.fusion.prior.n_dims:
        raise ValueError("The reference's state has no axes, so nothing tells its labels apart.")
    labels = read_labels(reference, key, "key", "reference.obs")
    labels[~_own(known).shares.any(axis=1)] = np.nan
    labels = labels.remove_unused_categories()
    n_labels = len(labels.categories)
    if not n_labels:
        raise ValueError(f"No cell of the reference has both a label in obs[{key!r}] and a measurement.")
    what = f"The probabilities of {n_labels:,} labels for {query.n_obs:,} cells"
    check_fits(4 * n_labels * query.n_obs, what, "Merge labels, or label the cells in parts.")

    rng = np.random.default_rng(0)
    probabilities, novelty = weigh_labels(_own(new).evidence, _own(known), labels.codes, rng)
    slots = label_slots(fused_key, key, probabilities, labels.dtype)
    slots["obs"][f"{fused_key}_novelty"] = novelty
    add_slots(query, fused_key, slots)


def _own(stored: StoredFusion) -> Fusion:
    """Without the sensor of neighbours: a cell's type is not theirs."""
    kept = [index for index, sensor in enumerate(stored.fusion.sensors) if sensor.name in stored.names]
    sensors = [stored.fusion.sensors[index] for index in kept]
    return replace(stored.fusion, sensors=sensors, shares=stored.fusion.shares[:, kept])

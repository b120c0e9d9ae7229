"""Label the cells of a stored fusion from those of its reference."""

import numpy as np
import pandas as pd

from .._data.annotation import read_labels
from .._data.modalities import Data
from .._fusion.priors.labels import weigh_labels
from .._runtime.memory import check_fits
from .fusion import read_fusion
from .record import add_slots, check_writable, slug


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
    labels[~known.fusion.shares.any(axis=1)] = np.nan
    labels = labels.remove_unused_categories()
    n_labels = len(labels.categories)
    if not n_labels:
        raise ValueError(f"No cell of the reference has both a label in obs[{key!r}] and a measurement.")
    what = f"The probabilities of {n_labels:,} labels for {query.n_obs:,} cells"
    check_fits(4 * n_labels * query.n_obs, what, "Merge labels, or label the cells in parts.")

    evidence = [new.fusion.sensor(name).trusted() for name in new.names]
    probabilities, novelty = weigh_labels(evidence, known.fusion, labels.codes, np.random.default_rng(0))
    codes = np.where(np.isnan(novelty), -1, probabilities.argmax(axis=1))
    name = slug(key)
    obs = {
        f"{fused_key}_label_{name}": pd.Categorical.from_codes(codes, dtype=labels.dtype),
        f"{fused_key}_confidence_{name}": probabilities.max(axis=1),
        f"{fused_key}_novelty": novelty,
    }
    add_slots(query, fused_key, {"obs": obs, "obsm": {f"{fused_key}_probabilities_{name}": probabilities}})

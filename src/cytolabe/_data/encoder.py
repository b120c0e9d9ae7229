"""Turn cells into points again, with a stored fit."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from .._runtime.messages import preview
from .._runtime.threads import in_place
from .._store.map import StoredMap
from .._transport.costs import embed, scale_batches
from .assays import stored_reader, totals_to_store
from .columns import obs_groups
from .modalities import Data


@dataclass(frozen=True)
class Encoded:
    """The markers, on the atlas's scale, of the cells that are not empty."""

    stored: StoredMap
    scaled: np.ndarray
    empty: np.ndarray
    totals: np.ndarray | None

    @classmethod
    def of(cls, data: Data, stored: StoredMap, *, denoised: bool) -> "Encoded":
        """Read and scale the markers as the fit did."""
        record = stored.record
        if "scalers" not in record:
            raise ValueError(
                "Genes cannot be held out here: a reconstruction depends on all its cells and genes at once. "
                "Map onto an atlas with `map_to_atlas`."
            )
        reader = stored_reader(data, stored, denoised=denoised)
        values, empty = reader.read(denoised), reader.empty
        batches = np.zeros(len(values), int)
        if "batch_key" in record["params"]:
            codes, names = obs_groups(data, record["params"]["batch_key"], "batch_key")
            known = pd.Index(record["batch_names"]).get_indexer(names)
            if (known < 0).any():
                raise ValueError(
                    f"The fit has no batch {preview(names[known < 0])}. Map a new batch with `map_to_atlas`."
                )
            batches = known[codes[~empty]]
        scale = partial(scale_batches, stored.scalers("denoised" if denoised else "measured"))
        return cls(stored, in_place(scale, values, batches), empty, totals_to_store(data, reader))

    def points(self, used: np.ndarray | bool = True) -> np.ndarray:
        """The cells' points over the markers that are `used`."""
        record = self.stored.record
        return embed(record["params"]["cost"], self.scaled, record["markers"]["weight"].to_numpy() * used)


def is_cellwise(stored: StoredMap) -> bool:
    """Whether each cell's row follows from its own counts alone."""
    pooled = any(stored.record["params"].get(option) for option in ("groupby", "fused_key", "structure"))
    return "scalers" in stored.record and not pooled

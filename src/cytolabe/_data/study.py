"""The design of a study: which batches each cell belongs to."""

from collections.abc import Iterable

from .._fusion.learned.batches import Batches
from .columns import obs_groups
from .modalities import Data
from .names import as_names


def read_batches(data: Data, batch_key: str | Iterable[str] | None) -> list[Batches]:
    """The batches under each key that `batch_key` names."""
    batches = []
    for key in () if batch_key is None else as_names(batch_key).unique():
        codes, names = obs_groups(data, key, "batch_key")
        batches.append(Batches(key, codes, list(names)))
    return batches

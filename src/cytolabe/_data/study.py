"""The design of a study: which batch each cell belongs to."""

from .._fusion.learned.fit import Batches
from .columns import obs_groups
from .modalities import Data


def read_batches(data: Data, batch_key: str | None) -> Batches | None:
    """The batches that `batch_key` names."""
    if batch_key is None:
        return None
    codes, names = obs_groups(data, batch_key, "batch_key")
    return Batches(codes, names.to_numpy(str))

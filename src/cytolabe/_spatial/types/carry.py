"""Values averaged across a plan."""

from typing import Literal

import numpy as np

from ..._transport.plan import Plan


def carry(plan: Plan, values: np.ndarray, to: Literal["cells", "sites"]) -> np.ndarray:
    """Each cell's or site's weighted mean of each column, over the rows that are not NaN in it."""
    is_known = np.isfinite(values)
    result = np.full((plan.shape[to == "sites"], values.shape[1]), np.nan)
    patterns, pattern_of = np.unique(np.packbits(is_known, axis=0), axis=1, return_inverse=True)
    for pattern in range(patterns.shape[1]):
        columns = pattern_of.ravel() == pattern
        rows = np.flatnonzero(is_known[:, columns.argmax()])
        if not len(rows):
            continue
        known = values[np.ix_(rows, columns)]
        center = known.mean(axis=0)  # float32 then keeps the digits that differ
        centred = (known - center).astype(np.float32)
        if to == "cells":
            means = (plan if len(rows) == len(values) else plan.onto(rows)).apply(centred)
        else:
            means = plan.select(rows).apply_transposed(centred).means
        result[:, columns] = means + center
    return result

"""Turn patterns of log-normalised values into the counts that each site would hold."""

import operator
from functools import partial

import numpy as np

from ..._matrix.counts import stored_values, with_values
from ..._matrix.matrix import Matrix
from ..._numerics.blocks import Block
from .projection import Patterns


def predicted_counts(patterns: Patterns, cells: Matrix, masses: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Each gene's share of the counts at each site, times the site's depth.

    A mean of logs falls far short of a sparse gene's mean, so each unlogged pattern is rescaled to the share
    that the gene has among the `cells`, which are normalised as they are read.
    """
    log_base = np.float32(np.log(cells.scale.target_base))
    sums = cells.reduce(partial(_unlogged_sums, log_base), operator.add, masses, description="Adding counts")
    shares = sums / masses.sum() / cells.scale.target
    counts = np.expm1(patterns.values * log_base)
    means = (patterns.mass / patterns.mass.sum()).astype(np.float32) @ counts
    counts *= np.divide(shares, means, out=np.zeros(len(means)), where=means > 0).astype(np.float32)
    counts *= depths.astype(np.float32)[:, None]
    return counts


def _unlogged_sums(log_base: np.float32, block: Block, masses: np.ndarray) -> np.ndarray:
    return masses @ with_values(block, np.expm1(stored_values(block) * log_base))

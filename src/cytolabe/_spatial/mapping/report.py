"""Tell the user how far a new map can be trusted."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

logger = logging.getLogger("cytolabe")


def report_solve(record: Mapping[str, Any], empty: np.ndarray) -> None:
    """Mention empty cells, and warn of a solve that hit its cap."""
    if empty.any():
        logger.warning("%d cells have no expression at all. They are flagged and not placed.", empty.sum())
    if not record["converged"]:
        warnings.warn(
            f"The solver did not converge: after {record['n_passes']} passes the site marginal is off by "
            f"{record['marginal_error']:.2g}. Raise `max_iter` or `temperature`.",
            stacklevel=3,
        )


def report_search(record: Mapping[str, Any]) -> None:
    """Give the held-out score, and warn if it is no better than that of shuffled cells."""
    scores = f"held-out r = {record['held_out_r']:.3f}, against {record['shuffled_r']:.3f} for shuffled cells"
    if "better_than_shuffled" not in record:
        logger.warning("One marker leaves none to hold out: the map is unchecked, its temperature a guess.")
    elif record["better_than_shuffled"]:
        logger.info("Mapped at temperature %g: %s.", record["temperature"], scores)
    else:
        warnings.warn(
            f"This map is no better than shuffled cells, as far as {len(record['markers'])} markers can tell "
            f"({scores}). Do not draw conclusions from it. Check that the cells and the atlas are of the "
            "same tissue and stage, or add markers.",
            stacklevel=3,
        )

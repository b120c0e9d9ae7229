"""Tell the user how far a new map can be trusted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._runtime.messages import logger
from .constants import SMALL_SHARE


def report_solve(record: Mapping[str, Any], empty: np.ndarray) -> None:
    """Mention empty cells, and warn of a solve that hit its cap."""
    if empty.any():
        logger.warning("%d cells have no expression at all. They are flagged and not placed.", empty.sum())
    if record.get("sampling_error"):
        logger.info(
            "Cell-site pairs were sampled, which puts sums off by %.2g%%. Pass `tolerance` to use all.",
            100 * record["sampling_error"],
        )
    if not record["converged"]:
        logger.warning(
            "The solver did not converge: after %d passes the site marginal is off by %.2g. "
            "Raise `max_iter` or `temperature`.",
            record["n_passes"],
            record["marginal_error"],
        )


def report_search(record: Mapping[str, Any]) -> None:
    """Sum up what held-out markers say of the map; in a warning, if that is not much."""
    if "better_than_shuffled" not in record:
        logger.warning("One marker leaves none to hold out: the map is unchecked, its temperature a guess.")
        return
    held_out = record["held_out_r"]
    attainable = record["attainable_r"]
    scores = (
        f"held-out markers are predicted with r = {held_out:z.2f}, against {record['shuffled_r']:z.2f} "
        f"from shuffled cells and {attainable:.2f} from the atlas's own sites"
    )
    if record["partial"]:
        advice = (
            "That is expected of one sorted type or a small dissected part, which were placed by their "
            "markers' levels. Otherwise, check that the cells and the atlas are of the same tissue and stage."
        )
    else:
        advice = "Check that the cells and the atlas are of the same tissue and stage, or add markers."
    if not record["better_than_shuffled"]:
        logger.warning(
            "This map is no better than shuffled cells, as far as %d markers can tell: %s. "
            "Do not trust its patterns. %s",
            len(record["markers"]),
            scores,
            advice,
        )
    elif held_out < SMALL_SHARE * attainable:
        logger.warning(
            "These cells explain little of the atlas's pattern, reaching %.0f%% of the attainable r: %s. %s",
            100 * max(held_out, 0) / attainable if attainable > 0 else 0,
            scores,
            advice,
        )
    else:
        make_up = (
            " The cells differ from the atlas in make-up, which was allowed for." if record["partial"] else ""
        )
        logger.info("The map holds: %s.%s", scores, make_up)

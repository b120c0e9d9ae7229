"""What the record of a reconstruction has beyond that of a map."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from .._runtime.messages import logger
from .._spatial.reconstruction.fit import ORDERED, Reconstruction

_SAME_LAYOUT = 0.95  # the similarity of two starts that ended in one layout, or in mirror images of it


def structure_record(fit: Reconstruction) -> dict[str, Any]:
    """The settings as they were settled, and the evidence for the layout."""
    starts = pd.DataFrame(
        [(start.objective, start.fit, start.similarity(fit.starts[0])) for start in fit.starts],
        columns=["objective", "structure_fit", "similarity"],
    )
    return {
        "structure": fit.share,
        "temperature": fit.temperature,
        "relax": 0.0,
        "relax_cells": 0.0,
        "smooth": 0.0,
        "spatial_order": fit.order,
        "better_than_shuffled": fit.order >= ORDERED,
        "starts": starts,
        "agreement": float((starts["similarity"].iloc[1:] >= _SAME_LAYOUT).mean()),
    }


def report_order(record: Mapping[str, Any], cells: str, *, is_oriented: bool) -> None:
    """Say how far the layout can be trusted; `cells` says what they were taken for."""
    order = f"its strongest pattern has {record['spatial_order']:.2g} times the variance that chance allows"
    if not record["better_than_shuffled"]:
        logger.warning(
            "The cells show no spatial order, and this layout is no better than shuffled genes give: %s. "
            "Do not draw conclusions from it. Check `layer` and `use_rep`, or add cells.",
            order,
        )
        return
    logger.info(
        "Laid out the tissue: %s; %.0f%% of starts agree; %s.", order, 100 * record["agreement"], cells
    )
    if not is_oriented:
        logger.info("Its mirror images fit as well. Choose one with `orient`, or with markers.")

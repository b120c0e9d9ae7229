"""Predict a modality from the fused state."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import special

from .._cells import Cells, find_cells
from .._genes import as_names, preview
from .._options import probability
from .._settings import settings
from .._slots.fused import read_fusion
from .._slots.modalities import Data
from ..fusion.predict import predict_features


def predict_modality(
    data: Data,
    modality: str,
    *,
    features: str | Iterable[str] | None = None,
    cells: Cells | None = None,
    level: float = 0.9,
    fused_key: str = "fused",
) -> AnnData:
    """Predict a modality, with intervals: in cells that lack it, or denoised in those that have it.

    Parameters
    ----------
    data
        Fused cells.
    modality
        The modality to predict.
    features
        Its features' names; all by default.
    cells
        Names, positions or a mask; all by default.
    level
        The probability that an interval holds a new measurement of typical depth.
    fused_key
        The `key_added` of the fusion.

    Returns
    -------
    Cells x features: the mean in `X`, `layers["lower"]` and `["upper"]`, and in `obs["measured"]` whether the
    cell had this modality. Counts are predicted on the scale that `uns["transform"]` names: `"log1p"` of
    counts scaled to a total of `uns["target_sum"]`, `"log"` for `log1p(counts / 3)`, or `"clr"` for that less
    the cell's mean. Other values keep their own units.
    """
    level = probability("level", level)
    stored = read_fusion(data, fused_key)
    names = stored.features(modality)
    if features is not None and len(missing := as_names(features).difference(names)):
        raise KeyError(f"Modality {modality!r} has no feature {preview(missing)}; it has {preview(names)}.")
    columns = np.arange(len(names)) if features is None else names.get_indexer_for(as_names(features))
    rows = find_cells(data.obs_names, slice(None) if cells is None else cells)
    if (size := 16 * len(rows) * len(columns)) > settings.memory:
        raise MemoryError(
            f"This prediction takes {size / 2**30:.1f} GiB. Pick fewer `features` or `cells`, or raise "
            "`cytolabe.settings.memory`."
        )

    fusion = stored.fusion[rows]
    evidence = fusion.sensor(modality).evidence
    mean, margin = predict_features(fusion, evidence.observation, stored.decoder(modality)[columns])
    margin *= special.ndtri((1 + level) / 2)
    return AnnData(
        mean,
        obs=data.obs.iloc[rows].assign(measured=evidence.scale > 0),
        var=pd.DataFrame(index=names[columns]),
        layers={"lower": mean - margin, "upper": mean + margin},
        uns={"level": level, **stored.scale_of(modality)},
    )

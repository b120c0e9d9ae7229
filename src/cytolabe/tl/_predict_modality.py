"""Predict a modality from the fused state."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import special

from .._data.cells import Cells, find_cells
from .._data.modalities import Data
from .._data.names import as_names
from .._fusion.gaussian.predict import predict_features
from .._runtime.memory import check_fits
from .._runtime.messages import preview
from .._runtime.options import probability
from .._store.fusion import read_fusion


def predict_modality(
    data: Data,
    modality: str,
    *,
    features: str | Iterable[str] | None = None,
    cells: Cells | None = None,
    level: float = 0.9,
    fused_key: str = "fused",
) -> AnnData:
    """Predict a modality, with intervals: where it or some of its features are missing, or denoised.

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

    Examples
    --------
    The first 100 cells lose their proteins, and get them back from their RNA:

    >>> import cytolabe as cyl
    >>> import mudata as md
    >>> whole, _ = cyl.datasets.simulated_embryo(500, n_proteins=12)
    >>> mdata = md.MuData({"rna": whole["rna"], "protein": whole["protein"][100:].copy()})
    >>> cyl.tl.fuse_modalities(mdata)
    >>> protein = cyl.tl.predict_modality(mdata, "protein")
    >>> protein.shape, int(protein.obs["measured"].sum())
    ((500, 12), 400)
    """
    level = probability("level", level)
    rows = slice(None) if cells is None else find_cells(data.obs_names, cells)
    stored = read_fusion(data, fused_key, rows)
    names = stored.features(modality)
    if features is not None and len(missing := as_names(features).difference(names)):
        raise KeyError(f"Modality {modality!r} has no feature {preview(missing)}; it has {preview(names)}.")
    columns = np.arange(len(names)) if features is None else names.get_indexer_for(as_names(features))
    fusion = stored.fusion
    decoder = stored.decoder(modality)[columns]
    check_fits(
        3 * decoder.slopes.itemsize * len(fusion.mean) * len(columns),
        f"The prediction of {len(columns):,} features in {len(fusion.mean):,} cells",
        "Pick fewer `features` or `cells`.",
    )

    evidence = fusion.sensor(modality).evidence
    mean, margin = predict_features(fusion, evidence.observation, decoder)
    margin *= special.ndtri((1 + level) / 2)
    return AnnData(
        mean,
        obs=data.obs.iloc[rows].assign(measured=evidence.scale > 0),
        var=pd.DataFrame(index=names[columns]),
        layers={"lower": mean - margin, "upper": np.add(mean, margin, out=margin)},
        uns={"level": level, **stored.scale_of(modality)},
    )

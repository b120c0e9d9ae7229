"""The coordinates of an object's sites or cells."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._runtime.messages import preview
from .lazy import load_annotations

_IMAGE_AXES = {"pxl_col_in_fullres": "x", "pxl_row_in_fullres": "y", "imagecol": "x", "imagerow": "y"}
# The axis is a word of the name, or its capital at either end: center_x, X (um), CenterX_global_px, xcoord.
_AXIS = re.compile(r"(?<![A-Za-z])[xyzXYZ](?![a-z])|(?<=[a-z])[XYZ](?![a-z])|^[xyz](?=coord|pos|cent|loc)")


def coordinates_of(atlas: Any, spatial_key: str) -> np.ndarray:
    """The sites' coordinates, checked, as float64 with one to three columns."""
    load_annotations(atlas)
    where = f"obsm[{spatial_key!r}]"
    stored = _find(atlas, spatial_key)
    if stored is None and (annotates := atlas.uns.get("spatialdata_attrs")):
        raise KeyError(
            f"This SpatialData table has no coordinates in {where}. Add them: `table.obsm['spatial'] = "
            f"spatialdata.get_centroids(sdata[{annotates['region']!r}]).compute()"
            f".loc[table.obs[{annotates['instance_key']!r}]].to_numpy()`."
        )
    if stored is None:
        raise KeyError(
            f"There are no coordinates in {where}. Put them there, or pass `spatial_key`; "
            f"obsm holds {list(atlas.obsm)}."
        )
    coordinates = as_coordinates(stored, where)
    if not 1 <= coordinates.shape[1] <= 3:
        raise ValueError(f"{where} has {coordinates.shape[1]} columns. Keep only x, y and, in 3-D, z.")
    missing = ~np.isfinite(coordinates).all(axis=1)
    if missing.any():
        raise ValueError(
            f"{where} has NaN or infinite coordinates at "
            f"{preview(atlas.obs_names[missing])}. Remove those rows."
        )
    return coordinates


def as_coordinates(stored: Any, where: str) -> np.ndarray:
    """An array as it is, or the columns of a table that are coordinates."""
    if isinstance(stored, pd.DataFrame):
        numbers = stored.select_dtypes("number")
        stored = numbers[_axis_columns(numbers.columns, where)].to_numpy(np.float64, na_value=np.nan)
    values = np.array(stored, np.float64)
    return values.reshape(len(values), -1)


def _find(data: Any, key: str) -> Any:
    """`obsm[key]`; of a MuData, else what its modalities have there, with NaN for a row that none places."""
    holders = [adata for adata in getattr(data, "mod", {}).values() if key in adata.obsm]
    if key in data.obsm or not holders:
        return data.obsm.get(key)
    parts = (
        pd.DataFrame(as_coordinates(each.obsm[key], f"obsm[{key!r}]"), each.obs_names) for each in holders
    )
    placed = pd.concat(parts)
    return placed[~placed.index.duplicated()].reindex(data.obs_names).to_numpy()


def _axis_columns(columns: pd.Index, where: str) -> list[Any]:
    """The one family of columns that is named after x, y and z; all of them, if none is."""
    families: dict[str, dict[str, Any]] = {}
    for column in columns:
        name = f"image_{_IMAGE_AXES[column]}" if column in _IMAGE_AXES else str(column)
        if axis := _AXIS.search(name):
            families.setdefault(name[: axis.start()] + "*" + name[axis.end() :], {})[axis[0].lower()] = column
    whole = {family: axes for family, axes in families.items() if {"x", "y"} <= axes.keys()}
    # Beside them, vendors list positions within one field of view, and the corners of a cell's box.
    preferred = [axes for family, axes in whole.items() if not re.search(r"(?i)local|min|max", family)]
    if len(preferred) > 1:
        raise ValueError(
            f"{where} has several sets of coordinates, such as {list(preferred[0].values())} and "
            f"{list(preferred[1].values())}. Keep only one."
        )
    if not preferred or len(preferred[0]) == len(columns):
        return list(columns)
    return [preferred[0][axis] for axis in sorted(preferred[0])]

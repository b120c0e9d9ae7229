"""The part of a map's record that says how its cells were read and turned into points."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._data.encoder import Encoder, Panel
from .._data.modalities import Data, per_modality
from .._data.parts import ONLY_ASSAY, find_part
from .._data.seen import Seen, Totals
from .._matrix.scale import Scale
from .._spatial.mapping.programs import Programs
from .._transport.cost import cost_named
from .._transport.scalers import QuantileMap, Scaler, Standardizer
from .record import slug
from .scale import read_scale, write_scale

_SCALER_FIELDS = {Standardizer: ("center", "scale", "limit"), QuantileMap: ("knots", "targets")}
_PROGRAM_FIELDS = ("loadings", "coefficients", "intercept")
_TOTALS_COLUMNS = ("total_counts", "total_values")  # for the fields of `Totals`


def assays_record(seen: Mapping[str, Seen], panels: Mapping[str, Panel], atlas: Scale) -> dict[str, Any]:
    """What the record says of each assay of the cells, and of the scale of either side."""
    assays = {}
    for name, each in seen.items():
        assays[slug(name)] = entry = {
            "name": name,
            "scale": write_scale(each.scale),
            "genes": np.asarray(each.genes, object),
            "shares": each.shares,
            "constant_genes": np.asarray(each.left_out, object),
            "count_target": each.count_target,
        }
        panel = panels.get(name)
        if panel is not None and panel.programs:
            entry["programs"] = {field: getattr(panel.programs, field) for field in _PROGRAM_FIELDS}
            entry["program_genes"] = np.asarray(panel.program_genes, object)
    scales = {slug(name): each.scale for name, each in seen.items()} | {"atlas": atlas}
    return {
        "assays": assays,
        "scale": {name: scale.kind for name, scale in scales.items()},
        "target_sum": {name: scale.target for name, scale in scales.items()},
        "normalized": {name: scale.target > 0 for name, scale in scales.items()},
    }


def scalers_record(scalers: Mapping[str, list[Scaler]], batch_names: pd.Index) -> dict[str, Any]:
    """Each batch's scaler, for the markers as `"measured"` and as `"denoised"`."""

    def saved(scaler: Scaler) -> dict[str, np.ndarray]:
        return {field: getattr(scaler, field) for field in _SCALER_FIELDS[type(scaler)]}

    by_batch = {
        name: {str(batch): saved(x) for batch, x in enumerate(each)} for name, each in scalers.items()
    }
    return {"scalers": by_batch, "batch_names": batch_names.to_numpy(object)}


def read_seen(record: Mapping[str, Any]) -> dict[str, Seen]:
    """What the fit saw of each assay."""
    result = {}
    for place, entry in record["assays"].items():
        layer = per_modality(record["params"].get("layer"), entry["name"])
        left_out = pd.Index(entry["constant_genes"])
        if "scale" in entry:
            genes = pd.Index(entry["genes"])
            seen = Seen(
                layer, read_scale(entry["scale"]), genes, entry["shares"], left_out, entry["count_target"]
            )
        else:  # format 1 knew only whether it had normalised
            target = float(record["target_sum"][place])
            scale = Scale("counts", unit=1.0, is_exact=True, target=target) if target else Scale()
            seen = Seen(layer, scale, None, None, left_out, target)
        result[entry["name"]] = seen
    return result


def read_encoder(record: Mapping[str, Any], *, denoised: bool) -> Encoder:
    """The fit's encoder, of the markers as measured or, where it learned how, `denoised`."""
    table = record["markers"]
    panels = {}
    for name, own in table.groupby("assay", sort=False, observed=True):
        entry = record["assays"][slug(name)]
        panels[name] = Panel(pd.Index(own["cell_name"]), own["mean"].to_numpy())
        if denoised and "programs" in entry:
            programs = Programs(*(entry["programs"][field] for field in _PROGRAM_FIELDS))
            panels[name] = Panel(
                panels[name].markers, panels[name].means, programs, pd.Index(entry["program_genes"])
            )
    cost = cost_named(record["params"]["cost"], len(table))
    saved = record["scalers"]["denoised" if denoised else "measured"]
    fields = _SCALER_FIELDS[cost.scaler_type]
    return Encoder(
        seen=read_seen(record),
        panels=panels,
        batch_key=record["params"].get("batch_key"),
        batch_names=pd.Index(record["batch_names"]),
        scalers=[
            cost.scaler_type(*(saved[str(batch)][field] for field in fields)) for batch in range(len(saved))
        ],
        cost=cost,
        weights=table["weight"].to_numpy(),
    )


def totals_columns(data: Data, key: str, totals: Mapping[str, Totals]) -> dict[str, np.ndarray]:
    """The columns of `obs` for each assay's totals; 0 for a cell that lacks the assay."""
    columns = {}
    for name, own in totals.items():
        cells = find_part(data, name).cells
        for column, values in zip(_column_names(key, name), own, strict=True):
            if values is not None:
                columns[column] = np.bincount(cells, values, data.n_obs)
    return columns


def read_totals(data: Data, key: str, record: Mapping[str, Any], name: str) -> Totals:
    """What `totals_columns` stored, for the rows of one assay."""
    cells = find_part(data, name).cells
    own = set(record["slots"]["obs"]).intersection(data.obs)
    return Totals(
        *(data.obs[each].to_numpy()[cells] if each in own else None for each in _column_names(key, name))
    )


def _column_names(key: str, name: str) -> list[str]:
    suffix = "" if name == ONLY_ASSAY else f"_{slug(name)}"
    return [f"{key}_{column}{suffix}" for column in _TOTALS_COLUMNS]

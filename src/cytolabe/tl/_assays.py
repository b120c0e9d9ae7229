"""Gather markers from an AnnData, or from the modalities of a MuData, and read them again later."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._expression import Expression, Normalize
from .._genes import find_genes, is_gene, preview
from .._slots.atlas import StoredMap
from .._slots.fused import slug
from .._slots.modalities import Data, find_modality, per_modality
from ..transport.programs import Programs
from ._markers import Weights, denoise, fit_programs, match_atlas, no_overlap, read_markers

MarkerNames: TypeAlias = str | Iterable[str] | Mapping[str, Iterable[str]]

ONLY_ASSAY = "cells"


@dataclass(frozen=True)
class Assay:
    """An AnnData, or one modality, with the position of each of its rows among all the cells."""

    name: str
    adata: AnnData
    rows: np.ndarray

    @classmethod
    def of(cls, data: Data, modality: str | None, layer: Any = None) -> "Assay":
        """A MuData's modality, by default its first; or an AnnData itself."""
        if not isinstance(data, MuData):
            if modality not in (None, ONLY_ASSAY):
                raise ValueError(f"modality={modality!r} needs a MuData. Leave it out for an AnnData.")
            return cls(ONLY_ASSAY, data, np.arange(len(data)))
        name = modality or next(iter(data.mod))
        rows = find_modality(data, name, layer=per_modality(layer, name)).cells
        return cls(name, data.mod[name], rows)

    @property
    def what(self) -> str:
        """How messages name it."""
        return "adata" if self.name == ONLY_ASSAY else f"mdata[{self.name!r}]"

    def as_mapped(self, stored: StoredMap, layer: str | None, normalize: Normalize = "auto") -> Expression:
        """Counts keep the scale that they had when mapped, whichever cells and genes were dropped since."""
        params, target = stored.record["params"], stored.record["target_sum"].get(slug(self.name))
        if normalize == "auto" and not params["normalize"]:
            normalize = False
        constant = stored.record.get("assays", {}).get(slug(self.name), {}).get("constant_genes", ())
        expression = Expression.of(self.adata, layer, normalize, self.what, constant_genes=constant)
        is_same = layer == per_modality(params.get("layer"), self.name)
        if not (target and is_same and (expression.is_whole if normalize == "auto" else normalize)):
            return expression
        if stored.totals is not None:
            expression = replace(expression, totals=stored.totals, empty=stored.empty)
        return replace(expression, target=target)


@dataclass(frozen=True)
class Inputs:
    """The markers of every assay, side by side; a cell that lacks an assay has its means.

    `values` and `denoised` leave out the `empty` cells, which have no assay at all.
    """

    table: pd.DataFrame
    values: np.ndarray
    denoised: np.ndarray | None
    site_values: np.ndarray
    empty: np.ndarray
    totals: np.ndarray | None
    record: dict[str, Any]


def read_inputs(
    data: Data,
    atlas: Data,
    params: Mapping[str, Any],
    *,
    markers: MarkerNames | None,
    weights: Weights | None = None,
    programs_rng: np.random.Generator | None = None,
) -> Inputs:
    """Read the markers as `params` of `map_to_atlas` say; given `programs_rng`, try to denoise them too."""
    record: dict[str, Any] = {"assays": {}, "target_sum": {}}
    tables, blocks, cleaned, site_values, left_out = [], [], [], [], []
    for assay, sites, options in _pairs(data, atlas, params, markers, weights):
        layer, atlas_layer = (per_modality(params.get(name), assay.name) for name in ("layer", "atlas_layer"))
        cells = Expression.of(assay.adata, layer, params["normalize"], assay.what)
        reference = Expression.of(sites, atlas_layer, params["normalize"], "atlas")
        shared = read_markers(assay.adata, sites, cells, reference, **options)
        entry: dict[str, Any] = {
            "name": assay.name,
            "constant_genes": cells.names[is_gene(assay.adata) & ~cells.informative].to_numpy(object),
        }
        learned = fit_programs(shared, cells, programs_rng) if programs_rng else None
        if learned:
            entry |= {
                "programs": asdict(learned[0]),
                "program_genes": cells.names[learned[1]].to_numpy(object),
            }
        record["assays"][slug(assay.name)] = entry
        record["target_sum"] |= {slug(assay.name): cells.target, "atlas": reference.target}
        rows = assay.rows[~cells.empty]
        tables.append(shared.table.assign(assay=assay.name, mean=shared.cells.mean(axis=0, dtype=np.float64)))
        blocks.append((rows, shared.cells))
        cleaned.append((rows, denoise(shared.cells, cells, *learned) if learned else shared.cells))
        site_values.append(shared.sites)
        left_out.append((shared.unmatched, shared.constant))
    table = pd.concat(tables)
    values, empty = _side_by_side(blocks, table, data.n_obs)
    has_programs = any("programs" in entry for entry in record["assays"].values())
    record["normalized"] = {name: target > 0 for name, target in record["target_sum"].items()}
    record["unmatched_markers"], record["constant_markers"] = map(np.concatenate, zip(*left_out, strict=True))
    denoised = _side_by_side(cleaned, table, data.n_obs)[0] if has_programs else None
    totals = cells.totals if cells.target and isinstance(data, AnnData) else None
    return Inputs(table, values, denoised, np.hstack(site_values), empty, totals, record)


def read_again(
    data: Data, stored: StoredMap, *, denoised: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The stored fit's markers in the cells of `data` that are not empty; which are empty; their totals."""
    table, blocks = stored.record["markers"], []
    for name in table["assay"].unique():
        layer, entry = stored.record["params"].get("layer"), stored.record["assays"][slug(name)]
        assay = Assay.of(data, name, layer)
        cells = assay.as_mapped(stored, per_modality(layer, name))
        columns = find_genes(assay.adata, table["cell_name"][table["assay"] == name], None, assay.what)
        values = cells.dense(columns, np.flatnonzero(~cells.empty))
        if denoised and "programs" in entry:
            others = find_genes(assay.adata, entry["program_genes"], None, assay.what)
            values = denoise(values, cells, Programs(**entry["programs"]), others)
        if not np.isfinite(values).all():
            raise ValueError(f"{assay.what} has NaN or infinite values. Remove those cells, or fill them in.")
        blocks.append((assay.rows[~cells.empty], values))
    totals = cells.totals if cells.target and isinstance(data, AnnData) else None
    return *_side_by_side(blocks, table, data.n_obs), totals


def _side_by_side(
    blocks: list[tuple[np.ndarray, np.ndarray]], table: pd.DataFrame, n_cells: int
) -> tuple[np.ndarray, np.ndarray]:
    empty = np.ones(n_cells, bool)
    for rows, _ in blocks:
        empty[rows] = False
    if len(blocks) == 1 and (np.diff(blocks[0][0]) > 0).all():
        return blocks[0][1], empty
    values, place, start = (
        np.tile(table["mean"].to_numpy(np.float32), ((~empty).sum(), 1)),
        np.cumsum(~empty) - 1,
        0,
    )
    for rows, block in blocks:
        values[place[rows], start : start + block.shape[1]] = block
        start += block.shape[1]
    return values, empty


def _pairs(
    data: Data, atlas: Data, params: Mapping[str, Any], markers: MarkerNames | None, weights: Any
) -> Iterator[tuple[Assay, AnnData, dict[str, Any]]]:
    """Each assay that has markers, its atlas, and the options of `read_markers` for the two."""

    def options(name: str, **more: Any) -> dict[str, Any]:
        symbols = {key: per_modality(params.get(key), name) for key in ("gene_symbols", "atlas_gene_symbols")}
        return {"markers": per_modality(markers, name), "weights": weights, **symbols, **more}

    if not isinstance(data, MuData):
        if isinstance(markers, Mapping):
            raise TypeError("`markers` by modality needs a MuData. For an AnnData, give a list of genes.")
        yield Assay.of(data, None), atlas, options(ONLY_ASSAY)
        return
    assays = [
        Assay.of(data, name, params.get("layer"))
        for name in (markers if isinstance(markers, Mapping) else data.mod)
    ]
    if isinstance(atlas, MuData):
        if not (assays := [assay for assay in assays if assay.name in atlas.mod]):
            raise ValueError(
                f"The cells have the modalities {list(data.mod)}, and the atlas {list(atlas.mod)}. "
                "Name them alike."
            )
        for assay in assays:
            sites = atlas.mod[assay.name]
            if not sites.obs_names.equals(atlas.obs_names):
                raise ValueError(f"The atlas's {assay.name!r} must hold all of its sites, in the same order.")
            yield assay, sites, options(assay.name, weights=per_modality(weights, assay.name))
        return
    # A gene that two modalities measure goes to the first, or holding it out of one would prove nothing.
    claimed, asked = np.zeros((2, atlas.n_vars), bool)
    for assay in assays:
        own = options(assay.name)
        wanted = np.full(atlas.n_vars, own["markers"] is None)
        if own["markers"] is not None:
            wanted[find_genes(atlas, own["markers"], own["atlas_gene_symbols"], "atlas")] = True
        among = (
            wanted
            & ~claimed
            & (match_atlas(assay.adata, atlas, own["gene_symbols"], own["atlas_gene_symbols"]) >= 0)
        )
        claimed, asked = claimed | among, asked | wanted
        if among.any():
            yield assay, atlas, own | {"among": among}
    if not claimed.any():
        raise no_overlap(data.var_names, atlas.var_names)
    if markers is not None and (asked & ~claimed).any():
        raise KeyError(
            f"No modality has {preview(atlas.var_names[asked & ~claimed])}. Remove these from `markers`."
        )

"""Gather markers from an AnnData, or from the modalities of a MuData, and read them again later."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._numerics.sampling import sample
from .._runtime.messages import preview
from .._spatial.mapping.programs import Programs
from .._store.map import StoredMap
from .._store.record import slug
from .expression import Expression, Normalize
from .features import is_gene
from .marker_reader import AssayMarkers, MarkerReader
from .markers import Weights, fit_programs, match_atlas, no_overlap, read_markers
from .modalities import Data, find_modality, per_modality
from .names import find_genes

MarkerNames: TypeAlias = str | Iterable[str] | Mapping[str, Iterable[str]]

ONLY_ASSAY = "cells"
FIT_CELLS = 32_768
_FEWEST_OF_A_KIND = 2048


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

    def record(self, cells: Expression) -> dict[str, Any]:
        """What `as_mapped` reads."""
        constant = is_gene(self.adata.var) & ~cells.informative
        return {"name": self.name, "constant_genes": cells.names[constant].to_numpy(object)}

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

    `values` and `denoised` are those of the cells that the mask `sampled` picks; `reader` reads any.
    """

    table: pd.DataFrame
    reader: MarkerReader
    sampled: np.ndarray
    values: np.ndarray
    denoised: np.ndarray | None
    site_values: np.ndarray
    failed_sites: np.ndarray
    record: dict[str, Any]


def read_inputs(
    data: Data,
    atlas: Data,
    params: Mapping[str, Any],
    rng: np.random.Generator,
    *,
    markers: MarkerNames | None,
    weights: Weights | None,
    batches: np.ndarray,
    with_programs: bool,
) -> Inputs:
    """Read the markers as `params` of `map_to_atlas` say; `with_programs`, try to denoise them too."""
    pairs = list(_pairs(data, atlas, params, markers, weights))
    expressions = [
        Expression.of(
            assay.adata, per_modality(params.get("layer"), assay.name), params["normalize"], assay.what
        )
        for assay, _, _ in pairs
    ]
    measured = [assay.rows[~cells.empty] for (assay, _, _), cells in zip(pairs, expressions, strict=True)]
    empty = _not_among(measured, data.n_obs)
    sampled = _sample(empty, measured, batches, rng)
    record: dict[str, Any] = {"assays": {}, "target_sum": {}}
    found, assays = [], []
    for (assay, sites, options), cells in zip(pairs, expressions, strict=True):
        atlas_layer = per_modality(params.get("atlas_layer"), assay.name)
        reference = Expression.of(sites, atlas_layer, params["normalize"], "atlas")
        rows = np.flatnonzero(sampled[assay.rows] & ~cells.empty)
        shared = read_markers(assay.adata, sites, cells, reference, rows=rows, **options)
        entry, learned = assay.record(cells), fit_programs(shared, cells, rng) if with_programs else None
        if learned:
            entry |= {
                "programs": asdict(learned[0]),
                "program_genes": cells.names[learned[1]].to_numpy(object),
            }
        record["assays"][slug(assay.name)] = entry
        record["target_sum"] |= {slug(assay.name): cells.target, "atlas": reference.target}
        means = shared.cells.mean(axis=0, dtype=np.float64)
        found.append(replace(shared, table=shared.table.assign(assay=assay.name, mean=means)))
        assays.append(AssayMarkers(assay.what, cells, assay.rows, shared.columns, means, learned))
    record["normalized"] = {name: target > 0 for name, target in record["target_sum"].items()}
    record["unmatched_markers"] = np.concatenate([each.unmatched for each in found])
    record["constant_markers"] = np.concatenate([each.constant for each in found])
    reader = MarkerReader(assays, empty)
    return Inputs(
        pd.concat([each.table for each in found]),
        reader,
        sampled,
        reader.read(False, sampled) if isinstance(data, MuData) else found[0].cells,
        reader.read(True, sampled) if any(each.programs for each in assays) else None,
        np.hstack([each.sites for each in found]),
        np.all([each.failed_sites for each in found], axis=0),
        record,
    )


def stored_reader(data: Data, stored: StoredMap, *, denoised: bool) -> MarkerReader:
    """The reader of a stored fit's markers in `data`, which need hold other genes only if `denoised`."""
    table, assays = stored.record["markers"], []
    for name, own in table.groupby("assay", sort=False, observed=True):
        layer, entry = stored.record["params"].get("layer"), stored.record["assays"][slug(name)]
        assay, programs = Assay.of(data, name, layer), None
        cells = assay.as_mapped(stored, per_modality(layer, name))
        columns = find_genes(assay.adata, own["cell_name"], None, assay.what)
        if denoised and "programs" in entry:
            others = find_genes(assay.adata, entry["program_genes"], None, assay.what)
            programs = Programs(**entry["programs"]), others
        assays.append(AssayMarkers(assay.what, cells, assay.rows, columns, own["mean"].to_numpy(), programs))
    return MarkerReader(
        assays, _not_among([each.cells[~each.expression.empty] for each in assays], data.n_obs)
    )


def totals_to_store(data: Data, reader: MarkerReader) -> np.ndarray | None:
    """Each cell's total, if `data` is an AnnData of counts."""
    cells = reader.assays[0].expression
    return cells.totals if cells.target and isinstance(data, AnnData) else None


def _not_among(groups: list[np.ndarray], n_cells: int) -> np.ndarray:
    return np.bincount(np.concatenate(groups), minlength=n_cells) == 0


def _sample(
    empty: np.ndarray, measured: list[np.ndarray], batches: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A mask of the cells to learn on, which holds enough of each assay and batch however rare it is."""
    filled, sampled = np.flatnonzero(~empty), np.zeros(len(empty), bool)
    sampled[filled[sample(len(filled), rng, FIT_CELLS)]] = True
    for kind in (*measured, *(filled[batches[filled] == batch] for batch in range(batches.max() + 1))):
        if sampled[kind].sum() < min(len(kind), _FEWEST_OF_A_KIND):
            sampled[kind[sample(len(kind), rng, _FEWEST_OF_A_KIND)]] = True
    return sampled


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

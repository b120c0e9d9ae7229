"""Gather a mapping's markers from an AnnData, or from the modalities of a MuData."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from mudata import MuData

from .._numerics.sampling import sample
from .._runtime.messages import preview
from .assay import Assay
from .atlas import Atlas
from .encoder import MarkerValues, Panel, PanelInCells
from .markers import Markers, Weights, fit_programs, match_genes, no_overlap, read_markers
from .modalities import Data, per_modality
from .parts import Access, Part, find_part, list_parts
from .seen import Seen, Totals, own_names

MarkerNames: TypeAlias = str | Iterable[str] | Mapping[str, Iterable[str]]

FIT_CELLS = 32_768  # more change neither the scales nor the settings
_FEWEST_OF_A_KIND = 2048  # of each assay and batch among them, however rare it is


@dataclass(frozen=True)
class Inputs:
    """The markers of every assay, side by side, and what the fit has to remember of the cells.

    `values` and `denoised` are those of the cells that the mask `sampled` picks; `of_all_cells` reads any.
    `atlas` has its failed sites closed.
    """

    atlas: Atlas
    table: pd.DataFrame
    unmatched: np.ndarray
    constant: np.ndarray
    of_all_cells: MarkerValues
    sampled: np.ndarray
    values: np.ndarray
    denoised: np.ndarray | None
    site_values: np.ndarray
    site_assays: list[Assay]
    seen: dict[str, Seen]
    totals: dict[str, Totals]

    @property
    def panels(self) -> dict[str, Panel]:
        """Each assay's markers."""
        names = self.table["assay"].unique()
        return {name: each.panel for name, each in zip(names, self.of_all_cells.panels, strict=True)}


class _Pair(NamedTuple):
    """An assay of the cells, its counterpart in the atlas, and the options of `read_markers`."""

    part: Part
    cells: Assay
    sites: Assay
    options: dict[str, Any]


def read_inputs(
    data: Data,
    access: Access,
    atlas: Atlas,
    rng: np.random.Generator,
    *,
    markers: MarkerNames | None,
    weights: Weights | None,
    batches: np.ndarray,
    with_programs: bool,
) -> Inputs:
    """Read the markers; `with_programs`, try to denoise them too."""
    parts = {part.name: part for part in list_parts(data, access.layer)}
    assays = {name: access.read(part, batches) for name, part in parts.items()}
    pairs = list(_pairs(data, parts, assays, atlas, markers, weights))
    sampled = _sample([pair.part.cells[~pair.cells.empty] for pair in pairs], batches, rng)

    found: list[Markers] = []
    panels = []
    for part, cells, sites, options in pairs:
        rows = np.flatnonzero(sampled[part.cells] & ~cells.empty)
        shared = read_markers(cells, sites, atlas.tissue, rows, **options)
        programs, others = (fit_programs(shared, cells, rng) if with_programs else None) or (None, None)
        panel = Panel(
            markers=pd.Index(shared.table["cell_name"]),
            means=shared.cells.mean(axis=0, dtype=np.float64),
            programs=programs,
            program_genes=None if others is None else own_names(part.adata)[others],
        )
        found.append(shared)
        panels.append(PanelInCells(panel, cells, part.cells))

    values = MarkerValues(panels, data.n_obs)
    tables = [each.table.assign(assay=pair.part.name) for each, pair in zip(found, pairs, strict=True)]
    memory = {name: Seen.of(assay, per_modality(access.layer, name)) for name, assay in assays.items()}
    return Inputs(
        atlas=atlas.without(np.all([each.failed_sites for each in found], axis=0)),
        table=pd.concat(tables).assign(mean=np.concatenate([each.panel.means for each in panels])),
        unmatched=np.concatenate([each.unmatched for each in found]),
        constant=np.concatenate([each.constant for each in found]),
        of_all_cells=values,
        sampled=sampled,
        values=values.as_measured().read(sampled) if isinstance(data, MuData) else found[0].cells,
        denoised=values.read(sampled) if any(each.panel.programs for each in panels) else None,
        site_values=np.hstack([each.sites for each in found]),
        site_assays=[pair.sites for pair in pairs],
        seen={name: seen for name, (seen, _) in memory.items()},
        totals={name: totals for name, (_, totals) in memory.items()},
    )


def _sample(measured: list[np.ndarray], batches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of the cells to learn on, out of those that each assay `measured`."""
    filled = np.flatnonzero(np.bincount(np.concatenate(measured), minlength=len(batches)))
    sampled = np.zeros(len(batches), bool)
    sampled[filled[sample(len(filled), rng, FIT_CELLS)]] = True
    for kind in (*measured, *(filled[batches[filled] == batch] for batch in range(batches.max() + 1))):
        if sampled[kind].sum() < min(len(kind), _FEWEST_OF_A_KIND):
            sampled[kind[sample(len(kind), rng, _FEWEST_OF_A_KIND)]] = True
    return sampled


def _pairs(
    data: Data,
    parts: Mapping[str, Part],
    assays: Mapping[str, Assay],
    atlas: Atlas,
    markers: MarkerNames | None,
    weights: Any,
) -> Iterator[_Pair]:
    """Each assay that has markers."""
    if not isinstance(data, MuData):
        if isinstance(markers, Mapping):
            raise TypeError("`markers` by modality needs a MuData. For an AnnData, give a list of genes.")
        (name,) = parts
        yield _Pair(parts[name], assays[name], atlas.assay(), {"markers": markers, "weights": weights})
        return
    names = [find_part(data, name).name for name in markers] if isinstance(markers, Mapping) else list(parts)
    if isinstance(atlas.data, MuData):
        if not (names := [name for name in names if name in atlas.data.mod]):
            raise ValueError(
                f"The cells have the modalities {list(data.mod)}, and the atlas {list(atlas.data.mod)}. "
                "Name them alike."
            )
        for name in names:
            options = {"markers": per_modality(markers, name), "weights": per_modality(weights, name)}
            yield _Pair(parts[name], assays[name], atlas.assay(name), options)
        return

    # A gene that two modalities measure goes to the first, or holding it out of one would prove nothing.
    sites = atlas.assay()
    claimed = np.zeros(len(sites.names), bool)
    asked = claimed.copy()
    for name in names:
        own = per_modality(markers, name)
        wanted = np.full(len(sites.names), own is None)
        if own is not None:
            wanted[sites.find(own)] = True
        among = wanted & ~claimed & (match_genes(assays[name], sites) >= 0)
        claimed |= among
        asked |= wanted
        if among.any():
            yield _Pair(
                parts[name], assays[name], sites, {"markers": own, "weights": weights, "among": among}
            )
    if not claimed.any():
        raise no_overlap(data.var_names, sites.names)
    if markers is not None and (asked & ~claimed).any():
        raise KeyError(
            f"No modality has {preview(sites.names[asked & ~claimed])}. Remove these from `markers`."
        )

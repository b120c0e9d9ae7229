"""The parts of an object that a mapping reads: an AnnData itself, or the modalities of a MuData."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from mudata import MuData

from .assay import Assay, Normalize
from .modalities import Data, find_modality, per_modality, positions_of

ONLY_ASSAY = "cells"


class Part(NamedTuple):
    """An AnnData or one modality, with the position of each of its rows among all the cells."""

    name: str
    adata: AnnData
    cells: np.ndarray

    @property
    def what(self) -> str:
        """How messages name it."""
        return "adata" if self.name == ONLY_ASSAY else f"mdata[{self.name!r}]"


@dataclass(frozen=True)
class Access:
    """Where one side of a mapping keeps its values and names: the options that cells and atlas each have."""

    layer: str | Mapping[str, str] | None = None
    gene_symbols: str | Mapping[str, str] | None = None
    normalize: Normalize = "auto"

    def read(self, part: Part, groups: np.ndarray | None = None, what: str | None = None) -> Assay:
        """Survey a part; `groups` are the slides or batches of all the object's rows."""
        return Assay.read(
            part.adata,
            what or part.what,
            layer=per_modality(self.layer, part.name),
            gene_symbols=per_modality(self.gene_symbols, part.name),
            normalize=self.normalize,
            groups=None if groups is None else groups[part.cells],
        )


def find_part(data: Data, modality: str | None, layer: Any = None) -> Part:
    """A MuData's modality, by default the first of `list_parts`; or an AnnData itself."""
    if not isinstance(data, MuData):
        if modality not in (None, ONLY_ASSAY):
            raise ValueError(f"modality={modality!r} needs a MuData. Leave it out for an AnnData.")
        return Part(ONLY_ASSAY, data, np.arange(data.n_obs))
    if modality is None:
        return list_parts(data, layer)[0]
    if modality not in data.mod:
        raise KeyError(f"Modality {modality!r} is not in this MuData, which has {list(data.mod)}.")
    return Part(modality, data.mod[modality], positions_of(data, modality))


def list_parts(data: Data, layer: Any = None) -> list[Part]:
    """Every part that has a matrix. RNA comes first, so that the modalities' order has no say."""
    if not isinstance(data, MuData):
        return [find_part(data, None)]
    if isinstance(layer, Mapping) and (unknown := [name for name in layer if name not in data.mod]):
        raise KeyError(f"`layer` names modality {unknown[0]!r}; there are {list(data.mod)}.")
    names = [name for name, adata in data.mod.items() if _has_matrix(adata, per_modality(layer, name))]
    kinds = {
        name: find_modality(data, name, layer=per_modality(layer, name)).kind for name in names or data.mod
    }
    rank = {"rna": 0, None: 1}
    return [find_part(data, name, layer) for name in sorted(names, key=lambda name: rank.get(kinds[name], 2))]


def _has_matrix(adata: AnnData, layer: str | None) -> bool:
    return 0 not in adata.shape and (layer is not None or adata.X is not None)

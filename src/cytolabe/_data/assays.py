"""Superseded by `parts` and `StoredMap.assay`."""

from dataclasses import dataclass, replace
from typing import Any

from .expression import Expression
from .parts import find_part


@dataclass
class Assay:
    """Superseded."""

    name: Any
    adata: Any
    rows: Any
    what: Any

    @classmethod
    def of(cls, data: Any, modality: Any, layer: Any = None) -> "Assay":
        """Superseded."""
        part = find_part(data, modality, layer)
        return cls(*part, part.what)

    def as_mapped(self, stored: Any, layer: Any, normalize: Any = "auto") -> Expression:
        """Superseded."""
        new = stored.assay(find_part(stored.data, self.name, layer), layer, normalize)
        old = Expression.of(self.adata, layer, False, self.what)
        return replace(
            old,
            totals=new.matrix.totals if new.scale.target else old.totals,
            target=new.scale.target,
            empty=new.empty,
        )

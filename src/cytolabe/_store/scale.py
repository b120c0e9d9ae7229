"""The saved form of a matrix's scale."""

from collections.abc import Mapping
from typing import Any

from .._matrix.scale import Scale

_FIELDS = {
    "kind": str,
    "total": float,
    "has_fixed_total": bool,
    "base": float,
    "unit": float,
    "is_exact": bool,
    "is_mixed": bool,
    "target": float,
    "target_base": float,
}


def write_scale(scale: Scale) -> dict[str, Any]:
    """A scale as it goes into a record."""
    return {name: as_type(getattr(scale, name)) for name, as_type in _FIELDS.items()}


def read_scale(saved: Mapping[str, Any]) -> Scale:
    """What `write_scale` wrote."""
    return Scale(**{name: as_type(saved[name]) for name, as_type in _FIELDS.items()})

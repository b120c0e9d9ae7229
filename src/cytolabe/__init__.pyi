from . import datasets, geometry, get, io, pl, tl
from ._settings import settings

__all__ = ["datasets", "geometry", "get", "io", "pl", "settings", "tl"]

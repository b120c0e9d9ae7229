from . import datasets, geometry, get, pl, tl
from ._settings import settings

__all__ = ["datasets", "geometry", "get", "pl", "settings", "tl"]

from . import datasets, geometry, get, io, pl, tl
from ._runtime.settings import settings

__version__: str
__all__ = ["datasets", "geometry", "get", "io", "pl", "settings", "tl"]

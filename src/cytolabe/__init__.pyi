from . import datasets, get, pl, tl
from ._settings import settings

__all__ = ["datasets", "get", "pl", "settings", "tl"]

"""Geometries to reconstruct a tissue on: each function returns an AnnData of sites."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

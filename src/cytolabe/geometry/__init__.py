"""Geometries to reconstruct a tissue on: each function returns an AnnData of sites."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_lazy = __getattr__  # TEMPORARY, uncommitted: resolves names that the stub does not list yet


def __getattr__(name):  # type: ignore
    import importlib
    import pathlib

    if name not in __all__ and (pathlib.Path(__file__).parent / f"_{name}.py").exists():
        return getattr(importlib.import_module(f"._{name}", __name__), name)
    return _lazy(name)

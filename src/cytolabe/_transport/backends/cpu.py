"""Superseded by `kernel`."""

from .kernel import Kernel

__all__ = ["Kernel"]

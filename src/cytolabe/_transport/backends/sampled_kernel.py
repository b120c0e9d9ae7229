"""The solver's pass over sampled pairs."""

import numpy as np

from .blocks import working_dtype
from .sampled import Effort, Pairs, Sampled


class TooSharpError(Exception):
    """The plan's rows are too sharp to be sampled."""


class SampledKernel:
    """The solver's pass. It keeps the pairs that it drew after a `load`, so that its objective is smooth."""

    def __init__(self, backend: Sampled, cells: np.ndarray, sites: np.ndarray, effort: Effort) -> None:
        self.effort = effort
        self._backend = backend
        self.clusters = {
            "cells": backend.clusters("cells", cells),
            "sites": backend.clusters("sites", sites),
        }

    def load(self, cell_factors: np.ndarray, site_factors: np.ndarray) -> None:
        """Start on new factors."""
        self._factors = {"cells": (cell_factors, site_factors), "sites": (site_factors, cell_factors)}
        self._dtype = working_dtype(cell_factors, site_factors)
        self._pairs: dict[str, Pairs] = {}
        self._potential: np.ndarray | None = None

    def sweep(self, potential: np.ndarray, cell_mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of the cells' mass that each site receives, and each row's log normaliser."""
        bias = potential - potential.max()
        if potential is not self._potential:
            self._potential = potential
            self._log_normalisers = self._log_sums("cells", bias)
        mass = np.exp(bias + self._log_sums("sites", np.log(cell_mass + 1e-300) - self._log_normalisers))
        return mass / mass.sum(), self._log_normalisers + potential.max()

    @property
    def error(self) -> float:
        """The mean relative error of a site's share: that of both sides' sums, measured on exact rows."""
        return float(np.hypot(self._pairs["cells"].error, self._pairs["sites"].error))

    def _log_sums(self, side: str, bias: np.ndarray) -> np.ndarray:
        bias = bias.astype(self._dtype)
        if side not in self._pairs:
            pairs = self._backend.draw(self.clusters[side], *self._factors[side], bias, self.effort)
            if pairs is None:
                raise TooSharpError
            self._pairs[side] = pairs
        return self._pairs[side].sums(bias, None, "This pass").log_weight

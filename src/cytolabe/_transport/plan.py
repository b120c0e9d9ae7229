"""A transport plan in factored form, and all that can be asked of it."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from .._numerics.blocks import Block
from .._runtime.cached import cached_property
from .backends.blocks import working_dtype
from .backends.exact import map_rows
from .backends.sampled import Sampled
from .operations import Backend, Regions, RowStats, SiteMeans, Stream

SUPPORTED_SHARE = 0.05  # of the mean mass, below which a site's values rest on cells from elsewhere


@dataclass(frozen=True)
class Plan:
    """Each row is `softmax(products + potential)`, where `products = cell_factors @ site_factors.T`.

    A closed site has a potential of -inf. Where the cell marginal is relaxed, `cell_mass` is how much each
    row counts at the sites; its mean is 1. The default backend is exact unless both sides are large.
    """

    cell_factors: np.ndarray
    site_factors: np.ndarray
    potential: np.ndarray
    cell_mass: np.ndarray | None = None
    backend: Backend = field(default_factory=Sampled)

    def logsumexp(self) -> np.ndarray:
        """Each row's `logsumexp(products + potential)`."""
        return self._log_normalisers

    def apply(self, values: Block) -> np.ndarray:
        """Each cell's mean of the sites' values, weighted by its row; in float64 only if they are."""
        if values.ndim == 1:
            return self.apply(values[:, None])[:, 0]
        return self.backend.apply(self, values)

    def apply_transposed(self, values: Block | Stream | None = None) -> SiteMeans:
        """Each site's mean of the cells' values (cells x any), weighted by the plan; and its mass."""
        if values is None:
            values = np.empty((self.shape[0], 0), np.float32)
        return self.backend.apply_transposed(self, values)

    def row_stats(
        self,
        *,
        peak_bias: np.ndarray | None = None,
        regions: Regions | None = None,
        out: np.ndarray | None = None,
    ) -> RowStats:
        """Summarise each row in one pass, which also writes the rows to `out` if that is given.

        `peak_bias` is the potential by default. Only with `regions` are the cells located.
        """
        return self.backend.row_stats(self, self.potential if peak_bias is None else peak_bias, regions, out)

    def top_k(self, k: int) -> sparse.csr_array:
        """Each row's `k` largest entries."""
        if not self.shape[0]:
            return sparse.csr_array(self.shape, dtype=np.float32)
        return self.backend.top_k(self, min(k, self.shape[1]))

    def above(self, threshold: float) -> sparse.csr_array:
        """Which open sites have at least this probability, and always each row's likeliest."""
        if not self.shape[0]:
            return sparse.csr_array(self.shape, dtype=bool)
        return self.backend.above(self, threshold)

    def rows(self) -> np.ndarray:
        """The plan as a float32 matrix, which is always exact."""
        matrix = np.empty(self.shape, np.float32)
        map_rows(self, matrix.__setitem__, "Building the plan")
        return matrix

    def sampling_error(self) -> float:
        """The mean relative error of the operations' sums over a row, measured on exact rows; 0 if exact."""
        return self.backend.sampling_error(self)

    def select(self, cells: np.ndarray | slice) -> "Plan":
        """The plan of some of the cells; their rows do not change."""
        every_cell = np.arange(self.shape[0])
        if isinstance(cells, np.ndarray) and cells.dtype != bool and np.array_equal(cells, every_cell):
            return self
        mass = None if self.cell_mass is None else self.cell_mass[cells]
        return replace(self, cell_factors=self.cell_factors[cells], cell_mass=mass)

    def onto(self, sites: np.ndarray | slice) -> "Plan":
        """The plan onto some of the sites, among which each row sums to 1 again."""
        return replace(self, site_factors=self.site_factors[sites], potential=self.potential[sites])

    def on(self, backend: Backend) -> "Plan":
        """The same plan, with its operations run on `backend`."""
        return replace(self, backend=backend)

    @property
    def shape(self) -> tuple[int, int]:
        """Cells by sites."""
        return len(self.cell_factors), len(self.site_factors)

    @property
    def masses(self) -> np.ndarray:
        """How much each row counts at the sites."""
        return np.ones(self.shape[0]) if self.cell_mass is None else self.cell_mass

    def site_points(self, temperature: float) -> np.ndarray:
        """The sites' points, which a solve at `temperature` scaled by `2 / temperature` into factors."""
        return self.site_factors * np.float32(temperature / 2)

    @cached_property
    def dtype(self) -> np.dtype:
        """The precision in which blocks are computed."""
        return working_dtype(self.cell_factors, self.site_factors)

    @cached_property
    def bias(self) -> np.ndarray:
        """The potential, ready to be added to a block."""
        return (self.potential - self.potential.max()).astype(self.dtype)

    @property
    def cell_bias(self) -> np.ndarray:
        """Each cell sends each site the mass `exp(products + bias + cell_bias)`."""
        log_normalisers = self.logsumexp() - self.potential.max()
        return (np.log(self.masses + 1e-300) - log_normalisers).astype(self.dtype)

    @cached_property
    def _log_normalisers(self) -> np.ndarray:
        return self.backend.logsumexp(self)

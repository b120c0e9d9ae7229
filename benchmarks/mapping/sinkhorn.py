"""Peers' solvers on unit rows. Each returns the site potential that goes with `2 * cells @ sites.T / T`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cytolabe._transport.cost import CorrelationCost
from cytolabe._transport.scalers import Standardizer

TOLERANCE = 1e-4


def unit_rows(cells: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = [Standardizer.fit(values)(values) for values in (cells, sites)]
    return tuple(CorrelationCost().embed(side, np.ones(cells.shape[1])) for side in scaled)


def marginal_error(cells: Any, sites: Any, temperature: float, potential: Any, xp: Any = np) -> float:
    """The L1 error of the site marginal in float64, whatever the solver itself reported."""
    cells, sites, potential = (xp.asarray(x, xp.float64) for x in (cells, sites, potential))
    mass = xp.zeros(len(sites))
    for start in range(0, len(cells), 1024):
        logits = cells[start : start + 1024] @ sites.T * (2 / temperature) + potential
        rows = xp.exp(logits - logits.max(axis=1, keepdims=True))
        mass += (1 / rows.sum(axis=1)) @ rows
    return float(abs(mass / len(cells) - 1 / len(sites)).sum())


def pot(cells: Any, sites: Any, temperature: float) -> np.ndarray:
    """POT's fastest solver, in float32 on NumPy arrays or torch tensors, with the cheapest possible cost."""
    import ot

    backend = ot.backend.get_backend(cells)
    cost = cells @ (-2 * sites.T)
    cost -= backend.min(cost, axis=1, keepdims=True)  # or the kernel underflows
    a, b = (backend.full((len(side),), 1 / len(side), type_as=cells) for side in (cells, sites))
    log = ot.sinkhorn(
        a, b, cost, temperature, stopThr=TOLERANCE / len(sites) ** 0.5, numItermax=5000, log=True
    )[1]
    return np.log(backend.to_numpy(log["v"]))


def ott(
    mode: str, *, check_every: int = 10, batch_size: int = 2048
) -> Callable[[Any, Any, float], np.ndarray]:
    """OTT-JAX, compiled whole: on a stored `kernel`, a stored `cost`, or `online`.

    The last two work in the log domain, and `online kernel` does not.
    """
    import jax
    import jax.numpy as jnp
    from jax.interpreters import batching
    from ott.geometry import geometry, pointcloud
    from ott.solvers import linear

    # OTT-JAX 0.6's online mode asks this, which JAX has since removed; for plain arrays it was always False.
    batching.is_vmappable = lambda _: False

    @jax.jit
    def run(cells: Any, sites: Any, temperature: float) -> Any:
        if mode == "kernel":
            kernel = jnp.exp((cells @ sites.T - 1) * (2 / temperature))
            problem = geometry.Geometry(kernel_matrix=kernel, epsilon=temperature)
        elif mode == "cost":
            problem = geometry.Geometry(cost_matrix=2 - 2 * cells @ sites.T, epsilon=temperature)
        else:
            problem = pointcloud.PointCloud(cells, sites, epsilon=temperature, batch_size=batch_size)
        options = {"threshold": TOLERANCE, "inner_iterations": check_every, "max_iterations": 5000}
        return linear.solve(problem, lse_mode="kernel" not in mode, **options).g / temperature

    return lambda cells, sites, temperature: np.asarray(run(cells, sites, temperature))

"""The calibrated position posterior of stored cells."""

import logging

import numpy as np
from scipy.spatial import KDTree

from .._data.atlas import slides_of
from .._data.modalities import Data
from .._numerics.sampling import sample
from .._runtime.options import entry, probability
from .._runtime.threads import all_cores
from .._spatial.cells.positions import Trials
from .._transport.plan import Plan
from .map import StoredMap

logger = logging.getLogger("cytolabe")

_FEWEST_KNOWN = 20


def calibrated(
    adata: Data, stored: StoredMap, cells: np.ndarray, *, known: str | None, mass: float
) -> tuple[Plan, float]:
    """The posterior of `cells`, and the probability that a site needs to enter a set of this `mass`."""
    mass, factors = probability("mass", mass), stored.plain_plan.cell_factors
    if known is None and "starts" in stored.record:
        logger.warning(
            "These positions take the reconstructed layout for granted. `known` cells can check it."
        )
    with all_cores():
        model, trials = stored.position_model(), None
        if known is not None:
            rows, truth = _known_sites(adata, stored, known)
            trials = [Trials(factors[rows], truth, model.profiles)]
        calibration = model.calibrate(trials)
    return model.posterior(factors[cells], calibration.sharpness), calibration.threshold(mass)


def _known_sites(adata: Data, stored: StoredMap, key: str) -> tuple[np.ndarray, np.ndarray]:
    """The cells whose positions are in `obsm[key]`, and the site nearest to each."""
    sites, library_key = stored.sites, stored.record["params"].get("library_key")
    positions = np.asarray(entry(adata.obsm, "obsm", key, "known"), float).reshape(adata.n_obs, -1)
    rows = np.flatnonzero(np.isfinite(positions).all(axis=1) & ~stored.empty)
    if positions.shape[1] != sites.coordinates.shape[1] or len(rows) < _FEWEST_KNOWN:
        raise ValueError(
            f"obsm[{key!r}] has {positions.shape[1]} columns and {len(rows)} known positions. It needs the "
            f"atlas's {sites.coordinates.shape[1]} columns and at least {_FEWEST_KNOWN} cells, "
            "with NaN for the rest."
        )
    rows = rows[sample(len(rows), np.random.default_rng(0))]
    codes, names = slides_of(adata[rows], library_key)
    truth = np.empty(len(rows), int)
    for code, name in enumerate(names):
        candidates = np.flatnonzero(stored.record["slide_names"][sites.slides] == name)
        if not len(candidates):
            raise ValueError(
                f"The atlas has no slide {name!r}. Check obs[{library_key!r}] of the known cells."
            )
        nearest = KDTree(sites.coordinates[candidates]).query(positions[rows[codes == code]])[1]
        truth[codes == code] = candidates[nearest]
    return rows, truth

"""The calibrated position posterior of stored cells."""

import numpy as np

from .._data.atlas import slides_of
from .._data.modalities import Data
from .._numerics.neighbors import nearest
from .._numerics.sampling import sample
from .._runtime.messages import logger
from .._runtime.options import entry, probability
from .._runtime.threads import all_cores
from .._spatial.cells.constants import FEWEST_KNOWN
from .._spatial.cells.positions import Positions, Trials
from .._transport.cost import Cost, cost_named
from .._transport.plan import Plan
from .map import StoredMap


def position_model(stored: StoredMap) -> Positions:
    """The posterior over positions, not yet calibrated."""
    record = stored.record
    has_structure = record["kind"] == "reconstruction" or record["params"].get("structure")
    cost = Cost() if has_structure else cost_named(record["params"]["cost"], len(record["markers"]))
    return Positions(stored.plain_plan, record["temperature"], cost, stored.sites, stored.landmarks.points)


def calibrated(
    adata: Data, stored: StoredMap, cells: np.ndarray, *, known: str | None, mass: float
) -> tuple[Plan, float]:
    """The posterior of `cells`, and the probability that a site needs to enter a set of this `mass`."""
    mass = probability("mass", mass)
    factors = stored.plain_plan.cell_factors
    if known is None and "starts" in stored.record:
        logger.warning(
            "These positions take the reconstructed layout for granted. `known` cells can check it."
        )
    with all_cores():
        model = position_model(stored)
        trials = None
        if known is not None:
            rows, truth = _known_sites(adata, stored, known)
            trials = [Trials(factors[rows], truth, model.profiles)]
        calibration = model.calibrate(trials)
    return model.posterior(factors[cells], calibration.sharpness), calibration.threshold(mass)


def _known_sites(adata: Data, stored: StoredMap, key: str) -> tuple[np.ndarray, np.ndarray]:
    """The cells whose positions are in `obsm[key]`, and the site nearest to each."""
    sites = stored.sites
    library_key = stored.record["params"].get("library_key")
    positions = np.asarray(entry(adata.obsm, "obsm", key, "known"), float).reshape(adata.n_obs, -1)
    rows = np.flatnonzero(np.isfinite(positions).all(axis=1) & ~stored.empty)
    if positions.shape[1] != sites.coordinates.shape[1] or len(rows) < FEWEST_KNOWN:
        raise ValueError(
            f"obsm[{key!r}] has {positions.shape[1]} columns and {len(rows)} known positions. It needs the "
            f"atlas's {sites.coordinates.shape[1]} columns and at least {FEWEST_KNOWN} cells, "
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
        found = nearest(sites.coordinates[candidates], positions[rows[codes == code]], 1).indices[:, 0]
        truth[codes == code] = candidates[found]
    return rows, truth

"""The calibrated position posterior of stored cells."""

import weakref
from dataclasses import replace

import numpy as np

from .._data.atlas import slides_of
from .._data.coordinates import as_coordinates
from .._data.modalities import Data
from .._numerics.neighbors import nearest
from .._numerics.sampling import sample
from .._runtime.messages import logger
from .._runtime.options import entry, probability
from .._runtime.threads import all_cores
from .._spatial.cells.constants import FEWEST_KNOWN
from .._spatial.cells.positions import Positions, SetCalibration, Trials
from .._transport.plan import Plan
from .map import StoredMap
from .record import digest

# Each fit's posterior without cells, and its calibration, for as long as the fit itself is in memory.
_CALIBRATED: dict[tuple[str, ...], tuple[Plan, SetCalibration]] = {}


def position_model(stored: StoredMap) -> Positions:
    """The posterior over positions, not yet calibrated."""
    record = stored.record
    return Positions(
        stored.plain_plan,
        record["temperature"],
        stored.cost,
        stored.sites,
        stored.landmarks.points,
        origins=record["site_mass"] if record.get("partial") else None,
        is_format_1=stored.fitted_format == 1,
    )


def calibrated(
    adata: Data, stored: StoredMap, cells: np.ndarray, *, known: str | None, mass: float
) -> tuple[Plan, float]:
    """The posterior of `cells`, and the probability that a site needs to enter a set of this `mass`."""
    mass = probability("mass", mass)
    plan = stored.plain_plan
    if known is None:
        posterior, calibration = _calibrate_once(stored)
    else:
        rows, truth = _known_sites(adata, stored, known)
        posterior, calibration = _calibrate(stored, (plan.cell_factors[rows], truth))
    return replace(
        posterior, cell_factors=plan.cell_factors[cells], backend=plan.backend
    ), calibration.threshold(mass)


def _calibrate_once(stored: StoredMap) -> tuple[Plan, SetCalibration]:
    record = stored.record
    if record["kind"] == "reconstruction":
        logger.warning(
            "These positions take the reconstructed layout for granted. `known` cells can check it."
        )
    key = record["fit_id"], record["atlas_fingerprint"], digest(record["site_slides"], record["site_density"])
    found = _CALIBRATED.get(key)
    if found is None:
        found = _CALIBRATED[key] = _calibrate(stored, None)
        weakref.finalize(record["site_factors"], _CALIBRATED.pop, key, None)
    return found


def _calibrate(stored: StoredMap, known: tuple[np.ndarray, np.ndarray] | None) -> tuple[Plan, SetCalibration]:
    """On the `known` cells' points and sites, or else on stand-ins. The result keeps no part of the fit."""
    with all_cores():
        model = position_model(stored)
        calibration = model.calibrate([Trials(*known, model.profiles)] if known else None)
    posterior = model.posterior(np.empty(0), calibration.sharpness)
    return Plan(np.empty(0), posterior.site_factors, posterior.potential), calibration


def _known_sites(adata: Data, stored: StoredMap, key: str) -> tuple[np.ndarray, np.ndarray]:
    """The cells whose positions are in `obsm[key]`, and the site nearest to each."""
    sites = stored.sites
    library_key = stored.record["params"].get("library_key")
    positions = as_coordinates(entry(adata.obsm, "obsm", key, "known"), f"obsm[{key!r}]")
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

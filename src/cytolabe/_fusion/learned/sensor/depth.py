"""How sequencing depth shifts, shrinks and blurs a reading, measured by thinning counts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from . import constants
from .observed import Observed
from .projection import Projection
from .thinning import thin
from .transform import Transform

_FEWEST_CELLS = 50  # that must reach a depth for it to be probed
_DEPTH_GROUPS = 8


@dataclass(frozen=True)
class DepthResponse:
    """At each of `depths`, a cell that reads `y` at the median depth reads `offset + gain * y` on average.

    `noise` is the mean noise variance of a raw reading there. At `widening_depths`, noise variances are
    multiplied by `widening`: a cell's noise is never quite a multiple of the shared one, so its tails are
    heavier than a Gaussian's.
    """

    depths: np.ndarray
    gain: np.ndarray
    offset: np.ndarray
    noise: np.ndarray
    widening_depths: np.ndarray
    widening: np.ndarray

    def correct(
        self, reading: np.ndarray, noise: np.ndarray, depth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bring readings to the median depth. Return them, and each one's precision."""
        from scipy import interpolate  # slow to import, and mapping never needs it

        log_depth = np.log(np.maximum(depth, 1))
        known = np.log(self.depths)
        curve = interpolate.CubicSpline(
            known, np.column_stack([np.log(self.gain), np.log(self.noise), self.offset])
        )
        values = curve(np.clip(log_depth, known[0], known[-1]))
        values += np.outer(
            np.clip(log_depth - known[-1], 0, np.log(constants.MOST_EXTRAPOLATION)), curve(known[-1], 1)
        )
        gain, usual_noise = np.exp(values[:, :2].T)
        # A cell's own estimate of its noise is poor when it has few counts, and 0 when it has none.
        precision = gain**2 / np.maximum(noise, usual_noise / 3) * np.minimum(depth / self.depths[0], 1)
        precision /= np.interp(log_depth, np.log(self.widening_depths), self.widening)
        return (reading - values[:, 2:]) / gain[:, None], precision


def measure_depth_response(
    counts: Observed, projection: Projection, transform: Transform, rng: np.random.Generator
) -> DepthResponse:
    """Measure it on the cells that have the most features."""
    share = projection.measured_share(counts)
    n_needed = min(len(share), constants.PROBE_CELLS // 4)
    shuffled = rng.permutation(np.flatnonzero(share >= np.sort(share)[-n_needed]))
    response = _descend(counts[shuffled[: constants.PROBE_CELLS]], projection, transform, rng)
    return _widen(
        response, counts[np.resize(shuffled, 3 * constants.PROBE_CELLS)], projection, transform, rng
    )


def _widen(
    response: DepthResponse,
    counts: Observed,
    projection: Projection,
    transform: Transform,
    rng: np.random.Generator,
) -> DepthResponse:
    """Widen the noise until 90% regions hold the difference between a cell's two halves 90% of the time."""
    half = thin(counts.values, np.full(len(counts.pattern), 0.5), rng)
    halves = (replace(counts, values=values) for values in (half, counts.values - half))
    (one, one_precision), (other, other_precision) = (
        response.correct(*projection.read_roughly(each, transform), transform.depths(each)) for each in halves
    )
    precision = one_precision * other_precision / np.maximum(one_precision + other_precision, 1e-300)
    distance = ((one - other) ** 2).sum(axis=1) * precision / special.chdtri(one.shape[1], 0.1)
    depths = transform.depths(counts)
    groups = np.array_split(np.argsort(depths, kind="stable"), _DEPTH_GROUPS)
    return replace(
        response,
        widening_depths=np.array([np.median(depths[group]) for group in groups]),
        widening=np.array([max(np.quantile(distance[group], 0.9), 1) for group in groups]),
    )


def _descend(
    counts: Observed, projection: Projection, transform: Transform, rng: np.random.Generator
) -> DepthResponse:
    """Halve the cells' depth again and again, and regress each reading on the one before."""
    totals = transform.depths(counts)
    median = np.median(totals)
    doublings = sum((totals >= median * 2**times).sum() >= _FEWEST_CELLS for times in range(1, 5))
    depths = median * 2.0 ** np.arange(doublings, -constants.HALVINGS - 1, -1)
    depths = depths[: max((depths >= 2).sum(), doublings + 2)]

    gain = [1.0]
    offset = []
    noise = []
    previous = None
    for depth in depths:
        reached = totals >= depth
        fractions = np.minimum(depth / np.maximum(transform.depths(counts), 1), 1)
        counts = replace(counts, values=thin(counts.values, fractions, rng))
        reading, variance = projection.read_roughly(counts, transform)
        noise.append(max(variance[reached].mean(), 1e-12))
        if previous is None:
            offset.append(np.zeros(reading.shape[1]))
        else:
            slope, shift = _regress(reading[previous[1]], previous[0][previous[1]])
            gain.append(slope * gain[-1])
            offset.append(slope * offset[-1] + shift)
        previous = reading, reached
    gains = np.array(gain) / gain[doublings]
    offsets = np.array(offset) - np.outer(gains, offset[doublings])
    return DepthResponse(
        depths[::-1], gains[::-1], offsets[::-1], np.array(noise)[::-1], np.ones(1), np.ones(1)
    )


def _regress(after: np.ndarray, before: np.ndarray) -> tuple[float, np.ndarray]:
    """One slope for all columns, and an intercept for each."""
    centred = before - before.mean(axis=0)
    slope = np.clip(np.vdot(centred, after) / max(np.vdot(centred, centred), 1e-12), 0.25, 1.25)
    return slope, after.mean(axis=0) - slope * before.mean(axis=0)

"""Calibrated positions.

A plan row says which sites a cell resembles. Where it was is a question about neighbourhoods, so the
posterior compares the cell with each site's profile averaged over its neighbours. Its sharpness, and the
probability below which a site leaves a cell's set, are learned from cells whose sites are known: the user's,
or else held-out sites of the atlas, noised until they fit it as badly as the real cells do.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from ..._numerics.moments import squared_norms
from ..._runtime.threads import all_cores, split
from ..._transport.backends.simd import exponentiate
from ..._transport.costs import shaped_like
from ..._transport.plan import Plan
from ..tissue import Sites
from .placement import entropies

NEIGHBOR_SHARE = 0.8

_N_TRIALS = 1000
_HELD_OUT_SHARE = 8  # one site in this many at a time
_SHARPNESS_LADDER = np.geomspace(2, 256, 15)  # in units where unrelated points cost 2
_ALONG_THE_TISSUE = 0.8
_TILE_SITES = 512


@dataclass(frozen=True)
class Trials:
    """Cells whose true sites are known, and the neighbourhood profiles that they are compared with."""

    cells: np.ndarray
    truth: np.ndarray
    profiles: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """The posterior's inverse temperature, and the probability that it gave each trial's true site."""

    sharpness: float
    scores: np.ndarray

    def threshold(self, mass: float) -> float:
        """What the true site reaches in a share `mass` of cells: split conformal prediction."""
        n_missed = int((len(self.scores) + 1) * (1 - mass))
        return float(np.sort(self.scores)[n_missed - 1]) if n_missed else 0.0


class Positions:
    """The position posterior of a plan whose factors are points; `sample` stands for all of its cells."""

    def __init__(self, plan: Plan, temperature: float, sites: Sites, sample: np.ndarray) -> None:
        self._plan, self._temperature, self._sample = plan, temperature, sample
        self._points = plan.site_points(temperature)
        self._reshape = shaped_like(self._points)
        self._smoother = sites.neighbors().smoother(NEIGHBOR_SHARE)
        self._is_open = is_open = sites.density > 0
        self.log_prior = np.full(len(is_open), -np.inf)
        self.log_prior[is_open] = np.log(sites.density[is_open] / sites.density.sum())
        dual = np.zeros(len(is_open))
        dual[is_open] = (plan.potential[is_open] - self.log_prior[is_open]) * temperature + squared_norms(
            self._points[is_open]
        )
        dual[is_open] -= dual[is_open].mean()
        self._dual = self._smoother @ dual
        self.profiles = self._reshape(self._smoother @ self._points)

    def posterior(self, cells: np.ndarray, sharpness: float, profiles: np.ndarray | None = None) -> Plan:
        """Each cell's probability of each site."""
        profiles = self.profiles if profiles is None else profiles
        # The dual also evens out chance gaps in the sample, which a sharper posterior must not magnify.
        dual = min(sharpness, 1 / self._temperature) * self._dual
        potential = self.log_prior + dual - sharpness * squared_norms(profiles)
        return Plan(cells, profiles * np.float32(2 * sharpness), potential)

    def calibrate(self, trials: list[Trials] | None = None) -> Calibration:
        """Sharpen while the true sites gain probability; by default on stand-ins for the real cells."""
        trials = trials or self.stand_ins(self.noise_level(self._sample))
        unit = (
            float(self._sample.var(axis=0).sum() + self._points[self._is_open].var(axis=0).sum()) / 2 or 1.0
        )
        floor, ladder = 0.01 / self._is_open.sum(), _SHARPNESS_LADDER / unit

        @cache
        def scores(rung: int, stride: int) -> np.ndarray:
            some = (Trials(each.cells[::stride], each.truth[::stride], each.profiles) for each in trials)
            return np.concatenate([self._true_site_probability(each, ladder[rung]) for each in some])

        def climb(rung: int, direction: int, stride: int) -> int:
            def fit(rung: int) -> float:
                return np.log(scores(rung, stride) + floor).mean()

            while 0 <= rung + direction < len(ladder) and fit(rung + direction) >= fit(rung):
                rung += direction
            return rung

        # A tenth of the trials finds the neighbourhood of the best rung.
        best = climb(climb(climb(0, 1, 10), -1, 1), 1, 1)
        return Calibration(ladder[best], scores(best, 1))

    def bits_of_doubt(self, trials: list[Trials]) -> float:
        """The mean entropy of the posterior that is calibrated on these trials."""
        sharpness = self.calibrate(trials).sharpness
        return float(
            np.concatenate([entropies(self.posterior(t.cells, sharpness, t.profiles)) for t in trials]).mean()
        )

    def stand_ins(self, noise_level: float, most: int = _N_TRIALS) -> list[Trials]:
        """Held-out sites with noise added, as cells."""
        each = -(-most // len(self._held_out))
        return [
            Trials(
                self._reshape(self._points[truth[:each]] + np.float32(noise_level) * noise[:each]),
                truth[:each],
                profiles,
            )
            for truth, noise, profiles in self._held_out
        ]

    def noise_level(self, cells: np.ndarray) -> float:
        """The noise at which stand-ins are as far from their nearest profile as `cells` are."""
        target = self._mismatch(cells[:: -(-len(cells) // 512)], self.profiles)
        low, high = 0.0, 4.0
        for _ in range(9):
            middle = (low + high) / 2
            mismatch = np.mean(
                [self._mismatch(each.cells, each.profiles) for each in self.stand_ins(middle, 320)]
            )
            low, high = (middle, high) if mismatch < target else (low, middle)
        return low

    @cached_property
    def _held_out(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Groups of sites, a direction of noise for each, and the profiles without that group."""
        rng, points = np.random.default_rng(0), self._points
        order = rng.permutation(np.flatnonzero(self._is_open))
        size = int(np.clip(len(order) // _HELD_OUT_SHARE, 1, _N_TRIALS))
        n_groups = min(-(-_N_TRIALS // (2 * size)), len(order) // size)
        fitted = self._reshape(
            Plan(self._sample, self._plan.site_factors, self._plan.potential)
            .cell_means(points)
            .astype(np.float32)
        )
        residuals = self._sample - fitted
        groups = []
        for group in np.split(order[: n_groups * size], n_groups):
            kept = np.ones(len(points), np.float32)
            kept[group] = 0
            profiles = (
                self._smoother @ (points * kept[:, None]) / np.maximum(self._smoother @ kept, 1e-12)[:, None]
            )
            truth = np.resize(group, -(-_N_TRIALS // n_groups))
            groups.append(
                (truth, self._noise(points[truth], fitted, residuals, rng), self._reshape(profiles))
            )
        return groups

    def _noise(
        self, points: np.ndarray, fitted: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Residuals of similar cells, with random signs, plus noise shaped like the atlas's own variation.

        Residuals alone would miss the errors that move a cell along the tissue, as the fit absorbs those.
        """
        distances = squared_norms(fitted).astype(np.float32) - 2 * points @ fitted.T
        k = min(20, len(fitted))
        similar = np.argpartition(distances, k - 1, axis=1)[
            np.arange(len(points)), rng.integers(k, size=len(points))
        ]
        across = residuals[similar] * rng.choice(np.array([-1, 1], np.float32), points.shape)
        some = self._points[rng.choice(np.flatnonzero(self._is_open), 256)]
        some -= some.mean(axis=0)
        along = (
            rng.standard_normal((len(points), len(some)), np.float32)
            @ some
            / np.float32(np.linalg.norm(some) or 1)
        )
        return across + np.float32(_ALONG_THE_TISSUE) * np.linalg.norm(across, axis=1, keepdims=True) * along

    def _mismatch(self, cells: np.ndarray, profiles: np.ndarray) -> float:
        """The mean squared distance to the nearest open profile."""
        bias = np.where(self._is_open, -squared_norms(profiles), -np.inf).astype(np.float32)
        peaks, _ = _peaks_and_normalisers(Plan(cells, 2 * profiles, bias))
        return float((squared_norms(cells) - peaks - bias.max()).mean())

    def _true_site_probability(self, trials: Trials, sharpness: float) -> np.ndarray:
        plan = self.posterior(trials.cells, sharpness, trials.profiles)
        products = np.einsum("ij,ij->i", trials.cells, plan.site_factors[trials.truth])
        return np.exp(products + plan.bias[trials.truth] - _peaks_and_normalisers(plan)[1])


def _peaks_and_normalisers(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """The largest of each row's `products + bias`, and their logsumexp; in tiles that stay in the cache."""
    cells, is_open = plan.cell_factors.astype(plan.dtype), np.flatnonzero(np.isfinite(plan.bias))

    def tile(some: slice) -> tuple[np.ndarray, np.ndarray]:
        sites = is_open[some]
        return exponentiate(cells @ plan.site_factors[sites].T, plan.bias[sites])

    with all_cores() as threads:
        rounds = threads.rounds(split(len(is_open), _TILE_SITES, threads.count))
        peaks, sums = np.swapaxes([each for group in rounds for each in threads.map(tile, group)], 0, 1)
    return peaks.max(axis=0), logsumexp(peaks, axis=0, b=sums)


def sites_above(posterior: Plan, threshold: float, is_placed: np.ndarray) -> sparse.csr_array:
    """The sites of at least this probability, and always each placed cell's likeliest."""

    def keep(rows: slice, block: np.ndarray) -> sparse.csr_array:
        lowest = np.minimum(block.max(axis=1, keepdims=True), threshold)
        return sparse.csr_array((block >= lowest) & np.isfinite(posterior.potential) & is_placed[rows, None])

    blocks = posterior.map_rows(keep, "Finding likely sites")
    return sparse.vstack(blocks, format="csr") if blocks else sparse.csr_array(posterior.shape, dtype=bool)

"""Calibrated positions.

A plan row says which sites a cell resembles. Where it was is a question about neighbourhoods, so the
posterior compares the cell with each site's profile averaged over its neighbours. Its sharpness, and the
probability below which a site leaves a cell's set, are learned from cells whose sites are known: the user's,
or else held-out sites of the atlas, noised until they fit it as badly as the real cells do.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import sparse

from ..._numerics.moments import squared_norms
from ..._numerics.parabola import vertex
from ..._runtime.cached import cached_property
from ..._transport.cost import Cost
from ..._transport.plan import Plan
from ..tissue import Tissue
from .constants import (
    LOST_TRIAL,
    MOST_NOISE,
    N_PARTIAL_TRIALS,
    N_SHARPNESSES,
    N_SIMILAR_CELLS,
    N_TRIALS,
    NEIGHBOR_SHARE,
    NOISE_ALONG_TISSUE,
    NOISY_BETWEEN,
    SHARPNESS_RANGE,
    SITES_PER_HELD_OUT,
)


@dataclass(frozen=True)
class Trials:
    """Cells whose true sites are known, and the neighbourhood profiles that they are compared with."""

    cells: np.ndarray
    truth: np.ndarray
    profiles: np.ndarray


@dataclass(frozen=True)
class SetCalibration:
    """The posterior's inverse temperature, and the probability that it gave each trial's true site."""

    sharpness: float
    scores: np.ndarray

    def threshold(self, mass: float) -> float:
        """What the true site reaches in a share `mass` of cells: split conformal prediction."""
        n_missed = int((len(self.scores) + 1) * (1 - mass))
        return float(np.sort(self.scores)[n_missed - 1]) if n_missed else 0.0


class Positions:
    """The position posterior of a plan whose factors are points; `sample` stands for all of its cells.

    For a partial sample, `origins` says how many of them each site holds, and stand-ins are drawn likewise.
    A map that `is_format_1` is calibrated as it was then, so that it keeps the sets that it gave.
    """

    def __init__(
        self,
        plan: Plan,
        temperature: float,
        cost: Cost,
        tissue: Tissue,
        sample: np.ndarray,
        *,
        origins: np.ndarray | None,
        is_format_1: bool,
    ) -> None:
        self.sample = sample
        self._origins = origins
        self._n_trials = N_TRIALS if origins is None else N_PARTIAL_TRIALS
        self._is_format_1 = is_format_1
        self._plan = plan
        self._tissue = tissue
        self._temperature = temperature
        self._reshape = cost.reshape
        self._points = plan.site_points(temperature)
        self._smoother = tissue.smoother(NEIGHBOR_SHARE)
        self._is_open = is_open = tissue.density > 0
        self.log_prior = np.full(len(is_open), -np.inf)
        self.log_prior[is_open] = np.log(tissue.density[is_open] / tissue.density.sum())
        dual = np.zeros(len(is_open))
        dual[is_open] = (plan.potential[is_open] - self.log_prior[is_open]) * temperature
        dual[is_open] += squared_norms(self._points)[is_open]
        dual[is_open] -= dual[is_open].mean()
        self._dual = self._smoother @ dual
        self.profiles = self._reshape(self._smoother @ self._points)

    def posterior(self, cells: np.ndarray, sharpness: float, profiles: np.ndarray | None = None) -> Plan:
        """Each cell's probability of each site."""
        profiles = self.profiles if profiles is None else profiles
        # The dual also evens out chance gaps in the sample, which a sharper posterior must not magnify.
        dual = min(sharpness, 1 / self._temperature) * self._dual
        potential = self.log_prior + dual - sharpness * squared_norms(profiles)
        factors = profiles * np.float32(2 * sharpness)
        return replace(
            self._plan, cell_factors=cells, site_factors=factors, potential=potential, cell_mass=None
        )

    def calibrate(self, trials: list[Trials] | None = None) -> SetCalibration:
        """Sharpen while the true sites gain probability; by default on stand-ins for the real cells."""
        trials = trials or self.stand_ins(self.noise_level(self.sample))
        variance = self.sample.var(axis=0).sum() + self._points[self._is_open].var(axis=0).sum()
        ladder = np.geomspace(*SHARPNESS_RANGE, N_SHARPNESSES) / (float(variance) / 2 or 1.0)
        floor = LOST_TRIAL / self._is_open.sum()

        @cache
        def scores(sharpness: float, stride: int) -> np.ndarray:
            some = (Trials(each.cells[::stride], each.truth[::stride], each.profiles) for each in trials)
            return np.concatenate([self._true_site_probability(each, sharpness) for each in some])

        def fit(rung: int, stride: int) -> float:
            return np.log(scores(ladder[rung], stride) + floor).mean()

        def climb(rung: int, direction: int, stride: int) -> int:
            while 0 <= rung + direction < len(ladder) and fit(rung + direction, stride) >= fit(rung, stride):
                rung += direction
            return rung

        # A tenth of the trials finds the neighbourhood of the best rung.
        best = climb(climb(climb(0, 1, 10), -1, 1), 1, 1)
        sharpness = ladder[best]
        if 0 < best < len(ladder) - 1 and not self._is_format_1:
            sharpness *= (ladder[1] / ladder[0]) ** vertex(*(fit(best + step, 1) for step in (-1, 0, 1)))
        return SetCalibration(sharpness, scores(sharpness, 1))

    def bits_of_doubt(self, trials: list[Trials]) -> float:
        """The mean entropy of the posterior that is calibrated on these trials."""
        sharpness = self.calibrate(trials).sharpness
        posteriors = (self.posterior(each.cells, sharpness, each.profiles) for each in trials)
        return float(np.concatenate([each.row_stats().entropy for each in posteriors]).mean())

    def stand_ins(self, noise_level: float, most: int | None = None) -> list[Trials]:
        """Held-out sites with noise added, as cells."""
        each = -(-(most or self._n_trials) // len(self._held_out))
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
        level = 0.0
        for step in MOST_NOISE / 2 ** np.arange(1, 10):
            trials = self.stand_ins(level + step, 320)
            if np.mean([self._mismatch(each.cells, each.profiles) for each in trials]) < target:
                level += step
        return level

    @cached_property
    def _held_out(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Groups of sites, a direction of noise for each, and the profiles without that group."""
        rng = np.random.default_rng(0)
        points = self._points
        order = rng.permutation(np.flatnonzero(self._is_open))
        size = int(np.clip(len(order) // SITES_PER_HELD_OUT, 1, N_TRIALS))
        # A partial sample is from few of the sites, so it takes more groups to hold as many of those.
        origins = self._origins
        used_share = 1.0 if origins is None else origins.sum() ** 2 / (origins @ origins) / len(order)
        wanted = int(np.ceil(self._n_trials / (2 * size * used_share)))
        n_groups = min(wanted, len(order) // size, SITES_PER_HELD_OUT)
        fitted = self._reshape(Plan(self.sample, self._plan.site_factors, self._plan.potential).apply(points))
        residuals = self.sample - fitted
        groups = []
        for group in np.split(order[: n_groups * size], n_groups):
            truth = np.resize(group, -(-self._n_trials // n_groups))
            if origins is not None:
                chances = origins[group] + 1e-12
                truth = rng.choice(group, len(truth), p=chances / chances.sum())
            noise = self._noise(points[truth], fitted, residuals, rng)
            groups.append((truth, noise, self._profiles_without(group, rng)))
        return groups

    def _profiles_without(self, group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        kept = np.ones(len(self._points), np.float32)
        kept[group] = 0
        profiles = self._smoother @ (self._points * kept[:, None])
        totals = self._smoother @ kept
        if not self._is_format_1:
            donors, noisiness = self._donors(group, kept, rng)
            shares = noisiness * self._smoother.diagonal()[group] * kept[donors]
            profiles[group] += shares[:, None] * self._points[donors]
            totals[group] += shares
        profiles /= np.maximum(totals, 1e-12)[:, None]
        return self._reshape(profiles)

    def _donors(
        self, group: np.ndarray, kept: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """A random neighbour to take each held-out site's place in its own profile, and how far it should.

        Without one, that profile would be less noisy than its rivals, and the sets too small. But where
        neighbours differ by distance and not by noise, it would only displace the profile.
        """
        chances = sparse.csr_array(self._tissue.graph[group] * kept)
        closest = chances.argmax(axis=1)
        chances.data /= rng.exponential(size=chances.nnz)
        donors = chances.argmax(axis=1)
        near, far = (
            squared_norms(self._points[each] - self._points[group]).mean() for each in (closest, donors)
        )
        return donors, float(np.interp(near / (far or 1), NOISY_BETWEEN, (0, 1)))

    def _noise(
        self, points: np.ndarray, fitted: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Residuals of similar cells, with random signs, plus noise shaped like the atlas's own variation.

        Residuals alone would miss the errors that move a cell along the tissue, as the fit absorbs those.
        """
        distances = squared_norms(fitted).astype(np.float32) - 2 * points @ fitted.T
        k = min(N_SIMILAR_CELLS, len(fitted))
        similar = np.argpartition(distances, k - 1, axis=1)[
            np.arange(len(points)), rng.integers(k, size=len(points))
        ]
        across = residuals[similar] * rng.choice(np.array([-1, 1], np.float32), points.shape)
        some = self._points[rng.choice(np.flatnonzero(self._is_open), 256)]
        some -= some.mean(axis=0)
        along = rng.standard_normal((len(points), len(some)), np.float32) @ some
        along /= np.float32(np.linalg.norm(some) or 1)
        return across + np.float32(NOISE_ALONG_TISSUE) * np.linalg.norm(across, axis=1, keepdims=True) * along

    def _mismatch(self, cells: np.ndarray, profiles: np.ndarray) -> float:
        """The mean squared distance to the nearest open profile."""
        potential = np.where(self._is_open, -squared_norms(profiles), -np.inf)
        return float((squared_norms(cells) - Plan(cells, 2 * profiles, potential).row_stats().peak).mean())

    def _true_site_probability(self, trials: Trials, sharpness: float) -> np.ndarray:
        plan = self.posterior(trials.cells, sharpness, trials.profiles)
        products = np.einsum("ij,ij->i", trials.cells, plan.site_factors[trials.truth])
        return np.exp(products + plan.potential[trials.truth] - plan.logsumexp())

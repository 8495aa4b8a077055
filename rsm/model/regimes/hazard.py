"""Far runs that strike by chance: rare disasters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from rsm.checks import Array
from rsm.model.regimes.base import Regimes
from rsm.model.regimes.gaps import Gap
from rsm.model.surrogate import Belief, Bounds
from rsm.observe.likelihoods.binary import Binary
from rsm.observe.links import normal_improvement
from rsm.observe.sites import Sites


@dataclass(frozen=True)
class Hazard(Regimes):
    """Any run may be a far one, with a chance that depends on the setting. The mean counts them in full."""

    name, switch_likelihood = "hazard", Binary()

    @classmethod
    def labels(cls, sites: Sites, gap: Gap) -> Sites:
        return sites.with_runs(sites.site, gap.beyond(sites.runs).astype(float), sites.seeds)

    def join(self, ordinary: Array, far: Array, chance: Array) -> Array:
        ordinary, far = self._sided(ordinary, far)
        return ordinary + chance * (far - ordinary)

    def moments(self, points: Array) -> tuple[Array, Array]:
        (ordinary, ordinary_std), (far, far_std) = self.ordinary.moments(points), self.far.moments(points)
        chance, chance_std = self.switch.moments(self.switch_points(points))
        parts = (1 - chance) * ordinary_std, chance * far_std, chance_std * (far - ordinary)
        return self.join(ordinary, far, chance), np.hypot.reduce(parts)

    def interval(self, points: Array, level: float) -> tuple[Array, Array]:
        """The three parts' intervals, added in squares on each side of the mean."""
        ordinary, far, chance = self.ordinary.mean(points), self.far.mean(points), self.chance(points)
        moves = [
            (1 - chance) * (self.ordinary.interval(points, level) - ordinary),
            chance * (self.far.interval(points, level) - far),
            np.sort((self.switch.interval(self.switch_points(points), level) - chance) * (far - ordinary), axis=0),
        ]
        mean, (down, up) = self.join(ordinary, far, chance), np.hypot.reduce(moves)
        return mean - down, mean + up

    def between(self, points: Array, bounds: Bounds) -> Array:
        return _normal_between(bounds, *self.moments(points))

    def run_std(self, points: Array) -> Array:
        chance, jump = self.chance(points), self.far.mean(points) - self.ordinary.mean(points)
        within = np.sqrt(1 - chance) * self.ordinary.run_std(points), np.sqrt(chance) * self.far.run_std(points)
        return np.hypot.reduce([*within, np.sqrt(chance * (1 - chance)) * jump])

    def certain(self, points: Array) -> np.ndarray:
        return self.ordinary.certain(points)

    def belief(self, points: Array, references: int = 0) -> Belief:
        return _HazardBelief(self, points, references)


@dataclass(frozen=True)
class SteadyHazard(Hazard):
    """With one chance for all settings. The runs show no other, and the least doubt of it would drown the surface."""

    name = "steady hazard"

    @classmethod
    def labels(cls, sites: Sites, gap: Gap) -> Sites:
        beyond = gap.beyond(sites.runs).astype(float)
        return Sites.of(np.zeros_like(sites.x[:1]), np.zeros_like(sites.site), beyond, seeds=sites.seeds)

    def switch_points(self, points: Array) -> Array:
        return np.zeros_like(points)


def _normal_between(bounds: Bounds, mean: Array, std: Array) -> Array:
    low, high = bounds
    under_high = np.ones(len(mean)) if high is None else ndtr((high - mean) / std)
    return under_high if low is None else under_high - ndtr((low - mean) / std)


class _HazardBelief(Belief):
    """Takes the mean response as normal. The far surface is taken as known, since it counts only by a small chance."""

    def __init__(self, model: Hazard, points: Array, references: int) -> None:
        self._ordinary = model.ordinary.belief(points, references)
        self._switch = model.switch.belief(model.switch_points(points), references)
        chance, far = self._switch.mean, model.far.mean(points)
        self.mean, self._unit = model.join(self._ordinary.mean, far, chance), model.sites.spread
        self._ordinary_unit = (1 - chance) * model.ordinary.sites.spread
        self._switch_unit = np.abs(far - self._ordinary.mean) * model.switch.sites.spread

    def _stds(self) -> tuple[Array, Array]:
        return self._ordinary_unit * np.sqrt(self._ordinary.variance()), self._switch_unit * np.sqrt(
            self._switch.variance()
        )

    def _std(self) -> Array:
        return np.hypot(*self._stds())

    def measure_from(self, index: int | None) -> None:
        self._ordinary.measure_from(index)
        self._switch.measure_from(index)

    def change_seed(self) -> None:
        self._ordinary.change_seed()
        self._switch.change_seed()

    def expect(self, index: int, runs: int) -> None:
        self._ordinary.expect(index, runs)
        self._switch.expect(index, runs)

    def variance(self) -> Array:
        return np.square(self._std() / self._unit)

    def noise_share(self) -> Array:
        ordinary = np.square(self._stds()[0] / self._std())
        return np.minimum(ordinary * self._ordinary.noise_share() + (1 - ordinary) * self._switch.noise_share(), 1)

    def improvement(self, sign: float, threshold: float) -> Array:
        return normal_improvement(sign * (threshold - self.mean), self._std())

    def between(self, bounds: Bounds) -> Array:
        return _normal_between(bounds, self.mean, self._std())

    def integrated_drop(self, importance: Array) -> Array:
        drop = np.square(self._ordinary_unit / self._unit) * self._ordinary.integrated_drop(importance)
        return drop + np.square(self._switch_unit / self._unit) * self._switch.integrated_drop(importance)

    def certain(self) -> np.ndarray:
        return self._ordinary.certain()

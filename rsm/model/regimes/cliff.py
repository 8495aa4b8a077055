"""Far runs that the setting decides: cliffs, penalties and a lone wild run."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.spatial import KDTree

from rsm.checks import Array
from rsm.model.regimes.base import Regimes
from rsm.model.regimes.gaps import Gap
from rsm.model.surrogate import Belief, Bounds, Surrogate
from rsm.observe.likelihoods.binary import Side
from rsm.observe.sites import SAME, Sites

_FAR = (0.5, None)  # the bounds on a switch's response that mean the far side
_BESIDE_STRAY = 0.25  # the chance of its side, from which a point counts as beside a wild run


@dataclass(frozen=True)
class Cliff(Regimes):
    """The setting decides the side. A prediction is for the likelier one: an average of the two would suit neither."""

    name, switch_likelihood = "cliff", Side()
    doubt: ClassVar[float] = 0.025
    """The most chance of the other side at which a point is clear of the edge."""

    @classmethod
    def labels(cls, sites: Sites, gap: Gap) -> Sites:
        return sites.with_runs(np.arange(len(sites.x)), (gap.far_counts(sites) > 0).astype(float))

    def join(self, ordinary: Array, far: Array, chance: Array) -> Array:
        ordinary, far = self._sided(ordinary, far)
        return np.where(chance > 0.5, far, ordinary)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.switch.sites.x)

    def known_or(self, points: Array, drawn: Array) -> Array:
        """At a site the side is known, which the switch's normal approximation blurs."""
        distance, site = self._tree.query(points, p=np.inf, distance_upper_bound=SAME)
        known = np.isfinite(distance)
        labels = self.switch.sites.mean[np.where(known, site, 0)]
        return np.where(known & ((labels > 0) | (not self.gap.mixed(self.sites))), labels, drawn)

    def chance(self, points: Array) -> Array:
        return self.known_or(points, self.switch.between(points, _FAR))

    def moments(self, points: Array) -> tuple[Array, Array]:
        (ordinary, ordinary_std), (far, far_std) = self.ordinary.moments(points), self.far.moments(points)
        chance = self.chance(points)
        jump = np.sqrt(chance * (1 - chance)) * np.abs(far - ordinary) * ~self.is_clear(chance)
        return self.join(ordinary, far, chance), np.hypot(np.where(chance > 0.5, far_std, ordinary_std), jump)

    def interval(self, points: Array, level: float) -> tuple[Array, Array]:
        """Each end lies on its own side of the gap, unless that side is less likely than the tail."""
        chance, tail = self.chance(points), (1 - level) / 2
        ordinary, far = self._sided(
            np.array(self.ordinary.interval(points, level)), np.array(self.far.interval(points, level))
        )
        inner, outer = (0, 1) if self.gap.side > 0 else (1, 0)
        ends = (
            np.where(chance > 1 - tail, far[inner], ordinary[inner]),
            np.where(chance > tail, far[outer], ordinary[outer]),
        )
        return ends[inner], ends[outer]

    def either(self, bounds: Bounds, ordinary: Array, far: Array, chance: Array) -> Array:
        """The probability of being within bounds, from each side's. A side that lies wholly outside them has none."""
        low, high = bounds
        reach_above, reach_below = high is None or high > self.gap.threshold, low is None or low < self.gap.threshold
        reach_far, reach_ordinary = (reach_above, reach_below) if self.gap.side > 0 else (reach_below, reach_above)
        return (1 - chance) * ordinary * reach_ordinary + chance * far * reach_far

    def between(self, points: Array, bounds: Bounds) -> Array:
        return self.either(
            bounds, self.ordinary.between(points, bounds), self.far.between(points, bounds), self.chance(points)
        )

    def run_std(self, points: Array) -> Array:
        return np.where(self.chance(points) > 0.5, self.far.run_std(points), self.ordinary.run_std(points))

    def is_clear(self, chance: Array) -> np.ndarray:
        """`certain`, given the chance of the far side."""
        return np.minimum(chance, 1 - chance) < self.doubt

    def certain(self, points: Array) -> np.ndarray:
        chance = self.chance(points)
        return self.is_clear(chance) & np.where(chance > 0.5, self.far.certain(points), self.ordinary.certain(points))

    def alongside(self, point: Array, points: Array) -> np.ndarray:
        is_far = self.chance(point[None])[0] > 0.5
        same_side = (self.chance(points) > 0.5) == is_far
        return same_side & (self.far if is_far else self.ordinary).alongside(point, points)

    def near(self, point: Array) -> Surrogate:
        return (self.far if self.chance(point[None])[0] > 0.5 else self.ordinary).near(point)

    def belief(self, points: Array, references: int = 0) -> Belief:
        return _CliffBelief(self, points, references)


class _CliffBelief(Belief):
    def __init__(self, model: Cliff, points: Array, references: int) -> None:
        self._model, self._switch = model, model.switch.belief(points)
        self._ordinary, self._far = model.ordinary.belief(points, references), model.far.belief(points, references)
        self._known = model.known_or(points, np.full(len(points), np.nan))
        self._update()
        self.mean = model.join(self._ordinary.mean, self._far.mean, self._chance)

    def _update(self) -> None:
        self._chance = np.where(np.isnan(self._known), self._switch.between(_FAR), self._known)

    def _mix(self, ordinary: Array, far: Array) -> Array:
        return (1 - self._chance) * ordinary + self._chance * far

    def change_seed(self) -> None:
        self._ordinary.change_seed()
        self._far.change_seed()

    def expect(self, index: int, runs: int) -> None:
        (self._far if self._chance[index] > 0.5 else self._ordinary).expect(index, runs)
        if np.isnan(self._known[index]):
            self._switch.expect(index, runs)
            self._update()

    def measure_from(self, index: int | None) -> None:
        is_far = index is not None and self._chance[index] > 0.5
        self._ordinary.measure_from(None if is_far else index)
        self._far.measure_from(index if is_far else None)

    def variance(self) -> Array:
        return self._mix(self._ordinary.variance(), self._far.variance()) + self._chance * (1 - self._chance)

    def noise_share(self) -> Array:
        """Near the edge a run also tells which side it is on, however noisy its value."""
        return self._mix(self._ordinary.noise_share(), self._far.noise_share()) * (1 - 2 * self._chance) ** 4

    def improvement(self, sign: float, threshold: float) -> Array:
        """The worse side can improve only on a threshold that is on that side too."""
        gap = self._model.gap
        ordinary, far = self._ordinary.improvement(sign, threshold), self._far.improvement(sign, threshold)
        beyond = gap.beyond(np.asarray(threshold))
        return self._mix(ordinary, far * beyond) if sign == gap.side else self._mix(ordinary * ~beyond, far)

    def between(self, bounds: Bounds) -> Array:
        return self._model.either(bounds, self._ordinary.between(bounds), self._far.between(bounds), self._chance)

    def integrated_drop(self, importance: Array) -> Array:
        return self._mix(
            self._ordinary.integrated_drop(importance * (1 - self._chance)),
            self._far.integrated_drop(importance * self._chance),
        )

    def certain(self) -> np.ndarray:
        on_its_side = np.where(self._chance > 0.5, self._far.certain(), self._ordinary.certain())
        return self._model.is_clear(self._chance) & on_its_side


@dataclass(frozen=True)
class Stray(Regimes):
    """One wild run, which may be a placeholder. It is set aside; but if nothing else was run there, it is avoided."""

    name, switch_likelihood = "stray", Side()
    labels = Cliff.labels

    def join(self, ordinary: Array, far: Array, chance: Array) -> Array:
        return ordinary

    def moments(self, points: Array) -> tuple[Array, Array]:
        return self.ordinary.moments(points)

    def interval(self, points: Array, level: float) -> tuple[Array, Array]:
        return self.ordinary.interval(points, level)

    def between(self, points: Array, bounds: Bounds) -> Array:
        return self.ordinary.between(points, bounds)

    def run_std(self, points: Array) -> Array:
        return self.ordinary.run_std(points)

    def certain(self, points: Array) -> np.ndarray:
        return self.ordinary.certain(points) & (self.gap.mixed(self.sites) | (self.chance(points) < _BESIDE_STRAY))

    def near(self, point: Array) -> Surrogate:
        return self.ordinary.near(point)

    def belief(self, points: Array, references: int = 0) -> Belief:
        return self.ordinary.belief(points, references)

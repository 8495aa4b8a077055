"""Models of runs that fall into two groups: each group has a surface, and a third model says which one a run joins."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from rsm.checks import Array
from rsm.model.failures import Failures
from rsm.model.gaps import Gap, wide_gaps
from rsm.model.likelihoods.base import Estimate
from rsm.model.likelihoods.binary import Binary, Side, exact_interval
from rsm.model.links import normal_improvement
from rsm.model.mixture import Mixture
from rsm.model.sites import SAME, Sites
from rsm.model.surrogate import Belief, Bounds, Path, Surrogate

_FEWEST_DISASTERS = 3  # lone runs, to tell that they strike anywhere
_CHECKED = 2  # far sites that must repeat themselves before a cliff is taken for one
_FAR = (0.5, None)  # the bounds on a switch's response that mean the far side


@dataclass(frozen=True)
class Regimes(Surrogate):
    """``switch`` models the chance of a far run."""

    name: ClassVar[str]
    switch_likelihood: ClassVar[Binary]
    sites: Sites
    gap: Gap
    ordinary: Surrogate
    far: Surrogate
    switch: Mixture

    @classmethod
    @abstractmethod
    def labels(cls, sites: Sites, gap: Gap) -> Sites:
        """The 0/1 runs that the switch is fitted to."""

    @abstractmethod
    def _join(self, ordinary: Array, far: Array, chance: Array) -> Array:
        """The mean response, given values of the two surfaces and of the switch."""

    def _switch_points(self, points: Array) -> Array:
        return points

    def chance(self, points: Array) -> Array:
        """The probability that a run is a far one."""
        return self.switch.mean(self._switch_points(points))

    def _sided(self, ordinary: Array, far: Array) -> tuple[Array, Array]:
        """Each surface kept to its side of the gap, wherever it is extrapolated."""
        threshold, side = self.gap
        return side * np.minimum(side * ordinary, side * threshold), side * np.maximum(side * far, side * threshold)

    @property
    def deterministic(self) -> bool:
        return self.sites.deterministic

    @cached_property
    def _repeats_itself(self) -> bool:
        """Whether replicates show that the setting, and not chance, decides the side."""
        checked = int(np.sum(self.far.sites.count > 1))
        return not self.gap.mixed(self.sites) and checked >= min(_CHECKED, len(self.far.sites.x))

    def mean(self, points: Array) -> Array:
        return self._join(self.ordinary.mean(points), self.far.mean(points), self.chance(points))

    def sample(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        ordinary, far = self.ordinary.sample(points, count, rng), self.far.sample(points, count, rng)
        chance = self.switch.sample(self._switch_points(points), count, rng)
        return self._join(ordinary, far, self._drawn_chance(points, chance))

    def _drawn_chance(self, points: Array, drawn: Array) -> Array:
        return drawn

    def paths(self, count: int, rng: np.random.Generator) -> list[Path]:
        def joined(ordinary: Path, far: Path, switch: Path) -> Path:
            return lambda points: self._join(ordinary(points), far(points), switch(self._switch_points(points)))

        return list(map(joined, *(part.paths(count, rng) for part in (self.ordinary, self.far, self.switch))))

    def estimate(self, point: Array, fresh: Array) -> Estimate:
        """Unless the side is known to be fixed, the chance of a far run has Clopper and Pearson's interval.

        Its effect and each side's own interval add in squares on each side of the mean (Zou and Donner 2008).
        """
        beyond = self.gap.beyond(fresh)
        share = float(beyond.mean())
        if self._repeats_itself and share in (0, 1):
            return (self.far if share else self.ordinary).estimate(point, fresh)
        levels, below, above = [], [], []
        for part, runs in ((self.ordinary, fresh[~beyond]), (self.far, fresh[beyond])):
            found = part.estimate(point, runs) if len(runs) else Estimate(*[float(part.sites.runs.mean())] * 4)
            levels.append(found.mean)
            below.append(len(runs) / len(fresh) * (found.mean - found.lower))
            above.append(len(runs) / len(fresh) * (found.upper - found.mean))
        chance = exact_interval(beyond)
        down, up = sorted((levels[1] - levels[0]) * (end - share) for end in chance)
        mean = float(fresh.mean())
        lower, upper = mean - float(np.hypot.reduce([*below, down])), mean + float(np.hypot.reduce([*above, up]))
        return Estimate(mean, (upper - lower) / (2 * 1.96), lower, upper)

    def condition(self, sites: Sites) -> "Regimes | None":
        beyond = self.gap.beyond(sites.runs)
        still_wide = any((gap.beyond(sites.runs) == beyond).all() for gap in wide_gaps(sites))
        if not still_wide or kind_of(sites, self.gap) is not type(self):
            return None
        ordinary, far = self.ordinary.condition(sites.where(~beyond)), self.far.condition(sites.where(beyond))
        switch = self.switch.condition(self.labels(sites, self.gap))
        if ordinary is None or far is None or switch is None:
            return None
        return replace(self, sites=sites, ordinary=ordinary, far=far, switch=switch)

    def doubtful(self) -> Array:
        settled = self._repeats_itself or self.gap.mixed(self.sites)
        unchecked = self.far.sites.x[self.far.sites.count == 1][: 0 if settled else _CHECKED]
        return np.vstack([unchecked, self.ordinary.doubtful()])


@dataclass(frozen=True)
class Cliff(Regimes):
    """The setting decides the side. A prediction is for the likelier one: an average of the two would suit neither."""

    name, switch_likelihood = "cliff", Side()
    doubt: ClassVar[float] = 0.025
    """The most chance of the other side at which a point is clear of the edge."""

    @classmethod
    def labels(cls, sites: Sites, gap: Gap) -> Sites:
        return Sites.of(sites.x, np.arange(len(sites.x)), (gap.far_counts(sites) > 0).astype(float))

    def _join(self, ordinary: Array, far: Array, chance: Array) -> Array:
        ordinary, far = self._sided(ordinary, far)
        return np.where(chance > 0.5, far, ordinary)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.switch.sites.x)

    def _drawn_chance(self, points: Array, drawn: Array) -> Array:
        """At a site the side is known, which the switch's normal approximation blurs."""
        distance, site = self._tree.query(points, p=np.inf, distance_upper_bound=SAME)
        known = np.isfinite(distance)
        labels = self.switch.sites.mean[np.where(known, site, 0)]
        return np.where(known & ((labels > 0) | (not self.gap.mixed(self.sites))), labels, drawn)

    def chance(self, points: Array) -> Array:
        return self._drawn_chance(points, self.switch.between(points, _FAR))

    def moments(self, points: Array) -> tuple[Array, Array]:
        (ordinary, ordinary_std), (far, far_std) = self.ordinary.moments(points), self.far.moments(points)
        chance = self.chance(points)
        jump = np.sqrt(chance * (1 - chance)) * np.abs(far - ordinary) * ~self.is_clear(chance)
        return self._join(ordinary, far, chance), np.hypot(np.where(chance > 0.5, far_std, ordinary_std), jump)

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
        return ((self.chance(points) > 0.5) == is_far) & (self.far if is_far else self.ordinary).alongside(
            point, points
        )

    def near(self, point: Array) -> Surrogate:
        return (self.far if self.chance(point[None])[0] > 0.5 else self.ordinary).near(point)

    def belief(self, points: Array, references: int = 0) -> Belief:
        return _CliffBelief(self, points, references)


class _CliffBelief(Belief):
    def __init__(self, model: Cliff, points: Array, references: int) -> None:
        self._model, self._points, self._switch = model, points, model.switch.belief(points)
        self._ordinary, self._far = model.ordinary.belief(points, references), model.far.belief(points, references)
        self._known = model._drawn_chance(points, np.full(len(points), np.nan))
        self._update()
        self.mean = model._join(self._ordinary.mean, self._far.mean, self._chance)

    def _update(self) -> None:
        self._chance = np.where(np.isnan(self._known), self._switch.between(_FAR), self._known)

    def _mix(self, ordinary: Array, far: Array) -> Array:
        return (1 - self._chance) * ordinary + self._chance * far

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
        return self._model.is_clear(self._chance) & np.where(
            self._chance > 0.5, self._far.certain(), self._ordinary.certain()
        )


@dataclass(frozen=True)
class Stray(Regimes):
    """One wild run, which may be a placeholder. It is set aside; but if nothing else was run there, it is avoided."""

    name, switch_likelihood = "stray", Side()
    labels = Cliff.labels

    def _join(self, ordinary: Array, far: Array, chance: Array) -> Array:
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
        return self.ordinary.certain(points) & (self.gap.mixed(self.sites) | (self.chance(points) < 0.25))

    def near(self, point: Array) -> Surrogate:
        return self.ordinary.near(point)

    def belief(self, points: Array, references: int = 0) -> Belief:
        return self.ordinary.belief(points, references)


@dataclass(frozen=True)
class Hazard(Regimes):
    """Any run may be a far one, with a chance that depends on the setting. The mean counts them in full."""

    name, switch_likelihood = "hazard", Binary()

    @classmethod
    def labels(cls, sites: Sites, gap: Gap) -> Sites:
        return Sites.of(sites.x, sites.site, gap.beyond(sites.runs).astype(float))

    def _join(self, ordinary: Array, far: Array, chance: Array) -> Array:
        ordinary, far = self._sided(ordinary, far)
        return ordinary + chance * (far - ordinary)

    def moments(self, points: Array) -> tuple[Array, Array]:
        (ordinary, ordinary_std), (far, far_std) = self.ordinary.moments(points), self.far.moments(points)
        chance, chance_std = self.switch.moments(self._switch_points(points))
        parts = (1 - chance) * ordinary_std, chance * far_std, chance_std * (far - ordinary)
        return self._join(ordinary, far, chance), np.hypot.reduce(parts)

    def interval(self, points: Array, level: float) -> tuple[Array, Array]:
        """The three parts' intervals, added in squares on each side of the mean."""
        ordinary, far, chance = self.ordinary.mean(points), self.far.mean(points), self.chance(points)
        moves = [
            (1 - chance) * (self.ordinary.interval(points, level) - ordinary),
            chance * (self.far.interval(points, level) - far),
            np.sort((self.switch.interval(self._switch_points(points), level) - chance) * (far - ordinary), axis=0),
        ]
        mean, (down, up) = self._join(ordinary, far, chance), np.hypot.reduce(moves)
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
        return Sites.of(np.zeros_like(sites.x[:1]), np.zeros_like(sites.site), gap.beyond(sites.runs).astype(float))

    def _switch_points(self, points: Array) -> Array:
        return np.zeros_like(points)


def _normal_between(bounds: Bounds, mean: Array, std: Array) -> Array:
    low, high = bounds
    under_high = np.ones(len(mean)) if high is None else ndtr((high - mean) / std)
    return under_high if low is None else under_high - ndtr((low - mean) / std)


class _HazardBelief(Belief):
    """Takes the mean response as normal. The far surface is taken as known, since it counts only by a small chance."""

    def __init__(self, model: Hazard, points: Array, references: int) -> None:
        self._ordinary = model.ordinary.belief(points, references)
        self._switch = model.switch.belief(model._switch_points(points), references)
        chance, far = self._switch.mean, model.far.mean(points)
        self.mean, self._unit = model._join(self._ordinary.mean, far, chance), model.sites.spread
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


REGIMES: dict[str, type[Regimes]] = {kind.name: kind for kind in (Cliff, Stray, Hazard, SteadyHazard)}


def kind_of(sites: Sites, gap: Gap) -> type[Regimes]:
    """What the far runs are.

    They are ``huge`` if a single one outweighs all differences between the others. No study could then measure a chance
    of them that is worth taking, so a region where they occur is a cliff, even if they do not always occur there.
    """
    beyond, mixed = gap.beyond(sites.runs), gap.mixed(sites)
    huge = gap.width(sites) / len(beyond) > np.ptp(sites.runs[~beyond]) > 0
    if beyond.sum() == 1 and (huge or not mixed):
        return Stray
    if not mixed and (beyond.sum() < _FEWEST_DISASTERS or (gap.far_counts(sites) > 1).any()):
        return Cliff
    if mixed and not huge:
        return Hazard
    where = Failures(sites.x[sites.site], beyond)
    return Cliff if where.avoidable else SteadyHazard if huge and not where.located else Hazard


def main_surface(model: Surrogate) -> Mixture:
    """The smooth surface of the ordinary runs."""
    while isinstance(model, Regimes):
        model = model.ordinary
    assert isinstance(model, Mixture)
    return model


def beyond_any_gap(model: Surrogate, runs: Array) -> np.ndarray:
    """Whether each run is one that `main_surface` leaves out."""
    if isinstance(model, Regimes):
        return model.gap.beyond(runs) | beyond_any_gap(model.ordinary, runs)
    return np.zeros(len(runs), bool)

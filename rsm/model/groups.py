"""Runs that fall into two groups: each group has a surface, and a gate says which one a run joins."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri

from rsm.checks import Array
from rsm.model.ensemble import Ensemble, EnsemblePrediction
from rsm.model.gate import Gate
from rsm.model.splits import Split, wide_splits
from rsm.model.surrogate import Bounds, Part, Paths, Prediction, Surrogate
from rsm.observe.likelihoods.base import TAIL, Estimate
from rsm.observe.likelihoods.binary import exact_interval
from rsm.observe.sites import SAME, Sites

_CHECKED = 2  # far sites that must repeat themselves before a cliff is taken for one
_BESIDE_STRAY = 0.25  # the chance of its side, from which a point counts as beside a wild run


@dataclass(frozen=True)
class TwoGroups(Surrogate):
    """The mean response is ordinary + p × (far − ordinary), where p is the gate's chance of a far run.

    A ``stray`` is one wild run, which may be a placeholder. It is set aside, so p is 0. But if nothing else was run
    there, the gate keeps an answer away from it.
    """

    sites: Sites
    split: Split
    ordinary: Surrogate
    far: Surrogate
    gate: Gate
    stray: bool = False

    @property
    def kind(self) -> str:
        """What the far runs are, as the findings name it."""
        return (
            "stray"
            if self.stray
            else {"sharp": "cliff", "varying": "hazard", "steady": "steady hazard"}[self.gate.kind]
        )

    @property
    def main(self) -> Ensemble:
        return self.ordinary.main

    @property
    def deterministic(self) -> bool:
        return self.sites.deterministic

    @cached_property
    def is_mixed(self) -> bool:
        """Whether some setting has given runs of both groups."""
        return self.split.mixed(self.sites)

    @cached_property
    def _repeats_itself(self) -> bool:
        """Whether replicates show that the setting, and not chance, decides the side."""
        checked = int(np.sum(self.far.sites.count > 1))
        return not self.is_mixed and checked >= min(_CHECKED, len(self.far.sites.x))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.gate.ensemble.sites.x)

    def known_or(self, points: Array, chance: Array) -> Array:
        """At a site the side of a cliff is known, which the gate's normal approximation blurs."""
        if not self.gate.sharp:
            return chance
        distance, site = self._tree.query(points, p=np.inf, distance_upper_bound=SAME)
        known = np.isfinite(distance)
        labels = self.gate.ensemble.sites.mean[np.where(known, site, 0)]
        return np.where(known & ((labels > 0) | (not self.is_mixed)), labels, chance)

    def far_chance(self, points: Array) -> Array:
        """The probability that a run is a far one."""
        return self.known_or(points, self.gate.ensemble.mean(points))

    def sided(self, ordinary: Array, far: Array) -> tuple[Array, Array]:
        """Each surface kept to its side of the split, wherever it is extrapolated."""
        threshold, side = self.split
        return side * np.minimum(side * ordinary, side * threshold), side * np.maximum(side * far, side * threshold)

    def join(self, ordinary: Array, far: Array, chance: Array) -> Array:
        """The mean response. At a cliff it is that of the likelier side: an average of the two would suit neither."""
        if self.stray:
            return ordinary
        ordinary, far = self.sided(ordinary, far)
        return np.where(chance > 0.5, far, ordinary) if self.gate.sharp else ordinary + chance * (far - ordinary)

    def at(self, points: Array) -> Prediction:
        return (_AtCliff if self.gate.sharp or self.stray else _AtHazard)(self, points)

    def mean(self, points: Array) -> Array:
        return self.join(self.ordinary.mean(points), self.far.mean(points), self.far_chance(points))

    def paths(self, count: int, rng: np.random.Generator, hidden: bool = False) -> Paths:
        ordinary = self.ordinary.paths(count, rng, hidden)
        if self.stray:
            return ordinary
        far, gate = self.far.paths(count, rng), self.gate.ensemble.paths(count, rng)
        return lambda points: self.join(ordinary(points), far(points), self.known_or(points, gate(points)))

    def estimate(self, point: Array, fresh: Array) -> Estimate:
        """Unless the side is known to be fixed, the chance of a far run has Clopper and Pearson's interval.

        Its effect and each side's own interval add in squares on each side of the mean (Zou and Donner 2008).
        """
        beyond = self.split.beyond(fresh)
        share = float(beyond.mean())
        if (self._repeats_itself and share in (0, 1)) or (self.stray and not share):
            return (self.far if share else self.ordinary).estimate(point, fresh)
        levels, below, above = [], [], []
        for part, runs in ((self.ordinary, fresh[~beyond]), (self.far, fresh[beyond])):
            found = part.estimate(point, runs) if len(runs) else Estimate(*[float(part.sites.runs.mean())] * 4)
            levels.append(found.mean)
            below.append(len(runs) / len(fresh) * (found.mean - found.lower))
            above.append(len(runs) / len(fresh) * (found.upper - found.mean))
        down, up = sorted((levels[1] - levels[0]) * (end - share) for end in exact_interval(beyond))
        mean = float(fresh.mean())
        lower, upper = mean - float(np.hypot.reduce([*below, down])), mean + float(np.hypot.reduce([*above, up]))
        return Estimate(mean, (upper - lower) / (2 * float(ndtri(1 - TAIL))), lower, upper)

    def updated(self, sites: Sites) -> "TwoGroups | None":
        split, beyond = self.split, self.split.beyond(sites.runs)
        sides = [other.beyond(sites.runs) == beyond for other in wide_splits(sites)]
        if not any(same.all() or not same.any() for same in sides) or split.is_stray(sites) != self.stray:
            return None
        gate = self.gate.updated(split.labels(sites), self.stray or split.is_huge(sites))
        ordinary = gate and self.ordinary.updated(sites.where(~beyond))
        far = ordinary and self.far.updated(sites.where(beyond))
        return replace(self, sites=sites, ordinary=ordinary, far=far, gate=gate) if gate and ordinary and far else None

    def suspects(self) -> Array:
        unchecked = self.far.sites.x[self.far.sites.count == 1]
        return np.vstack(
            [unchecked[: 0 if self._repeats_itself or self.is_mixed else _CHECKED], self.ordinary.suspects()]
        )

    def _side(self, point: Array) -> Surrogate:
        return self.far if self.kind == "cliff" and self.far_chance(point[None])[0] > 0.5 else self.ordinary

    def alongside(self, point: Array, points: Array) -> np.ndarray:
        side = self._side(point)
        same_side = self.kind != "cliff" or (self.far_chance(points) > 0.5) == (side is self.far)
        return same_side & side.alongside(point, points)

    def near(self, point: Array) -> Surrogate:
        return self._side(point).near(point) if self.gate.sharp or self.stray else self


class _OfTwoGroups(Prediction):
    def __init__(self, model: TwoGroups, points: Array) -> None:
        self._model, self._points = model, points
        self._ordinary, self._far = model.ordinary.at(points), model.far.at(points)
        self._gate = model.gate.ensemble.at(points)

    @cached_property
    def _chance(self) -> Array:
        return (not self._model.stray) * self._model.known_or(self._points, self._gate.mean)

    @cached_property
    def mean(self) -> Array:
        return self._model.join(self._ordinary.mean, self._far.mean, self._chance)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        ordinary, far, gate = (part.sample(count, rng) for part in (self._ordinary, self._far, self._gate))
        return self._model.join(ordinary, far, self._model.known_or(self._points, gate))


def _scaled(parts: list[Part], gain: Array | float, reach: Array | float) -> list[Part]:
    return [Part(part.prediction, gain * part.gain, reach * part.reach) for part in parts]


class _AtCliff(_OfTwoGroups):
    """A point lies on one side or the other."""

    def _likelier(self, ordinary: Array | bool, far: Array | bool) -> Array:
        return np.where(self._chance > 0.5, far, ordinary)

    @cached_property
    def _side_is_known(self) -> np.ndarray:
        return np.minimum(self._chance, 1 - self._chance) < TAIL

    @cached_property
    def std(self) -> Array:
        jump = np.sqrt(self._chance * (1 - self._chance)) * np.abs(self._far.mean - self._ordinary.mean)
        return np.hypot(self._likelier(self._ordinary.std, self._far.std), jump * ~self._side_is_known)

    @cached_property
    def run_std(self) -> Array:
        return self._likelier(self._ordinary.run_std, self._far.run_std)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Each end lies on its own side of the split, unless that side is less likely than the tail."""
        ordinary, far = self._model.sided(np.array(self._ordinary.interval(level)), np.array(self._far.interval(level)))
        (inner, outer), tail = (0, 1) if self._model.split.side > 0 else (1, 0), (1 - level) / 2
        ends = (
            np.where(self._chance > 1 - tail, far[inner], ordinary[inner]),
            np.where(self._chance > tail, far[outer], ordinary[outer]),
        )
        return ends[inner], ends[outer]

    def chance(self, bounds: Bounds) -> Array:
        """A side that lies wholly outside the bounds has none."""
        (low, high), (threshold, side) = bounds, self._model.split
        reach_above, reach_below = high is None or high > threshold, low is None or low < threshold
        reach_far, reach_ordinary = (reach_above, reach_below) if side > 0 else (reach_below, reach_above)
        of_ordinary = (1 - self._chance) * self._ordinary.chance(bounds) * reach_ordinary
        return of_ordinary + self._chance * self._far.chance(bounds) * reach_far

    def parts(self, like: int | None = None) -> list[Part]:
        is_far = self._chance > 0.5 if like is None else self._chance[like] > 0.5
        ordinary = [] if np.all(is_far) else _scaled(self._ordinary.parts(like), 1.0 * ~is_far, 1 - self._chance)
        return ordinary + (_scaled(self._far.parts(like), 1.0 * is_far, self._chance) if np.any(is_far) else [])

    @property
    def edges(self) -> list[EnsemblePrediction]:
        return [self._gate] * (not self._model.stray) + [*self._ordinary.edges]

    @cached_property
    def clear(self) -> np.ndarray:
        on_its_side = self._side_is_known & self._likelier(self._ordinary.clear, self._far.clear)
        if self._model.stray and not self._model.is_mixed:
            return on_its_side & (self._model.known_or(self._points, self._gate.mean) < _BESIDE_STRAY)
        return on_its_side


class _AtHazard(_OfTwoGroups):
    """Any run may be a far one, and the mean counts them in full. The three surfaces' errors add in squares."""

    @cached_property
    def _jump(self) -> Array:
        return self._far.mean - self._ordinary.mean

    @cached_property
    def std(self) -> Array:
        chance = self._chance
        return np.hypot.reduce([(1 - chance) * self._ordinary.std, chance * self._far.std, self._gate.std * self._jump])

    @cached_property
    def run_std(self) -> Array:
        chance = self._chance
        within = np.sqrt(1 - chance) * self._ordinary.run_std, np.sqrt(chance) * self._far.run_std
        return np.hypot.reduce([*within, np.sqrt(chance * (1 - chance)) * self._jump])

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        moves = [
            (1 - self._chance) * (self._ordinary.interval(level) - self._ordinary.mean),
            self._chance * (self._far.interval(level) - self._far.mean),
            np.sort((self._gate.interval(level) - self._chance) * self._jump, axis=0),
        ]
        down, up = np.hypot.reduce(moves)
        return self.mean - down, self.mean + up

    def chance(self, bounds: Bounds) -> Array:
        low, high = bounds
        under_high = np.ones(len(self.mean)) if high is None else ndtr((high - self.mean) / self.std)
        return under_high if low is None else under_high - ndtr((low - self.mean) / self.std)

    def parts(self, like: int | None = None) -> list[Part]:
        """The far surface is taken as known, since it counts only by a small chance."""
        return [*_scaled(self._ordinary.parts(like), 1 - self._chance, 1.0), Part(self._gate, self._jump)]

    @property
    def edges(self) -> list[EnsemblePrediction]:
        return [*self._ordinary.edges]

    @property
    def clear(self) -> np.ndarray | bool:
        return self._ordinary.clear


def set_aside(model: Surrogate, runs: Array) -> np.ndarray:
    """Whether each run is one that `Surrogate.main` leaves out."""
    if isinstance(model, TwoGroups):
        return model.split.beyond(runs) | set_aside(model.ordinary, runs)
    return np.zeros(len(runs), bool)

"""What all models with a gap share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from rsm.checks import Array
from rsm.model.mixture import Mixture
from rsm.model.regimes.gaps import Gap, kind_of, wide_gaps
from rsm.model.surrogate import Path, Surrogate
from rsm.observe.likelihoods.base import TAIL, Estimate
from rsm.observe.likelihoods.binary import Binary, exact_interval
from rsm.observe.sites import Sites

_CHECKED = 2  # far sites that must repeat themselves before a cliff is taken for one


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
    def join(self, ordinary: Array, far: Array, chance: Array) -> Array:
        """The mean response, given values of the two surfaces and of the switch."""

    def switch_points(self, points: Array) -> Array:
        """Where the switch is asked about some points."""
        return points

    def chance(self, points: Array) -> Array:
        """The probability that a run is a far one."""
        return self.switch.mean(self.switch_points(points))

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
        return self.join(self.ordinary.mean(points), self.far.mean(points), self.chance(points))

    def sample(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        ordinary, far = self.ordinary.sample(points, count, rng), self.far.sample(points, count, rng)
        chance = self.switch.sample(self.switch_points(points), count, rng)
        return self.join(ordinary, far, self.known_or(points, chance))

    def known_or(self, points: Array, drawn: Array) -> Array:
        """The chance of the far side where that is known for sure, and elsewhere what is given."""
        return drawn

    def paths(self, count: int, rng: np.random.Generator) -> list[Path]:
        def joined(ordinary: Path, far: Path, switch: Path) -> Path:
            def path(points: Array) -> Array:
                chance = self.known_or(points, switch(self.switch_points(points)))
                return self.join(ordinary(points), far(points), chance)

            return path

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
        return Estimate(mean, (upper - lower) / (2 * float(ndtri(1 - TAIL))), lower, upper)

    def condition(self, sites: Sites) -> "Regimes | None":
        beyond = self.gap.beyond(sites.runs)
        still_wide = any((gap.beyond(sites.runs) == beyond).all() for gap in wide_gaps(sites))
        if not still_wide or kind_of(sites, self.gap) != self.name:
            return None
        ordinary, far = self.ordinary.condition(sites.where(~beyond)), self.far.condition(sites.where(beyond))
        switch = self.switch.condition(self.labels(sites, self.gap))
        if ordinary is None or far is None or switch is None:
            return None
        return replace(self, sites=sites, ordinary=ordinary, far=far, switch=switch)

    def sharpened(self) -> "Regimes":
        return replace(self, ordinary=self.ordinary.sharpened(), far=self.far.sharpened())

    def doubtful(self) -> Array:
        settled = self._repeats_itself or self.gap.mixed(self.sites)
        unchecked = self.far.sites.x[self.far.sites.count == 1][: 0 if settled else _CHECKED]
        return np.vstack([unchecked, self.ordinary.doubtful()])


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

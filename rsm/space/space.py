"""Named factors, and the points on the unit cube that stand for their settings."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from rsm.checks import Array
from rsm.errors import InputError
from rsm.space.design import orthogonal_lhs
from rsm.space.factors import Factor, axis_of
from rsm.space.sampling import cloud, sobol_points

MAX_FACTORS = 60
FEW_FACTORS = 6
"""With more, no budget covers the space or pays for every product of two factors."""

_ROUNDING = 1e-9  # of a range: what a trip to natural units and back may change
_ON_BOUND = 0.002  # of a range: closer to an end than the search for an optimum resolves
_OVERHANG = 0.25  # of a range: how far outside it a model's extrapolation still means something

Factors = Mapping[str, Factor | tuple[float, float]]
Region = Mapping[str, tuple[float, float]]
Setting = dict[str, float]


class Space:
    """Named factors, in order. Points are arrays whose last axis runs over the factors; a box is two corners."""

    def __init__(self, factors: Factors) -> None:
        if not isinstance(factors, Mapping) or not factors:
            raise InputError(f"factors must map at least one name to its bounds, as {{'x': (0, 1)}}; got {factors!r}")
        if len(factors) > MAX_FACTORS:
            raise InputError(f"{len(factors)} factors are past the limit of {MAX_FACTORS}; hold some of them fixed")
        self.factors = {name: _as_factor(name, bounds) for name, bounds in factors.items()}
        self.axes = {name: axis_of(factor) for name, factor in self.factors.items()}
        self.names = list(self.factors)
        self.whole = np.array([np.zeros(len(self.names)), np.ones(len(self.names))])
        self.middle = self.whole.mean(0)

    def __len__(self) -> int:
        return len(self.factors)

    def index(self, name: str) -> int:
        """The position of a factor."""
        if name not in self.names:
            raise InputError(f"there is no factor {name!r}; choose from {', '.join(self.names)}")
        return self.names.index(name)

    def to_unit(self, points: Any) -> Array:
        """Natural units to the unit cube."""
        points = np.asarray(points, dtype=float)
        return np.stack([f.to_unit(points[..., i]) for i, f in enumerate(self.factors.values())], axis=-1)

    def from_unit(self, unit: Array) -> Array:
        """The unit cube to natural units, neither rounded nor clipped."""
        return np.stack([f.from_unit(unit[..., i]) for i, f in enumerate(self.factors.values())], axis=-1)

    def nearest(self, unit: Array) -> Array:
        """The nearest settings that may be run, in natural units."""
        return np.stack([axis.nearest(unit[..., i]) for i, axis in enumerate(self.axes.values())], axis=-1)

    def snap(self, unit: Array) -> Array:
        """`nearest`, on the unit cube."""
        return self.to_unit(self.nearest(unit))

    def settings(self, unit: Array) -> Setting:
        """One point as a simulator's keyword arguments."""
        values = zip(self.axes.items(), self.nearest(unit), strict=True)
        return {name: axis.argument(value) for (name, axis), value in values}

    def locate(self, settings: Mapping[str, float], base: Array | None = None) -> Array:
        """The point ``base``, by default the middle, with the factors that ``settings`` names moved there."""
        unit = (self.middle if base is None else base).copy()
        for name, value in settings.items():
            position = self.index(name)
            unit[position] = self.factors[name].to_unit(value)
            if not np.isfinite(unit[position]):
                raise InputError(f"factor {name!r}: {value!r} is not on its scale; give a value within its bounds")
        return unit

    def checked(self, label: str, settings: Any) -> Setting:
        """A whole setting that a user gave as ``label``, with exactly its values, if it may be run."""
        if not isinstance(settings, Mapping):
            raise InputError(f"{label} must map each factor to a value, as {{{self.names[0]!r}: 1}}; got {settings!r}")
        if unknown := [name for name in settings if name not in self.factors]:
            raise InputError(f"{label} names {unknown[0]!r}, which is no factor; choose from {', '.join(self.names)}")
        for name, factor in self.factors.items():
            value = settings.get(name)
            if not isinstance(value, Real) or not factor.low <= float(value) <= factor.high:
                raise InputError(
                    f"{label} needs a value of {name!r} from {factor.low:g} to {factor.high:g}, got {value!r}; "
                    "give one, or widen that range"
                )
            if factor.integer and float(value) % 1:
                raise InputError(f"{label} needs a whole number for the integer factor {name!r}, got {value!r}")
        return {name: axis.argument(float(settings[name])) for name, axis in self.axes.items()}

    def runnable(self, unit: Array) -> np.ndarray:
        """Whether each point may be run as it is."""
        return np.abs(self.snap(unit) - unit).max(-1) < _ROUNDING

    def contains(self, unit: Array) -> np.ndarray:
        """Whether each point lies within the bounds."""
        return np.abs(unit - 0.5).max(-1) <= 0.5 + _ROUNDING

    def on_bound(self, point: Array) -> list[str]:
        """The factors that sit at an end of their range."""
        return [name for name, unit in zip(self.names, point, strict=True) if min(unit, 1 - unit) < _ON_BOUND]

    def spread(self, uniform: Array) -> Array:
        """Uniform numbers as runnable points, spread evenly over the settings."""
        return self.snap(np.stack([axis.stretch(uniform[..., i]) for i, axis in enumerate(self.axes.values())], -1))

    def design(self, count: int, seed: int) -> Array:
        """An orthogonal Latin hypercube of runnable points."""
        return self.spread(orthogonal_lhs(count, len(self), seed=seed))

    def sample(self, least: int, rng: np.random.Generator) -> Array:
        """At least so many runnable points that fill the space."""
        return self.spread(sobol_points(least, len(self), rng))

    def neighbours(self, centres: Array, radius: Array | float, count: int, rng: np.random.Generator) -> Array:
        """``count`` runnable points about each centre, (centres × count, d)."""
        return self.snap(cloud(centres, radius, count, rng)).reshape(-1, len(self))

    def around(self, point: Array, reach: float) -> Array:
        """The box that reaches so far each way from a point, within the bounds."""
        ends = [axis.around(unit, reach) for axis, unit in zip(self.axes.values(), point, strict=True)]
        return np.clip(np.transpose(ends), 0, 1)

    def moved(self, centre: Array, targets: Array) -> Array:
        """Runnable points near ``targets``. A factor that is to leave the centre at all does so by a level at least."""
        below, above = self.around(centre, 0)
        up, down = np.maximum(targets, above), np.minimum(targets, below)
        return self.snap(np.select([targets > centre, targets < centre], [up, down], centre))

    def box(self, region: Region | None) -> Array:
        """A region as a box. Factors that it does not name keep their whole range."""
        named = Space(region).factors if region else {}
        lows = self.locate({name: factor.low for name, factor in named.items()}, self.whole[0])
        highs = self.locate({name: factor.high for name, factor in named.items()}, self.whole[1])
        for (name, factor), low, high in zip(self.factors.items(), lows, highs, strict=True):
            if low < -_OVERHANG or high > 1 + _OVERHANG:
                raise InputError(
                    f"the region of {name!r} reaches far outside the runs; "
                    f"keep it within {factor.low:g} to {factor.high:g}"
                )
        return np.array([lows, highs])

    def describe(self) -> dict[str, dict[str, Any]]:
        """Plain data that `restore` reads. Studies and models store it, so it is part of their formats."""
        return {
            name: {"low": factor.low, "high": factor.high, "log": factor.log, "integer": factor.integer}
            for name, factor in self.factors.items()
        }

    @classmethod
    def restore(cls, description: Mapping[str, Mapping[str, Any]]) -> "Space":
        """Undo `describe`."""
        return cls({name: Factor(**fields) for name, fields in description.items()})


def _as_factor(name: str, bounds: Any) -> Factor:
    if not isinstance(name, str):
        raise InputError(f"a factor's name must be text, got {name!r}")
    if isinstance(bounds, Factor):
        return bounds
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise InputError(f"factor {name!r}: give (low, high) or an rsm.Factor, got {bounds!r}")
    try:
        return Factor(*bounds)
    except InputError as error:
        raise InputError(f"factor {name!r}: {error}") from None

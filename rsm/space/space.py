"""Factors, and the map between their natural units and the unit cube."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from rsm.checks import Array
from rsm.errors import InputError

MAX_FACTORS = 30


@dataclass(frozen=True, init=False)
class Factor:
    """The range of one setting. A ``(low, high)`` pair stands for the plain case.

    Parameters
    ----------
    low, high
        The bounds, both included.
    log
        Spread runs evenly over the logarithm, for a range that spans orders of magnitude.
    integer
        Take whole numbers only.
    """

    low: float
    high: float
    log: bool
    integer: bool

    def __init__(self, low: float, high: float, *, log: bool = False, integer: bool = False) -> None:
        if not all(isinstance(bound, Real) and math.isfinite(bound) for bound in (low, high)):
            raise InputError(f"a factor's bounds must be finite numbers, got {low!r} and {high!r}")
        if low >= high:
            raise InputError(f"a factor needs low < high, got {low} and {high}; give the smaller bound first")
        if log and low <= 0:
            raise InputError(f"a log scale needs low > 0, got {low}; raise low or drop log=True")
        if integer and (low != int(low) or high != int(high)):
            raise InputError(f"an integer factor needs whole bounds, got {low} and {high}; round them")
        self.__dict__.update(low=float(low), high=float(high), log=bool(log), integer=bool(integer))

    def to_unit(self, values: Any) -> Array:
        """Map ``low`` to 0 and ``high`` to 1. A value that a log scale cannot hold gives NaN."""
        values = np.asarray(values, dtype=float)
        if self.log:
            return np.log(np.where(values > 0, values, np.nan) / self.low) / math.log(self.high / self.low)
        return (values - self.low) / (self.high - self.low)

    def from_unit(self, unit: Any) -> Array:
        """Undo `to_unit`, without rounding. 0 and 1 give the bounds exactly."""
        unit = np.asarray(unit, dtype=float)
        values = self.low * (self.high / self.low) ** unit if self.log else self.low + unit * (self.high - self.low)
        return np.where(unit == 1, self.high, values)


Factors = Mapping[str, Factor | tuple[float, float]]


class Space:
    """Named factors, in order. Points are arrays whose last axis runs over the factors."""

    def __init__(self, factors: Factors) -> None:
        if not isinstance(factors, Mapping) or not factors:
            raise InputError(f"factors must map at least one name to its bounds, as {{'x': (0, 1)}}; got {factors!r}")
        if len(factors) > MAX_FACTORS:
            raise InputError(f"{len(factors)} factors are past the limit of {MAX_FACTORS}; hold some of them fixed")
        self.factors = {name: _as_factor(name, bounds) for name, bounds in factors.items()}
        self.names = list(self.factors)

    def __len__(self) -> int:
        return len(self.factors)

    def to_unit(self, points: Any) -> Array:
        """Natural units to the unit cube."""
        points = np.asarray(points, dtype=float)
        return np.stack([f.to_unit(points[..., i]) for i, f in enumerate(self.factors.values())], axis=-1)

    def from_unit(self, unit: Array) -> Array:
        """The unit cube to natural units, neither rounded nor clipped."""
        return np.stack([f.from_unit(unit[..., i]) for i, f in enumerate(self.factors.values())], axis=-1)

    def nearest(self, unit: Array) -> Array:
        """The nearest settings that may be run, in natural units: inside the bounds, and whole where they must be."""
        factors = self.factors.values()
        points = np.clip(self.from_unit(np.clip(unit, 0, 1)), [f.low for f in factors], [f.high for f in factors])
        return np.where([f.integer for f in factors], np.round(points), points)

    def snap(self, unit: Array) -> Array:
        """`nearest`, on the unit cube."""
        return self.to_unit(self.nearest(unit))

    def spread(self, uniform: Array) -> Array:
        """Like `snap` for uniform points, but an integer factor's end levels get their full share."""
        unit = uniform.copy()
        for i, factor in enumerate(self.factors.values()):
            if factor.integer:
                low, high = factor.to_unit([factor.low - 0.5, factor.high + 0.5])
                unit[..., i] = low + unit[..., i] * (high - low)
        return self.snap(unit)

    def settings(self, unit: Array) -> dict[str, float]:
        """One point as a simulator's keyword arguments: built-in floats and ints."""
        values = zip(self.factors.items(), self.nearest(unit), strict=True)
        return {name: int(value) if factor.integer else float(value) for (name, factor), value in values}

    def index(self, name: str) -> int:
        """The position of a factor."""
        if name not in self.names:
            raise InputError(f"there is no factor {name!r}; choose from {', '.join(self.names)}")
        return self.names.index(name)

    def locate(self, settings: Mapping[str, float], base: Array) -> Array:
        """The point ``base`` of the unit cube, with the factors that ``settings`` names moved there."""
        unit = base.copy()
        for name, value in settings.items():
            position = self.index(name)
            unit[position] = self.factors[name].to_unit(value)
            if not np.isfinite(unit[position]):
                raise InputError(f"factor {name!r}: {value!r} is not on its scale; give a value within its bounds")
        return unit

    def describe(self) -> dict[str, dict[str, Any]]:
        """Plain data that `restore` reads."""
        return {name: dict(vars(factor)) for name, factor in self.factors.items()}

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

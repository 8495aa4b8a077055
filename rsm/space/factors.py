"""A factor as users declare it, and a class for each kind of factor."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from rsm.checks import Array
from rsm.errors import InputError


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


class RealAxis:
    """A factor that takes any number in its range. ``unit`` is always a position on [0, 1], one for each point."""

    def __init__(self, factor: Factor) -> None:
        self.factor = factor

    def nearest(self, unit: Array) -> Array:
        """The nearest values that may be run, in natural units."""
        return np.clip(self.factor.from_unit(np.clip(unit, 0, 1)), self.factor.low, self.factor.high)

    def stretch(self, uniform: Array) -> Array:
        """Positions whose `nearest` values each get their fair share of uniform numbers."""
        return uniform

    def around(self, unit: float, reach: float) -> tuple[float, float]:
        """The ends of a neighbourhood, which may pass the bounds."""
        return unit - reach, unit + reach

    def argument(self, value: float) -> float:
        """One value as the simulator gets it."""
        return float(value)

    def column(self, values: Array) -> np.ndarray:
        """Stored values as the table of runs shows them."""
        return values


class IntegerAxis(RealAxis):
    """A factor that takes whole numbers."""

    def nearest(self, unit: Array) -> Array:
        return np.round(super().nearest(unit))

    def stretch(self, uniform: Array) -> Array:
        low, high = self.factor.to_unit([self.factor.low - 0.5, self.factor.high + 0.5])
        return low + uniform * (high - low)

    def around(self, unit: float, reach: float) -> tuple[float, float]:
        """At least a level each way."""
        value = self.factor.from_unit(unit)
        below, above = self.factor.to_unit([value - 1, value + 1])
        return np.fmin(unit - reach, below), np.fmax(unit + reach, above)

    def argument(self, value: float) -> float:
        """An earlier table may hold a fraction, which stays as it was run."""
        return int(value) if value == round(value) else float(value)

    def column(self, values: Array) -> np.ndarray:
        return values.astype(int) if (np.round(values) == values).all() else values


def axis_of(factor: Factor) -> RealAxis:
    """The kind that a declaration stands for."""
    return IntegerAxis(factor) if factor.integer else RealAxis(factor)

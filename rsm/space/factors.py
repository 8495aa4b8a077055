"""Factors as users declare them, and a class for each kind of factor."""

import itertools
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from rsm.checks import Array
from rsm.errors import InputError

MAX_LEVELS = 100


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


class Fidelity(Factor):
    """A factor such as run length, whose high end is the truth. The answer is for that end.

    Lower values are cheaper, noisier and perhaps biased, and the search uses them where they teach more for their cost.
    The parameters are those of `Factor`.
    """


@dataclass(frozen=True, init=False)
class Choice:
    """A setting that takes one of a few values. The simulator and the results get the values themselves.

    Parameters
    ----------
    values
        The levels: strings, numbers or booleans.
    ordered
        Whether neighbours in the list are more alike than others, as small, medium and large are.
    """

    values: tuple[Any, ...]
    ordered: bool

    def __init__(self, values: Iterable[Any], *, ordered: bool = False) -> None:
        if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
            raise InputError(f"a choice takes a list of its levels, as ['fifo', 'urgent']; got {values!r}")
        given = list(itertools.islice(values, MAX_LEVELS + 1))
        if len(given) > MAX_LEVELS:
            raise InputError(f"a choice is past the limit of {MAX_LEVELS} levels; drop some, or use an integer factor")
        if len(given) < 2:
            raise InputError(f"a choice needs two levels at least, got {given!r}; a plain value holds a factor fixed")
        if odd := [value for value in given if value is None or not is_plain(value)]:
            raise InputError(
                f"a level must be a string, a finite number or a boolean, got {odd[0]!r}; "
                "choose among names, and look the object up in the simulator"
            )
        levels = tuple(map(built_in, given))
        for first, second in itertools.combinations(levels, 2):
            if first == second or str(first).strip() == str(second).strip():  # a file could not tell them apart
                raise InputError(f"the levels {first!r} and {second!r} are the same; list each once")
        self.__dict__.update(values=levels, ordered=bool(ordered))


def is_plain(value: Any) -> bool:
    """Whether a value is a string, a finite number, a boolean or ``None``, which a study can store."""
    value = value.item() if isinstance(value, np.generic) else value
    return value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def built_in(value: Any) -> Any:
    """A plain value as it will come back from the store."""
    return json.loads(json.dumps(value.item() if isinstance(value, np.generic) else value))


class RealAxis:
    """A factor that takes any number in its range.

    Arrays hold each value's *code*, which lies on ``scale``: a number is its own code, and a level has its position.
    ``unit`` is always a position on [0, 1], one for each point.
    """

    count: float = math.inf
    """How many values it takes."""
    labelled = False
    """Whether those are a choice's levels."""
    levels = 0
    """How many of them have no order."""

    def __init__(self, scale: Factor) -> None:
        self.scale = scale

    def nearest(self, unit: Array) -> Array:
        """The codes of the nearest values that may be run."""
        return np.clip(self.scale.from_unit(np.clip(unit, 0, 1)), self.scale.low, self.scale.high)

    def stretch(self, uniform: Array) -> Array:
        """Positions whose `nearest` values each get their fair share of uniform numbers."""
        return uniform

    def around(self, unit: float, reach: float) -> tuple[float, float]:
        """The ends of a neighbourhood, which may pass the bounds."""
        return unit - reach, unit + reach

    def code(self, value: Any) -> float:
        """NaN for a value of another kind."""
        return float(value) if isinstance(value, (float, int, Real)) else math.nan  # the first two are quick

    def argument(self, code: float) -> Any:
        """One value as the simulator gets it."""
        return float(code)

    def values(self, codes: Array) -> np.ndarray:
        """Many values, as a table shows them."""
        return codes

    @property
    def extent(self) -> str:
        """The values in words."""
        return f"from {self.scale.low:g} to {self.scale.high:g}"


class IntegerAxis(RealAxis):
    """A factor that takes whole numbers."""

    def __init__(self, scale: Factor) -> None:
        super().__init__(scale)
        self.count = int(scale.high - scale.low) + 1

    def nearest(self, unit: Array) -> Array:
        return np.round(super().nearest(unit))

    def stretch(self, uniform: Array) -> Array:
        low, high = self.scale.to_unit([self.scale.low - 0.5, self.scale.high + 0.5])
        return low + uniform * (high - low)

    def around(self, unit: float, reach: float) -> tuple[float, float]:
        """At least a level each way."""
        value = self.scale.from_unit(unit)
        below, above = self.scale.to_unit([value - 1, value + 1])
        return np.fmin(unit - reach, below), np.fmax(unit + reach, above)

    def argument(self, code: float) -> Any:
        """An earlier table may hold a fraction, which stays as it was run."""
        return int(code) if code == round(code) else float(code)

    def values(self, codes: Array) -> np.ndarray:
        return codes.astype(int) if (np.round(codes) == codes).all() else codes


class FidelityAxis(RealAxis):
    """An answer has the high end, so that is the only `nearest` value. A search may also run the lower ``rungs``."""

    count = 1

    def __init__(self, scale: Factor) -> None:
        super().__init__(scale)
        self.trial = IntegerAxis(scale) if scale.integer else RealAxis(scale)
        # Cost and noise mostly go by powers of a run's length, so the middle rung is a geometric mean.
        middle = math.sqrt(scale.low * scale.high) if scale.low > 0 else (scale.low + scale.high) / 2
        self.rungs = np.unique(scale.to_unit(self.trial.nearest(scale.to_unit([scale.low, middle, scale.high]))))

    def nearest(self, unit: Array) -> Array:
        return np.full(np.shape(unit), self.scale.high)

    def around(self, unit: float, reach: float) -> tuple[float, float]:
        return 0, 1

    def argument(self, code: float) -> Any:
        return self.trial.argument(code)

    def values(self, codes: Array) -> np.ndarray:
        return self.trial.values(codes)


class OrderedAxis(IntegerAxis):
    """A choice whose levels lie evenly along a line."""

    labelled = True

    def __init__(self, choice: Choice) -> None:
        super().__init__(Factor(0, len(choice.values) - 1, integer=True))
        self._values, self._codes = choice.values, {value: code for code, value in enumerate(choice.values)}

    def code(self, value: Any) -> float:
        return self._codes.get(value, math.nan) if is_plain(value) else math.nan

    def argument(self, code: float) -> Any:
        return self._values[round(code)]

    def values(self, codes: Array) -> np.ndarray:
        return as_column(self._values)[np.round(codes).astype(int)]

    @property
    def extent(self) -> str:
        return f"among {', '.join(map(repr, self._values))}"


class ChoiceAxis(OrderedAxis):
    """A choice of which every level neighbours every other."""

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        self.levels = len(choice.values)

    def around(self, unit: float, reach: float) -> tuple[float, float]:
        return 0, 1


def as_column(values: Sequence[Any]) -> np.ndarray:
    """Plain values as an array that keeps them as they are: text and mixed kinds stay objects."""
    kinds = set(map(type, values))
    return np.array(values, dtype=None if kinds <= {int, float} or kinds == {bool} else object)


def axis_of(factor: Factor | Choice) -> RealAxis:
    """The kind that a declaration stands for."""
    if isinstance(factor, Choice):
        return OrderedAxis(factor) if factor.ordered else ChoiceAxis(factor)
    if isinstance(factor, Fidelity):
        return FidelityAxis(factor)
    return IntegerAxis(factor) if factor.integer else RealAxis(factor)

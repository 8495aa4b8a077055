"""Checks of single arguments. Each returns the value as a built-in type, or says what is wrong with it."""

import math
import numbers
from collections.abc import Iterable


def number(name: str, value: object, low: float, high: float = math.inf, *, ends: str = "[]") -> float:
    """Require a finite number from `low` to `high`; `ends` has the interval's brackets, such as ``"(]"``."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(result := float(value)):
        above = result >= low if ends[0] == "[" else result > low
        below = result <= high if ends[1] == "]" else result < high
        if above and below:
            return result
    interval = f"{ends[0]}{low:g}, {high:g}{ends[1] if math.isfinite(high) else ')'}"
    raise ValueError(f"{name} must be a finite number in {interval}, got {value!r}; choose one in that range")


def whole(name: str, value: object, low: int, high: float = math.inf) -> int:
    """Require a whole number from `low` to `high`."""
    is_whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value).is_integer()
    if is_whole and low <= (result := int(value)) <= high:  # type: ignore[call-overload]
        return result
    limits = f"from {low} to {high:,}" if math.isfinite(high) else f"of {low} or more"
    raise ValueError(f"{name} must be a whole number {limits}, got {value!r}; choose one in that range")


def choice(name: str, value: object, options: Iterable[str]) -> str:
    """Require one of `options`."""
    options = list(options)
    if isinstance(value, str) and value in options:
        return str(value)
    raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(map(repr, options))}")

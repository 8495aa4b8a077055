"""Numbers and settings as the summary words them."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rsm.findings.findings import Answer, Constrained, Figure, Findings, Ranked
from rsm.model.surrogate import Bounds
from rsm.space.coding import Setting
from rsm.space.factors import Factor

_USUALLY, _BY_EDGE = 1e3, 1e6  # parts of a range that are shown; beside a jump, rounding could cross it


class Section(NamedTuple):
    """A heading, rows of a name and a value, and sentences, with a paragraph on each line."""

    title: str
    rows: Sequence[tuple[str, str]]
    text: str


def number(value: float, resolution: float) -> str:
    """``value`` with enough digits to show a change of ``resolution``, and at least three."""
    if not value or not resolution:
        return f"{value:.6g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(resolution)) + 1
    return f"{float(f'{value:.{min(max(digits, 3), 15)}g}'):.15g}"


def percent(share: float) -> str:
    """A share, never rounded to certainty."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    """So many of something."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def estimate(figure: Answer | Constrained | Figure | Ranked, lead: str = "95% interval ") -> str:
    """A mean with its interval, to the digits that the interval leaves meaningful."""
    low, high = figure.interval
    mean, lower, upper = (number(value, (high - low) / 10) for value in (figure.mean, low, high))
    return mean if lower == upper else f"{mean} ({lead}{lower} to {upper})"


def limits(bounds: Bounds) -> str:
    """What a constrained response must be."""
    sides = zip(("at least", "at most"), bounds, strict=True)
    return " and ".join(f"{word} {bound:g}" for word, bound in sides if bound is not None)


def shown(found: Findings, name: str, value: Any) -> str:
    """A factor's value, to a small part of its range. A level is in quotes if it would not be seen whole without."""
    factor = found.factors.get(name)
    if not isinstance(factor, Factor):
        plain = not isinstance(value, str) or (value and value == value.strip() and value.isprintable())
        return str(value) if plain else json.dumps(value, ensure_ascii=False)
    if factor.integer:
        return str(round(value))
    advised = filter(None, (found.optimum, found.safer))
    is_by_edge = any((setting.by_cliff or setting.jumps) and value == setting.x[name] for setting in advised)
    return number(value, (value if factor.log else factor.high - factor.low) / (_BY_EDGE if is_by_edge else _USUALLY))


def roundest(value: float, low: float, high: float) -> str:
    """``value`` with as few digits as keep it between two bounds, and at least two."""
    rounded = (float(f"{near:.{digits}g}") for digits in range(2, 16) for near in (value, (low + high) / 2))
    return f"{next((each for each in rounded if low <= each <= high), value):.15g}"


def listed(found: Findings, x: Setting) -> str:
    """A setting in one line, without the fixed values."""
    return ", ".join(f"{name} {shown(found, name, value)}" for name, value in x.items() if name in found.factors)

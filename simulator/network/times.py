"""How long things take, and values that follow the clock."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simulator import _checks

MAX_STEPS, MAX_TRACE = 100_000, 10_000_000

# A continuous distribution is kept as its quantiles at chances that are evenly spaced in log odds. They reach one in
# 10¹⁰ on each side, and a straight line between two of them is right to about 10⁻⁴.
LOG_ODDS, QUANTILES = 23.0, 2048
_RAREST = 1 / (1 + np.exp(LOG_ODDS))


@dataclass(frozen=True, init=False)
class Schedule:
    """A value that changes in steps: a station's servers, or a rate of arrivals.

    Parameters
    ----------
    steps : mapping
        The value from each time on. The first time is 0.
    period : float, optional
        The steps are repeated with this period. Without one, the last value holds for good.
    """

    times: tuple[float, ...]
    values: tuple[float, ...]
    period: float | None

    def __init__(self, steps: Mapping[float, float], period: float | None = None) -> None:
        if not isinstance(steps, Mapping) or 0 not in steps:
            raise ValueError("a Schedule needs a mapping from times to values that starts at 0; write {0: 5, 8: 9}")
        if len(steps) > MAX_STEPS:
            raise ValueError(f"a Schedule has at most {MAX_STEPS:,} steps, got {len(steps):,}; use fewer, or a period")
        checked = sorted(
            (_checks.number("a time in a Schedule", time, 0), _checks.number(f"the value at time {time}", value, 0))
            for time, value in steps.items()
        )
        times, values = zip(*checked, strict=True)
        period = None if period is None else _checks.number("period", period, times[-1], ends="(]")
        vars(self).update(times=times, values=values, period=period)

    def at(self, time: float) -> float:
        """Return the value in force at `time`."""
        return self.values[np.searchsorted(self.times, time % (self.period or np.inf), side="right") - 1]

    def accumulated(self, time: float) -> float:
        """Integrate the value from 0 to `time`."""
        periods, rest = divmod(time, self.period) if self.period else (0, time)
        whole = np.diff([*self.times, self.period or self.times[-1]])
        return float((periods * whole + np.diff(np.minimum([*self.times, np.inf], rest))) @ self.values)

    def lasting(self, time: float) -> float:
        """Return the mean over a period, or without one the value at `time`."""
        return self.accumulated(self.period) / self.period if self.period else self.at(time)


@dataclass(frozen=True)
class Times:
    """A distribution or a trace, as a table that compiled code can draw from.

    The table of ``"quantiles"`` is described above. That of ``"atoms"`` has the chance of anything less than each
    value, and then the values. A ``"trace"`` is its own table, and `mean` is that of its finite times.
    """

    kind: str
    mean: float
    table: bytes = field(repr=False)

    @property
    def is_random(self) -> bool:
        """Whether chance has a part in it. A single atom takes two entries of the table."""
        return self.kind != "trace" and len(np.frombuffer(self.table)) > 2

    @property
    def end(self) -> float:
        """As gaps between arrivals: when the last job comes, if the trace ends with an infinite gap."""
        table = np.frombuffer(self.table)
        return float(table[:-1].sum()) if table[-1] == np.inf else np.inf


Time = float | Times
"""A float is the rate of an exponential."""


def mean_of(time: Time) -> float:
    """Return the mean time. It is infinite for a rate of 0."""
    return time.mean if isinstance(time, Times) else 1 / time if time else np.inf


def checked_time(what: str, given: Any, *, may_never_end: bool = False) -> Time:
    """Read a rate, a frozen scipy distribution or an array to replay.

    A time that may never end can have a rate of 0, or infinite entries.
    """
    if isinstance(given, Times):
        return given
    if isinstance(given, numbers.Real):
        return _checks.number(f"{what}, a rate,", given, 0, ends="[]" if may_never_end else "(]")
    if hasattr(given, "ppf") and not callable(given):
        return _tabulated(what, given)
    if hasattr(given, "ppf") and not given.numargs:  # such as `rv_histogram`, which has nothing to freeze
        return _tabulated(what, given())
    try:
        trace = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        trace = np.zeros(0)
    if trace.ndim != 1 or not 0 < len(trace) <= MAX_TRACE:
        raise ValueError(
            f"{what} must be a rate, a frozen scipy distribution, or an array of 1 to {MAX_TRACE:,} times; "
            f"got {given!r:.80}"
        )
    if (bad := np.flatnonzero(~((np.isfinite(trace) | may_never_end) & (trace >= 0)))).size:
        rule = "0 or more" if may_never_end else "finite and 0 or more"
        raise ValueError(f"{what}: times must be {rule}, but entry {bad[0]} is {trace[bad[0]]}")
    finite = trace[np.isfinite(trace)]
    # A batch at time 0 and then no more has no rate to speak of.
    return Times(
        "trace", float(finite.mean()) if finite.any() or len(finite) == len(trace) else np.inf, trace.tobytes()
    )


def _tabulated(what: str, distribution: Any) -> Times:
    least, most = distribution.ppf(_RAREST), distribution.isf(_RAREST)
    if np.ndim(least) or not np.isfinite([least, most]).all():
        raise ValueError(
            f"{what}: the distribution has no finite quantiles; give it one valid value for each parameter"
        )
    if least < 0:
        raise ValueError(
            f"{what}: the distribution gives a negative time with chance {distribution.cdf(-1e-300):.2g}; "
            "use one that cannot, such as scipy.stats.truncnorm or gamma"
        )
    if hasattr(distribution, "pmf"):
        listed = getattr(distribution.dist, "xk", None)
        if listed is None and most - least >= MAX_TRACE:
            raise ValueError(f"{what}: the distribution has more than {MAX_TRACE:,} values; use a continuous one")
        if listed is None:  # `pmf` is 0 at a value that a shift has left a rounding error off its lattice
            values = least + np.arange(round(most - least) + 1)
            chances = np.diff(distribution.cdf(values + 0.5), prepend=0)
        else:
            values, chances = listed - listed[0] + distribution.support()[0], distribution.dist.pk
        return Times("atoms", float(chances @ values), np.append(np.cumsum(chances) - chances, values).tobytes())
    lower = 1 / (1 + np.exp(-np.linspace(-LOG_ODDS, LOG_ODDS, QUANTILES)[: QUANTILES // 2]))
    quantiles = np.append(distribution.ppf(lower), distribution.isf(lower[::-1]))
    return Times("quantiles", float(distribution.mean()), quantiles.tobytes())

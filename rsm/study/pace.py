"""When the driver plans from whatever has finished, for how many workers, and how much time it has."""

import contextlib
import math
import re
import statistics
import time
from collections.abc import Callable
from datetime import timedelta
from numbers import Real

import pandas as pd

from rsm.errors import InputError
from rsm.planning.history import History
from rsm.planning.limits import Clock, Demand

TimeLimit = float | str | timedelta

_PATIENCE = 2.0  # seconds for which a free worker waits, so that a study of quick runs repeats exactly
_FIRST_PATIENCE = 10.0  # the same for the first of some quick runs, which may be starting processes or compiling
_CLOSING, _MOST_CLOSING = 0.03, 5.0  # of a time limit, and seconds: to stop the runs under way and the cluster
_RECENT = 100  # runs, whose median time stands for a run's


def seconds_of(limit: TimeLimit) -> float:
    """A time limit as seconds, a `timedelta`, or text such as ``"8h"``, ``"1h 30m"``, ``"1:30:00"`` or ``"90"``."""
    seconds = math.nan
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(limit, timedelta):
            seconds = limit.total_seconds()
        elif isinstance(limit, str) and not re.fullmatch(r"[\d.\s]*", limit):
            seconds = pd.Timedelta(re.sub(r"(?<=[\d ])d\b", "D", limit.lower())).total_seconds()
        elif isinstance(limit, str | Real) and not isinstance(limit, bool):
            seconds = float(limit)
    if not 0 < seconds < math.inf:
        raise InputError(f"time_limit must be positive: seconds, a timedelta, or text such as '8h'; got {limit!r}")
    return float(seconds)


def _typical_seconds(history: History, workers: int) -> float:
    """The median time of the latest runs that have finished, or 0 if none has."""
    return statistics.median([run.seconds for run in history.runs[-_RECENT - 2 * workers :] if run.seconds] or [0.0])


class Pace:
    """A sitting plans in step until a free worker has waited too long, and on demand from then on.

    One that is ``fixed`` always plans in step, and one with a time ``limit`` never does.
    """

    def __init__(
        self,
        limit: float | None,
        fixed: bool,
        now: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.now, self._limit, self._fixed = now, limit, fixed and not limit
        self._sleep = sleep
        self._deadline = now() + limit - min(_CLOSING * limit, _MOST_CLOSING) if limit else math.inf
        self._on_demand, self._longest_plan = bool(limit), 0.0
        self._idle_since: float | None = None
        self._first_run: int | None = None

    @property
    def seconds_left(self) -> float:
        """Until the runs under way must be given up."""
        return self._deadline - self.now()

    def sleep(self, seconds: float) -> None:
        """For so long, or until the time is up."""
        self._sleep(max(min(seconds, self.seconds_left), 0))

    def planned(self, seconds: float) -> None:
        """A plan was made, which took so long."""
        self._idle_since, self._longest_plan = None, max(self._longest_plan, seconds)

    def waits(self, history: History, free: int) -> None:
        """The driver has nothing to give to so many free workers."""
        pending = history.pending()
        if self._first_run is None and pending:
            self._first_run = pending[0].id
        if free <= 0 or not pending:
            self._idle_since = None
            return
        self._idle_since = self.now() if self._idle_since is None else self._idle_since
        is_starting = pending[0].id < (self._first_run or 0) + 2 * (free + len(pending))
        is_starting &= _typical_seconds(history, free + len(pending)) < _PATIENCE / 2
        self._on_demand |= self.now() - self._idle_since > (_FIRST_PATIENCE if is_starting else _PATIENCE)

    def demand(self, history: History, workers: int, excused: int) -> Demand | None:
        """A run for each worker, and a queue that lasts through a plan. ``excused`` pending runs hold no worker."""
        if self._fixed or not (self._on_demand or history.is_timed()):
            return None
        typical = _typical_seconds(history, workers)
        per_plan = self._longest_plan / typical if typical else 0.0
        queue = min(math.ceil(workers * per_plan), 2 * workers) if workers > 1 else 0
        clock = Clock(self._limit, self.seconds_left - self._longest_plan, workers) if self._limit else None
        return Demand(workers + queue + excused, clock)

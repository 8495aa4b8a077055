"""The order of events at the same instant. They can coincide only where some time is fixed, replayed or discrete.

1. Shifts change.
2. Services end: those of the stations furthest downstream first, and at one station the oldest job's first.
3. Jobs arrive from outside, the most urgent class first.
4. Free servers go to the waiting jobs, in the order of priority and discipline.
5. Jobs whose patience ends give up.
6. A `Change` takes effect.

So a place that comes free at an instant is open to a job that comes then, and priority decides between jobs that come
together. Sums such as 0.1 + 0.1 + 0.1 and 0.3 differ by rounding, so an instant has a width. Its events are moved to
its end in the calendar, and ranked in a second calendar, the agenda.
"""

import math

import numpy as np

from simulator._jit import inline
from simulator.queueing import state
from simulator.queueing.events import earliest, schedule, scheduled
from simulator.queueing.state import Features, System

WIDTH = 2.0**-40  # of an instant, as a share of its time: 4,096 rounding errors
_STEP, _STATION = 2.0**51, 2.0**27  # a rank's digits: the step above, the station, and the job; together exact
_SERVICES, _SEATING, _PATIENCE = _STEP, 2 * _STEP, 3 * _STEP


@inline
def next_event(system: System, features: Features, until: float) -> tuple[float, int, bool]:
    """Return the next event's time, its slot, and whether that is a source's. A time past `until` opens no instant."""
    clock = system.clock[0]
    while True:
        due, slot = earliest(system.calendar)
        arrival, source = earliest(system.arrivals)
        rank, first = earliest(features.agenda)
        if due < clock.instant_end:
            schedule(system.calendar, slot, clock.instant_end)
            schedule(features.agenda, slot, _rank(system, features, slot))
        elif arrival < clock.instant_end:
            schedule(system.arrivals, source, clock.instant_end)
        elif rank < np.inf and scheduled(system.calendar, first) != clock.instant_end:  # it is over, or called off
            schedule(features.agenda, first, np.inf)
        elif arrival == clock.instant_end and rank >= _SEATING:
            return clock.now, source, True
        elif rank < np.inf:
            return clock.now, first, False
        elif min(due, arrival) > until * (1.0 + WIDTH):
            return np.inf, slot, False
        else:
            clock.instant_end = min(due, arrival) * (1.0 + WIDTH) + 1e-300  # time 0 needs a width too
            # A source's time has no rounding errors that add up, so it keeps the clock true.
            clock.now = min(arrival if arrival < clock.instant_end else due, until)


@inline
def _rank(system: System, features: Features, slot: int) -> float:
    if slot < len(features.timers):
        timer = features.timers[slot]
        if timer.kind == state.SHARED_END:
            return _SERVICES + _STATION * features.stations[timer.node].upstream
        return _SEATING if timer.kind == state.SEATING else float(slot)
    number = slot - len(features.timers)
    job, age = system.jobs[number], features.jobs[number].number % int(_STATION)
    if math.isnan(job.queued):
        return _SERVICES + _STATION * features.stations[system.lanes[job.lane].node].upstream + age
    return _PATIENCE + age

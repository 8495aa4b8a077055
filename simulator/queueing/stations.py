"""A station with features. Each job has a slot in the calendar, for the end of its service or of its patience.

A step here changes one thing and marks the station as unsettled; `settle` then gives out the servers.
"""

import math
from typing import Any

import numpy as np

from simulator._jit import inline
from simulator._random import exponential, keyed_uniform
from simulator._records import NONE
from simulator.learning.state import Learners
from simulator.learning.steps import see_arrival, see_wait
from simulator.queueing import lines, state, tallies
from simulator.queueing.events import schedule, scheduled
from simulator.queueing.sources import duration
from simulator.queueing.state import Features, System


@inline
def slot_of(features: Features, number: int) -> int:
    """Return a job's slot in the calendar."""
    return len(features.timers) + number


@inline
def has_place(system: System, features: Features, node: int) -> bool:
    """Whether another job fits. One that a server finishes after its shift takes up no waiting place."""
    queue, station = system.queues[node], features.stations[node]
    at_servers = queue.servers if station.discipline == state.SHARING else max(queue.servers, queue.busy)
    return queue.inside < at_servers + station.room


@inline
def lets_in(system: System, features: Features, lane: int) -> bool:
    """Whether a job may join `lane`: into a free place, or by taking the server of a less urgent job.

    The job that it interrupts stays to resume, though that is one more than the room allows.
    """
    node = system.lanes[lane].node
    if has_place(system, features, node):
        return True
    if not features.stations[node].preempts:
        return False
    ahead = 0
    for other in range(node, len(system.lanes), len(system.queues)):
        gives_way = features.lanes[other].priority > features.lanes[lane].priority
        ahead += features.lanes[other].blocked if gives_way else system.lanes[other].inside
    return ahead < system.queues[node].servers


@inline
def touch(system: System, features: Features, node: int, now: float) -> None:
    """Bring a station's tallies up to date before it changes, and have it settled afterwards."""
    station, clock = features.stations[node], system.clock[0]
    if not station.is_unsettled:
        tallies.integrate_station(station, system.queues[node], now)
        station.is_unsettled, features.unsettled[clock.unsettled] = True, node
        clock.unsettled += 1


@inline
def admit(system: System, features: Features, learners: Learners | None, number: int, now: float) -> None:
    """Let a job join the line of its lane's node."""
    job, extra = system.jobs[number], features.jobs[number]
    lane, rules = system.lanes[job.lane], features.lanes[job.lane]
    queue, station = system.queues[lane.node], features.stations[lane.node]
    if learners is not None:
        see_arrival(learners, system.queues, lane.node, job.lane, now)
    touch(system, features, lane.node, now)
    tallies.integrate(system, features, job.lane, now)
    lane.visits += 1
    lane.inside += 1
    queue.inside += 1
    extra.priority, extra.target = rules.priority, -1
    if station.discipline == state.SHARING:
        extra.priority, extra.rank = 0.0, station.virtual + job.work
        _seat(system, features, number)
        if learners is not None:
            see_wait(learners, lane.node, 0.0)
    else:
        station.arrivals += 1
        job.queued, extra.rank = now, station.arrivals * (-1.0 if station.discipline == state.LIFO else 1.0)
        if (
            station.discipline == state.RANDOM
        ):  # exponentials have no memory, so each waiting job is as likely to be next
            extra.rank = features.lanes[rules.level].last_rank - math.log(keyed_uniform(job.key, state.FOR_RANK))
        patience = len(system.lanes) + job.lane
        if system.times[patience].kind != state.NEVER:
            deadline = now + duration(system, patience, job.key, state.FOR_PATIENCE)
            may_wait = queue.inside > queue.servers or queue.busy >= queue.servers or system.clock[0].has_ties
            if may_wait and deadline < np.inf:
                extra.may_abandon = True
                station.impatient += 1
                schedule(system.calendar, slot_of(features, number), deadline)
    lines.push(queue, features.jobs, number)


@inline
def stop_waiting(system: System, features: Features, learners: Learners | None, number: int, now: float) -> None:
    """Take a job out of its line, to be served or to give up."""
    job, extra = system.jobs[number], features.jobs[number]
    node = system.lanes[job.lane].node
    lines.remove(system.queues[node], features.jobs, number)
    features.stations[node].impatient -= extra.may_abandon
    extra.may_abandon = False
    wait = tallies.end_wait(system, job, now)
    if len(features.visits):
        features.visits[extra.visit].wait += wait
    if learners is not None:
        see_wait(learners, node, wait)


@inline
def _seat(system: System, features: Features, number: int) -> None:
    job, extra = system.jobs[number], features.jobs[number]
    lane = system.lanes[job.lane]
    station = features.stations[lane.node]
    lane.busy += 1
    system.queues[lane.node].busy += 1
    job.next, extra.previous = station.serving, NONE
    features.jobs[station.serving].previous, station.serving = number, number
    if len(features.visits) and math.isnan(features.visits[extra.visit].started):
        features.visits[extra.visit].started = lane.updated


@inline
def unseat(system: System, features: Features, number: int) -> None:
    """Free a job's server. Its lane's tallies must be up to date."""
    job, extra = system.jobs[number], features.jobs[number]
    lane = system.lanes[job.lane]
    lane.busy -= 1
    system.queues[lane.node].busy -= 1
    features.jobs[job.next].previous = extra.previous
    if extra.previous == NONE:
        features.stations[lane.node].serving = job.next
    else:
        system.jobs[extra.previous].next = job.next


@inline
def settle(system: System, features: Features, learners: Learners | None, node: int, now: float) -> None:
    """Give a station's servers to the jobs whose turn it is."""
    queue, station = system.queues[node], features.stations[node]
    if station.discipline == state.SHARING:
        _share_out(system, features, node, now)
        return
    clock = system.clock[0]
    # Others may yet come at this instant. A job that is blocked upstream is not one of them, and cannot wait for them.
    if clock.has_ties and not clock.is_seating and queue.head != NONE and station.first_blocked == NONE:
        if not station.is_unseated:
            station.is_unseated, features.unseated[clock.unseated] = True, node
            clock.unseated += 1
            schedule(system.calendar, len(features.timers) - 1, now)
        return
    while queue.head != NONE:
        number = queue.head
        if queue.busy >= queue.servers and not (station.preempts and _preempt(system, features, node, now)):
            return
        job = system.jobs[number]
        tallies.integrate(system, features, job.lane, now)
        stop_waiting(system, features, learners, number, now)
        _seat(system, features, number)
        if station.discipline == state.RANDOM:
            features.lanes[features.lanes[job.lane].level].last_rank = features.jobs[number].rank
        schedule(system.calendar, slot_of(features, number), _end_of(job.work, queue.pace, now))


@inline
def _preempt(system: System, features: Features, node: int, now: float) -> bool:
    """Send the last in order of those in service back to the line, if the first in the line goes before it."""
    queue, station = system.queues[node], features.stations[node]
    first, last, number = features.jobs[queue.head], queue.head, station.serving
    while number != NONE:
        is_done = scheduled(system.calendar, slot_of(features, number)) <= system.clock[0].instant_end
        is_working = features.jobs[number].target < 0 and not is_done
        if is_working and lines.goes_first(features.jobs[last], features.jobs[number]):
            last = number
        number = system.jobs[number].next
    is_by_chance = station.discipline == state.RANDOM and first.priority == features.jobs[last].priority
    if last == queue.head or is_by_chance:
        return False
    job, slot = system.jobs[last], slot_of(features, last)
    if queue.pace < np.inf:
        job.work = (scheduled(system.calendar, slot) - now) / queue.pace
    schedule(system.calendar, slot, np.inf)
    tallies.integrate(system, features, job.lane, now)
    unseat(system, features, last)
    job.queued = now
    lines.push(queue, features.jobs, last)
    return True


@inline
def _share_out(system: System, features: Features, node: int, now: float) -> None:
    """All jobs get one share, so they end in the order of the virtual times at which their work is done."""
    queue, station = system.queues[node], features.stations[node]
    sharers = max(queue.busy - station.blocked, 1)
    _set_share(system, features, node, min(queue.servers / sharers, 1.0) * (queue.pace < np.inf), now)
    due = np.inf
    if queue.head != NONE and station.share > 0.0:
        due = now + max(features.jobs[queue.head].rank - station.virtual, 0.0) * queue.pace / station.share
    schedule(system.calendar, station.shared_slot, due)


@inline
def _set_share(system: System, features: Features, node: int, share: float, now: float) -> None:
    for lane in range(node, len(system.lanes), len(system.queues)):
        tallies.integrate(system, features, lane, now)
    features.stations[node].share = share


@inline
def _end_of(work: float, pace: float, now: float) -> float:
    return now + work * pace if pace < np.inf else np.inf


@inline
def ring(system: System, features: Features, slot: int, now: float) -> None:
    """Handle a timer: a change of shift or of speed, a breakdown or a repair, or the seating that ends an instant."""
    timer, clock = features.timers[slot], system.clock[0]
    if timer.kind == state.SEATING:
        for position in range(clock.unseated):
            features.stations[features.unseated[position]].is_unseated = False
            touch(system, features, features.unseated[position], now)
        clock.unseated, clock.is_seating = 0, True
        schedule(system.calendar, slot, np.inf)
        return
    queue, station, due = system.queues[timer.node], features.stations[timer.node], np.inf
    touch(system, features, timer.node, now)
    if timer.kind == state.SHIFT:
        due = _next_shift(queue, station, features.shifts)
    elif timer.kind == state.BREAKDOWN:
        station.failed = not station.failed
        due = now + exponential(features.failure_random) / (station.repair if station.failed else station.failure)
    schedule(system.calendar, slot, due)
    if timer.kind != state.SHIFT:
        _set_pace(system, features, timer.node, np.inf if station.failed else 1.0 / station.service, now)


@inline
def _next_shift(queue: Any, station: Any, shifts: Any) -> float:
    """Begin a shift, and return when it ends."""
    shift = shifts[station.first_shift + station.shifts_begun % station.shifts]
    queue.servers, station.most_to_come = shift.servers, shift.most_to_come
    station.shifts_begun += 1
    periods, step = divmod(station.shifts_begun, station.shifts)
    return (
        np.inf if periods and not station.period else periods * station.period + shifts[station.first_shift + step].time
    )


@inline
def _set_pace(system: System, features: Features, node: int, pace: float, now: float) -> None:
    """Jobs in service keep the work already done."""
    queue, station = system.queues[node], features.stations[node]
    number = NONE if station.discipline == state.SHARING or pace == queue.pace else station.serving
    while number != NONE:
        job, slot = system.jobs[number], slot_of(features, number)
        if features.jobs[number].target < 0:
            if queue.pace < np.inf:
                job.work = (scheduled(system.calendar, slot) - now) / queue.pace
            schedule(system.calendar, slot, _end_of(job.work, pace, now))
        number = job.next
    queue.pace = pace
    _set_share(system, features, node, 1.0 * (pace < np.inf), now)

"""How jobs pass between stations with features: into a free place, or else blocked or lost."""

import math

import numpy as np

from simulator._jit import inline
from simulator._records import NONE
from simulator.learning.state import Learners
from simulator.learning.steps import LEAVE, reward
from simulator.queueing import lines, state, stations, tallies
from simulator.queueing.events import schedule
from simulator.queueing.sources import begin_visit
from simulator.queueing.state import Features, System


@inline
def leave(system: System, learners: Learners | None, number: int, outcome: int, now: float, was_let_in: bool) -> None:
    """Count a job out, reward its agents, and put it among the unused."""
    job, clock = system.jobs[number], system.clock[0]
    if learners is not None:
        reward(learners, job, now, outcome == state.SERVED)
    tallies.leave(system, job, outcome, now, was_let_in)
    job.next, clock.free_job = clock.free_job, number


@inline
def end_service(system: System, features: Features, number: int, target: int, now: float) -> bool:
    """End a job's service. Return whether it may go to `target`; if not, it stays on its server, blocked."""
    job, extra = system.jobs[number], features.jobs[number]
    lane = system.lanes[job.lane]
    station = features.stations[lane.node]
    stations.touch(system, features, lane.node, now)
    tallies.integrate(system, features, job.lane, now)
    lane.completions += 1
    if station.discipline == state.SHARING:
        lines.remove(system.queues[lane.node], features.jobs, number)
    else:
        schedule(system.calendar, stations.slot_of(features, number), np.inf)
    if len(features.visits):
        features.visits[extra.visit].finished = now

    extra.ends_cycle = target == LEAVE
    bound_for = features.lanes[job.lane].home if target == LEAVE else target
    if bound_for < 0:
        return True
    node = system.lanes[bound_for].node
    ahead = features.stations[node]
    if node == lane.node or ahead.loses or stations.lets_in(system, features, bound_for):
        return True
    extra.target, extra.next_blocked = bound_for, NONE
    features.lanes[job.lane].blocked += 1
    station.blocked += 1
    if ahead.first_blocked == NONE:
        ahead.first_blocked = number
    else:
        features.jobs[ahead.last_blocked].next_blocked = number
    ahead.last_blocked = number
    return False


@inline
def _unblock(system: System, features: Features, node: int, now: float) -> tuple[int, int]:
    """Free the job that has waited longest of those that `node` now lets in. Return it, or NONE, with its target."""
    ahead = features.stations[node]
    before, number = np.uint32(NONE), ahead.first_blocked
    while number != NONE and not stations.lets_in(system, features, features.jobs[number].target):
        before, number = number, features.jobs[number].next_blocked if ahead.preempts else np.uint32(NONE)
    if number == NONE:
        return number, LEAVE
    job, extra = system.jobs[number], features.jobs[number]
    if before == NONE:
        ahead.first_blocked = extra.next_blocked
    else:
        features.jobs[before].next_blocked = extra.next_blocked
    if ahead.last_blocked == number:
        ahead.last_blocked = before
    stations.touch(system, features, system.lanes[job.lane].node, now)
    tallies.integrate(system, features, job.lane, now)
    features.lanes[job.lane].blocked -= 1
    features.stations[system.lanes[job.lane].node].blocked -= 1
    return number, LEAVE if extra.ends_cycle else extra.target


@inline
def _depart(system: System, features: Features, learners: Learners | None, number: int, now: float) -> int:
    """Take a job from its station, and return how its visit ended."""
    job, outcome = system.jobs[number], state.SERVED
    lane = system.lanes[job.lane]
    if math.isnan(job.queued):
        stations.unseat(system, features, number)
    else:
        outcome = state.ABANDONED
        stations.touch(system, features, lane.node, now)
        tallies.integrate(system, features, job.lane, now)
        stations.stop_waiting(system, features, learners, number, now)
        schedule(system.calendar, stations.slot_of(features, number), np.inf)
    lane.inside -= 1
    system.queues[lane.node].inside -= 1
    if len(features.visits):
        visit = features.visits[features.jobs[number].visit]
        visit.left, visit.outcome = now, outcome
    return outcome


@inline
def _send(
    system: System, features: Features, learners: Learners | None, number: int, target: int, now: float, is_new: bool
) -> None:
    """Move a job to `target`, or out. One of a closed class that would be out begins its next cycle."""
    job, clock = system.jobs[number], system.clock[0]
    outcome, origin = state.SERVED, -1
    if not is_new:
        outcome, origin = _depart(system, features, learners, number, now), system.lanes[job.lane].node
    while True:
        if target != LEAVE:
            if is_new:
                tallies.enter(system, job, target, now)
            begin_visit(system, job, target)  # also if it is lost, so that a trace stays in step with its jobs
            node = system.lanes[target].node
            fits = node == origin or stations.lets_in(system, features, target)
            fits |= is_new and features.lanes[target].home >= 0
            if len(features.visits):
                _record(system, features, number, fits, now)
            if fits:
                stations.admit(system, features, learners, number, now)
                return
            outcome = state.LOST
        leave(system, learners, number, outcome, now, not is_new)
        target, is_new = features.lanes[job.lane].home, True
        if target < 0 or clock.interval == clock.past_end:
            return
        clock.free_job = job.next


@inline
def _record(system: System, features: Features, number: int, fits: bool, now: float) -> None:
    clock, extra = system.clock[0], features.jobs[number]
    extra.visit, visit = clock.visits_kept, features.visits[clock.visits_kept]
    clock.visits_kept += 1
    visit.job, visit.lane, visit.arrived, visit.wait = extra.number, system.jobs[number].lane, now, 0.0
    visit.started = visit.finished = np.nan
    visit.left, visit.outcome = (np.nan, state.UNFINISHED) if fits else (now, state.LOST)


@inline
def move(
    system: System, features: Features, learners: Learners | None, number: int, target: int, now: float, is_new: bool
) -> None:
    """Send a job, if there is one, and follow all that comes of it: servers are given out, and blocked jobs move up."""
    clock = system.clock[0]
    while True:
        if number != NONE:
            _send(system, features, learners, number, target, now, is_new)
        if not clock.unsettled:
            clock.is_seating = False
            return
        node = features.unsettled[clock.unsettled - 1]
        station, is_new = features.stations[node], False
        stations.settle(system, features, learners, node, now)
        number, target = _unblock(system, features, node, now)
        if number == NONE:
            station.is_unsettled = False
            clock.unsettled -= 1
            if station.blocked and station.first_blocked != NONE and _is_deadlocked(system, features, node):
                clock.deadlocked = node


@inline
def _is_deadlocked(system: System, features: Features, node: int) -> bool:
    """Whether no place can ever come free at this station, nor at any that its blocked jobs wait for in turn."""
    clock, size = system.clock[0], 1
    clock.searches += 1
    features.frontier[0], features.stations[node].search = node, clock.searches
    while size:
        size -= 1
        node = features.frontier[size]
        queue, station = system.queues[node], features.stations[node]
        is_stuck = 0 < station.blocked == queue.busy and station.most_to_come <= queue.servers
        if not is_stuck or station.impatient or station.is_unseated or stations.has_place(system, features, node):
            return False
        number = station.serving
        while number != NONE:
            ahead = system.lanes[features.jobs[number].target].node
            if features.stations[ahead].search != clock.searches:
                features.frontier[size], features.stations[ahead].search = ahead, clock.searches
                size += 1
            number = system.jobs[number].next
    return True

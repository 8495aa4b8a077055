"""The event loop. `instants` has the order of events that coincide."""

import math

import numpy as np

from simulator._jit import inline, kernel
from simulator._random import keyed_uniform
from simulator._records import NONE
from simulator.learning.state import Learners
from simulator.learning.steps import LEAVE, STOP, route
from simulator.queueing import instants, moves, plain, stations, tallies
from simulator.queueing.alias import draw
from simulator.queueing.events import earliest
from simulator.queueing.sources import emit
from simulator.queueing.state import FOR_ROUTE, SERVED, SHARED_END, Features, System

REACHED, PAUSED, OUT_OF_JOBS, OUT_OF_HOPS, OUT_OF_VISITS, ASKING, FAULTY, DEADLOCKED = range(8)


@kernel
def advance(system: System, features: Features | None, learners: Learners | None, until: float, events: int) -> int:
    """Handle the events up to time `until`, at most `events` of them, and return why it stopped.

    It stops only between events, so the caller can enlarge a pool, change rates, choose a route or answer Ctrl-C, and
    call again.
    """
    clock = system.clock[0]
    for _ in range(events):
        now, slot, is_new = _next_event(system, features, until)
        clock.now = min(now, until)
        if now > until:
            return REACHED
        if features is not None and 0 < len(features.visits) <= clock.visits_kept + 2 * len(system.jobs):
            return OUT_OF_VISITS

        target = LEAVE
        if is_new:
            if clock.free_job == NONE:
                return OUT_OF_JOBS
            job, target = emit(system, slot, now)
        else:
            job = _job_in(system, features, slot)
            if job != NONE and math.isnan(system.jobs[job].queued):  # or else its patience has run out
                if learners is not None and learners.settings[0].free_hop == NONE:
                    return OUT_OF_HOPS
                target = _next_lane(system, learners, job, now)
                if learners is not None and target == STOP:
                    return FAULTY if learners.settings[0].fault else ASKING

        if features is None:
            _move_plainly(system, learners, job, slot, target, now, is_new)
        if features is not None:
            _move_with_features(system, features, learners, job, slot, target, now, is_new)
            if clock.deadlocked >= 0:
                return DEADLOCKED
        if learners is not None and learners.settings[0].fault:
            return FAULTY
    return PAUSED


@inline
def _next_event(system: System, features: Features | None, until: float) -> tuple[float, int, bool]:
    """Return the next event's time, its slot, and whether that is a source's."""
    if features is not None and system.clock[0].has_ties:
        return instants.next_event(system, features, until)
    due, slot = earliest(system.calendar)
    arrival, source = earliest(system.arrivals)
    return (arrival, source, True) if arrival < due else (due, slot, False)


@inline
def _job_in(system: System, features: Features | None, slot: int) -> int:
    """Return the job whose event is in `slot`, or NONE for a timer that concerns none."""
    if features is None:
        return system.slots[slot].job
    if slot >= len(features.timers):
        return np.uint32(slot - len(features.timers))  # type: ignore[return-value]
    timer = features.timers[slot]
    return system.queues[timer.node].head if timer.kind == SHARED_END else np.uint32(NONE)  # type: ignore[return-value]


@inline
def _next_lane(system: System, learners: Learners | None, number: int, now: float) -> int:
    job = system.jobs[number]
    chance = keyed_uniform(job.key, FOR_ROUTE)
    if learners is None:
        return draw(system.routes, system.lanes[job.lane].first_column, system.lanes[job.lane].columns, chance)
    return route(learners, system.queues, job.lane, job, now, chance)


@inline
def _move_plainly(
    system: System, learners: Learners | None, job: int, slot: int, target: int, now: float, is_new: bool
) -> None:
    if job == NONE:
        return
    if is_new:
        tallies.enter(system, system.jobs[job], target, now)
    else:
        plain.finish(system, learners, system.jobs[job].lane, slot, now)
    if target == LEAVE:
        moves.leave(system, learners, job, SERVED, now, True)
    else:
        plain.admit(system, learners, np.uint32(target), job, now)  # type: ignore[arg-type]


@inline
def _move_with_features(
    system: System,
    features: Features,
    learners: Learners | None,
    job: int,
    slot: int,
    target: int,
    now: float,
    is_new: bool,
) -> None:
    if is_new:
        features.jobs[job].number = system.clock[0].jobs_made
        system.clock[0].jobs_made += job != NONE
    elif job == NONE:
        stations.ring(system, features, slot, now)
    elif math.isnan(system.jobs[job].queued) and not moves.end_service(system, features, job, target, now):
        job = NONE
    moves.move(system, features, learners, job, target, now, is_new)

"""The event loop.

Events at the same instant come in this order: ends of service by node and server, breakdowns and repairs by node,
then an outside arrival.
"""

import math
from typing import Any

import numpy as np

from simulator._jit import inline, jit
from simulator._random import bits, exponential, gamma, normal, restart
from simulator._records import NONE
from simulator.learning.state import FIXED, Learners
from simulator.learning.steps import LEAVE, reward, route
from simulator.queueing.alias import draw
from simulator.queueing.events import earliest, schedule, scheduled
from simulator.queueing.state import EXPONENTIAL, FIXED_TIME, GAMMA, System

REACHED, PAUSED, OUT_OF_JOBS, OUT_OF_HOPS = range(4)
SMOOTHING = 0.1  # weight of the newest job in a node's recent wait and utilisation


@jit
def advance(system: System, learners: Learners, until: float, events: int) -> int:
    """Handle the events up to time `until`, at most `events` of them, and return why it stopped.

    It stops only between events, so the caller can enlarge a pool, change rates or answer Ctrl-C, and call again.
    """
    clock, queues, jobs = system.clock[0], system.queues, system.jobs
    has_agents = learners.settings[0].kind != FIXED
    _take_up_rates(system)
    for _ in range(events):
        due, slot = earliest(system.calendar)
        now = min(due, clock.next_arrival)
        if now > until:
            clock.now = until
            return REACHED
        if clock.next_arrival < due:
            if clock.free_job == NONE:
                return OUT_OF_JOBS
            job = clock.free_job
            node = draw(system.entries, 0, len(system.entries), system.arrival_random)
            clock.free_job = jobs[job].next
            jobs[job].entered, jobs[job].entry, jobs[job].key = now, node, bits(system.job_random)
            clock.arrivals += 1
            clock.next_arrival = now + exponential(system.arrival_random) / clock.arrival_rate
        elif slot < clock.servers:
            if has_agents and learners.settings[0].free_hop == NONE:
                return OUT_OF_HOPS
            job, served = system.slots[slot].job, system.slots[slot].node
            _next_stream(system, job)
            if has_agents:
                node = route(learners, queues, served, jobs[job], now, system.visit_random)
            else:
                node = draw(system.routes, queues[served].first_column, queues[served].columns, system.visit_random)
            _finish_service(system, slot, now)
        else:
            _break_or_repair(system, slot, now)
            continue

        if node != LEAVE:
            _admit(system, np.uint32(node), job, now)
        else:
            if has_agents:
                reward(learners, jobs[job], now)
            entry = system.stations[jobs[job].entry]
            entry.response_sum += now - jobs[job].entered
            entry.finished += 1
            jobs[job].next, clock.free_job = clock.free_job, job
    return PAUSED


@inline
def _next_stream(system: System, job: int) -> None:
    """Give the job's next service or choice of route a stream of its own.

    A job that another setting sends elsewhere then changes no other job's random numbers. With one stream for each
    station it would shift all the later ones at two stations, and runs on one seed would soon have little in common.
    """
    system.jobs[job].key = restart(system.visit_random, system.jobs[job].key)


@inline
def _admit(system: System, node: Any, job: int, now: float) -> None:
    queue = system.queues[node]
    _integrate(queue, now)
    queue.recent_utilisation += SMOOTHING * (queue.busy / queue.servers - queue.recent_utilisation)
    queue.inside += 1
    system.jobs[job].queued, system.jobs[job].next = now, NONE
    if queue.busy < queue.servers:
        slot = queue.free_slot
        queue.free_slot = system.slots[slot].next
        queue.busy += 1
        _start_service(system, slot, job, now)
    else:
        if queue.head == NONE:
            queue.head = job
        system.jobs[queue.tail].next = job  # with none waiting the tail is the unused entry 0
        queue.tail = job


@inline
def _finish_service(system: System, slot: int, now: float) -> None:
    server = system.slots[slot]
    queue = system.queues[server.node]
    _integrate(queue, now)
    queue.inside -= 1
    queue.completions += 1
    job = queue.head
    if job == NONE:
        queue.busy -= 1
        server.job, server.next = NONE, queue.free_slot
        queue.free_slot = slot
        schedule(system.calendar, slot, np.inf)
    else:
        queue.head = system.jobs[job].next
        if queue.head == NONE:
            queue.tail = NONE
        _start_service(system, slot, job, now)


@inline
def _start_service(system: System, slot: int, job: int, now: float) -> None:
    server = system.slots[slot]
    queue = system.queues[server.node]
    wait = now - system.jobs[job].queued
    queue.waited += wait
    queue.recent_wait += SMOOTHING * (wait - queue.recent_wait)
    _next_stream(system, job)
    if queue.distribution == EXPONENTIAL:
        work = exponential(system.visit_random)
    else:
        work = _other_work(queue.distribution, system.stations[server.node].shape, system.visit_random)
    server.job, server.work = job, work
    schedule(system.calendar, slot, _end_of(work, queue.service_time, now))


@jit
def _other_work(distribution: int, shape: float, random: np.ndarray) -> float:
    """Draw a service time with mean 1."""
    if distribution == FIXED_TIME:
        return 1.0
    if distribution == GAMMA:
        return gamma(random, shape) / shape
    return math.exp(shape * (normal(random) - shape / 2))


@inline
def _end_of(work: float, service_time: float, now: float) -> float:
    return now + work * service_time if service_time < np.inf else np.inf


@inline
def _integrate(queue: Any, now: float) -> None:
    elapsed = now - queue.updated
    queue.job_time += queue.inside * elapsed
    queue.busy_time += queue.busy * elapsed
    queue.updated = now


@inline
def _break_or_repair(system: System, slot: int, now: float) -> None:
    node = system.slots[slot].node
    station = system.stations[node]
    station.failed = not station.failed
    rate = station.repair if station.failed else station.failure
    schedule(system.calendar, slot, now + exponential(system.failure_random) / rate)
    _set_speed(system.queues[node], station, system.slots, system.calendar, now)


@inline
def _set_speed(queue: Any, station: Any, slots: Any, calendar: np.ndarray, now: float) -> None:
    """Bring a node's speed in line with its rate and health. Jobs in service keep the work already done."""
    service_time = np.inf if station.failed else 1.0 / station.service
    if service_time == queue.service_time:
        return
    for slot in range(station.first_slot, station.first_slot + queue.servers):
        server = slots[slot]
        if server.job != NONE:
            if queue.service_time < np.inf:
                server.work = (scheduled(calendar, slot) - now) / queue.service_time
            schedule(calendar, np.uint32(slot), _end_of(server.work, service_time, now))  # type: ignore[arg-type]
    queue.service_time = service_time


@inline
def _take_up_rates(system: System) -> None:
    """Act on the rates that the caller has set since the last call, or before the first."""
    clock = system.clock[0]
    for node in range(len(system.queues)):
        _set_speed(system.queues[node], system.stations[node], system.slots, system.calendar, clock.now)
    for slot in range(clock.servers, len(system.slots)):
        if scheduled(system.calendar, slot) == np.inf:
            lifetime = exponential(system.failure_random) / system.stations[system.slots[slot].node].failure
            schedule(system.calendar, np.uint32(slot), clock.now + lifetime)  # type: ignore[arg-type]
    if math.isnan(clock.next_arrival):
        clock.next_arrival = _end_of(exponential(system.arrival_random), 1.0 / clock.arrival_rate, clock.now)

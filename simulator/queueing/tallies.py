"""What is counted while the loop runs. A job's times go to the interval in which it came, whenever they end."""

import math
from typing import Any

import numpy as np

from simulator._jit import inline, kernel
from simulator.queueing.state import ABANDONED, ENDLESS, LOST, SERVED, SHARING, UNFINISHED, Features, System

# Response times are binned by the leading bits of their floats: 128 bins to each doubling, so each is under 1% wide.
# The 48 doublings reach from twice the run's length to where its clock can no longer tell times apart.
_DROPPED_BITS, BINS = 52 - 7, 48 * 128


def first_bin(until: float) -> int:
    """Return the leading bits of the shortest response time that has a bin of its own."""
    return int(np.float64(2 * until).view(np.int64) >> _DROPPED_BITS) - BINS + 1


@inline
def integrate(system: System, features: Features | None, number: int, now: float) -> None:
    """Bring a lane's integrals over time up to date. Do so before any of its counts changes."""
    lane = system.lanes[number]
    elapsed = now - lane.updated
    lane.job_time += lane.inside * elapsed
    lane.held_time += lane.busy * elapsed
    lane.updated = now
    if features is not None:
        extra = features.lanes[number]
        extra.work_time += (lane.busy - extra.blocked) * features.stations[lane.node].share * elapsed
        extra.blocked_time += extra.blocked * elapsed


@inline
def integrate_station(station: Any, queue: Any, now: float) -> None:
    """Do the same for a station, before its servers, its pace or the number that are busy changes."""
    elapsed = now - station.updated
    on_overtime = queue.busy > queue.servers and station.discipline != SHARING
    station.staffed_time += (queue.busy if on_overtime else min(queue.servers, ENDLESS)) * elapsed
    station.up_time += (queue.pace < np.inf) * elapsed
    station.virtual += station.share * elapsed / queue.pace
    station.updated = now


@inline
def enter(system: System, job: Any, lane: int, now: float) -> None:
    """Count a job that comes from outside, or begins a cycle."""
    job.entered, job.waited, job.entry, job.entry_interval = now, 0.0, lane, system.clock[0].interval
    system.entries[lane].arrivals += 1


@inline
def end_wait(system: System, job: Any, now: float) -> float:
    """Count a wait, and return it."""
    clock, lane, wait = system.clock[0], system.lanes[job.lane], now - job.queued
    job.waited += wait
    job.queued = np.nan
    lane.waited += wait * (clock.first_measured <= job.interval < clock.past_end)
    system.waits[job.interval, lane.node] += wait
    return wait


@inline
def leave(system: System, job: Any, outcome: int, now: float, was_let_in: bool) -> None:
    """Count a job that leaves the network, or ends a cycle."""
    clock, entry, time = system.clock[0], system.entries[job.entry], now - job.entered
    is_measured = clock.first_measured <= job.entry_interval < clock.past_end
    job.entered = np.nan
    if outcome == SERVED:
        entry.departures += 1
        entry.departure_time += time
    elif is_measured:
        entry.abandoned += outcome == ABANDONED
        entry.lost += outcome == LOST
    if not was_let_in:
        return
    system.responses[job.entry_interval, 0] += 1.0
    system.responses[job.entry_interval, 1] += time
    if is_measured:
        entry.measured += 1
        entry.response_time += time
        entry.wait += job.waited
        size = max((np.float64(time).view(np.int64) >> _DROPPED_BITS) - clock.first_bin, 0)
        system.bins[system.lanes[job.entry].job_class, size, 0] += 1.0
        system.bins[system.lanes[job.entry].job_class, size, 1] += time


@kernel
def count_unfinished(system: System) -> None:
    """Count each job that is still inside with its time so far."""
    now = system.clock[0].now
    for number in range(1, len(system.jobs)):
        job = system.jobs[number]
        if not math.isnan(job.entered):
            if not math.isnan(job.queued):
                end_wait(system, job, now)
            leave(system, job, UNFINISHED, now, True)

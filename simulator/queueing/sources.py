"""Where jobs and their times come from."""

import math
from typing import Any

import numpy as np

from simulator._jit import inline, jit
from simulator._random import bits, gamma, keyed_bits, keyed_uniform, normal, restart
from simulator._records import NONE
from simulator.network.times import LOG_ODDS
from simulator.queueing import state
from simulator.queueing.alias import draw
from simulator.queueing.events import schedule
from simulator.queueing.state import System


@inline
def emit(system: System, number: int, now: float) -> tuple[int, int]:
    """Take an unused job for a source's event, and plan its next. Return the job, which may be NONE, and its lane."""
    source, clock = system.sources[number], system.clock[0]
    key, job, lane = bits(system.random[number]), np.uint32(NONE), np.uint32(0)
    if source.is_started:
        job = clock.free_job
        clock.free_job = system.jobs[job].next
        system.jobs[job].key = keyed_bits(key, state.FOR_NEXT_VISIT)
        lane = np.uint32(draw(system.routes, source.first_column, source.columns, keyed_uniform(key, state.FOR_ROUTE)))
        source.remaining -= 1
    source.is_started = True
    time = system.times[source.time]
    if source.remaining >= 0:
        due = now if source.remaining else np.inf
    elif time.kind == state.STEPS:
        source.expected -= math.log(keyed_uniform(key, state.FOR_WORK))
        due = max(_when_promised(time, system.table, source.expected), now)
    elif time.kind == state.EXPONENTIAL:
        due = now - time.mean * math.log(keyed_uniform(key, state.FOR_WORK))
    else:  # a compensated sum (Kahan 1965), so that the millionth gap of 0.1 still ends at 100,000
        gap = _other_time(time, system.table, system.random[-1], key, state.FOR_WORK) + source.rounding
        due = max(source.due + gap, source.due)
        source.due, source.rounding = due, gap - (due - source.due)
    schedule(system.arrivals, number, due)
    return job, lane  # type: ignore[return-value]


@inline
def begin_visit(system: System, job: Any, lane: int) -> None:
    """Give a job that comes to a lane new random numbers, and its work there."""
    job.key = keyed_bits(job.key, state.FOR_NEXT_VISIT)
    job.lane, job.interval = lane, system.clock[0].interval
    mean = system.lanes[lane].exponential_mean
    if mean > 0.0:
        job.work = -mean * math.log(keyed_uniform(job.key, state.FOR_WORK))
    else:
        job.work = _other_time(system.times[lane], system.table, system.random[-1], job.key, state.FOR_WORK)


@inline
def duration(system: System, number: int, key: np.uint64, use: int) -> float:
    """Draw from one of the system's `times`, by the random number for `use` in the stream of `key`."""
    time = system.times[number]
    if time.kind == state.EXPONENTIAL:
        return -time.mean * math.log(keyed_uniform(key, use))
    return _other_time(time, system.table, system.random[-1], key, use)


@jit
def _other_time(time: Any, table: np.ndarray, random: np.ndarray, key: np.uint64, use: int) -> float:
    chance = keyed_uniform(key, use)
    if time.kind == state.QUANTILES:
        place = (math.log(chance / (1.0 - chance)) + LOG_ODDS) * ((time.count - 1) / (2 * LOG_ODDS))
        place = min(max(place, 0.0), time.count - 1.000001)
        below = time.first + int(place)
        return table[below] + (place - int(place)) * (table[below + 1] - table[below])
    if time.kind == state.ATOMS:
        return table[_last_at_most(table, time.first, time.count // 2, chance) + time.count // 2]
    if time.kind == state.TRACE:
        time.position += 1
        return table[time.first + (time.position - 1) % time.count]
    if time.kind == state.FIXED_TIME:
        return 1.0
    if time.kind == state.NEVER:
        return np.inf
    restart(random, keyed_bits(key, use))
    if time.kind == state.GAMMA:
        return gamma(random, time.shape) / time.shape
    return math.exp(time.shape * (normal(random) - time.shape / 2))


@jit
def _when_promised(time: Any, table: np.ndarray, jobs: float) -> float:
    """Invert a schedule's cumulative rate, which turns a Poisson process of rate 1 into its own (Çinlar 1975)."""
    periods, steps = np.floor(jobs / time.mean), time.count // 3
    if periods:
        jobs = max(jobs - periods * time.mean, 0.0)
    step = _last_at_most(table, time.first, steps, jobs)
    rate = table[step + 2 * steps]
    if rate == 0.0:  # only the last step can be found so
        return (periods + 1) * time.shape if time.shape else np.inf
    return periods * time.shape + table[step + steps] + (jobs - table[step]) / rate


@inline
def _last_at_most(table: np.ndarray, first: int, count: int, value: float) -> int:
    while count > 1:
        half = count // 2
        first += half * (table[first + half] <= value)
        count -= half
    return first

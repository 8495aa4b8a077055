"""Driving the compiled loop, and doing for it what needs Python: more memory, new rates, new arcs, errors."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from simulator._records import grow_pool
from simulator.learning.agents import Agents
from simulator.learning.arcs import rewire
from simulator.learning.faults import raise_fault
from simulator.learning.state import Learners, new_learners
from simulator.network.arrays import Change
from simulator.network.graph import accumulate
from simulator.network.model import Network
from simulator.queueing import events, instants, loop, setup, state, tallies

MAX_VISITS = 10_000_000
_EVENTS_PER_CALL = 500_000  # Python gets a turn, and sees Ctrl-C, several times a second
_FIRST_POOL = 32  # with features the calendar is as deep as the pool is large
_COARSEST_TICK = 1e-3  # of a job's time in service: rounding errors of this size cancel in a mean
_FOLLOWING = 2.0 ** np.arange(-10, 1)  # of the run's length: when to look whether the last jobs have left


class OverloadError(RuntimeError):
    """A simulation was stopped because jobs kept piling up."""


class DeadlockError(RuntimeError):
    """A simulation was stopped because full stations block each other for good."""


class Simulation:
    """One run. `ends` are those of the intervals that are tallied apart; `warmup` is one of them, or 0."""

    def __init__(
        self,
        network: Network,
        agents: Agents | None,
        seed: int,
        ends: np.ndarray,
        warmup: float = 0,
        max_jobs: int = 2_000_000,
        record: bool = False,
    ) -> None:
        _check_clock(network, ends[-1])
        _check_population(network, max_jobs)
        self.network, self.agents, self.ends, self.max_jobs = network, agents, ends, max_jobs
        self.learners: Learners | None = None
        if agents is not None:
            self.learners, self._functions = new_learners(network, agents, np.random.default_rng(seed))
        has_features = record or setup.needs_features(network)
        self.system, self.features = setup.new_state_of(network, seed, ends, warmup, has_features=has_features)
        self._pending = list(reversed(network.changes))
        if record:
            self._add_visits()

    def follow_out(self) -> Iterator[None]:
        """With no more arrivals, run until the jobs inside have left, for at most as long again. See `questions`."""
        self.system.clock["interval"] = len(self.ends)
        self.system = self.system._replace(arrivals=events.calendar_of(np.zeros(0)))
        self._pending = [dataclasses.replace(change, arrival=None) for change in self._pending]
        if self.features:
            self.features = self.features._replace(visits=self.features.visits[:0])
        try:
            for time in self.ends[-1] * (1 + _FOLLOWING):
                if self.system.queues["inside"].any():
                    yield from self.questions(time)
        except DeadlockError:  # it came after the measured time
            self.system.clock["now"] = 2 * self.ends[-1]
        tallies.count_unfinished(self.system)

    def run_to(self, time: float) -> None:
        """Handle all events up to `time`, for agents that need no answers."""
        list(self.questions(time))

    def questions(self, time: float) -> Iterator[None]:
        """Handle the events up to `time`, and pause whenever an environment must answer."""
        while True:
            stop = float(min(time, self._pending[-1].at if self._pending else time))
            reason = loop.advance(self.system, self.features, self.learners, stop, _EVENTS_PER_CALL)
            if reason == loop.ASKING:
                yield
            elif reason == loop.FAULTY and self.learners:
                raise_fault(self.agents, self.learners, self.system.queues, self.system.clock["now"][0])
            elif reason == loop.REACHED and stop < time:
                self._apply(self._pending.pop())
            elif reason == loop.REACHED:
                return
            elif reason == loop.OUT_OF_JOBS:
                self._add_jobs()
            elif reason == loop.OUT_OF_HOPS:
                self._add_hops()
            elif reason == loop.OUT_OF_VISITS:
                self._add_visits()
            elif reason == loop.DEADLOCKED:
                raise self._deadlock()

    def _apply(self, change: Change) -> None:
        if change.arrival is not None:
            self.system = setup.with_arrival_rates(self.system, change.arrival)
        if change.routing is not None and self.learners:
            rewire(self.learners, self.network.lanes_with(change.routing))
        elif change.routing is not None:
            self.system = setup.with_routing(self.system, change.routing)
        if change.service is not None and self.features:
            self.features.stations["service"] = change.service
            times = events.times_in(self.system.calendar)
            times[np.flatnonzero(self.features.timers["kind"] == state.NEW_SPEED)] = change.at
            self.system = self.system._replace(calendar=events.calendar_of(times))

    def _add_jobs(self) -> None:
        size = len(self.system.jobs)
        if size > self.max_jobs:
            inside = self.system.queues["inside"]
            raise OverloadError(
                f"more than max_jobs={self.max_jobs:,} jobs were in the network at time "
                f"{self.system.clock['now'][0]:.6g}, {inside.max():,} of them at node "
                f"{self.network.names[inside.argmax()]!r}; raise its service rate, send it less, or raise max_jobs"
            )
        self.system.clock["free_job"] = size
        jobs = grow_pool(self.system.jobs, min(max(2 * size, _FIRST_POOL), self.max_jobs + 1))
        jobs["entered"][size:] = jobs["queued"][size:] = np.nan
        self.system = self.system._replace(jobs=jobs)
        if self.features:
            slots = len(self.features.timers) + len(jobs)
            self.system = self.system._replace(calendar=events.widened(self.system.calendar, slots))
            agenda = events.widened(self.features.agenda, slots)
            self.features = self.features._replace(jobs=_lengthened(self.features.jobs, len(jobs)), agenda=agenda)

    def _add_hops(self) -> None:
        assert self.learners
        size = len(self.learners.hops)
        self.learners.settings["free_hop"] = size
        hops = grow_pool(self.learners.hops, max(2 * size, _FIRST_POOL))
        self.learners = self.learners._replace(hops=hops, notes=_lengthened(self.learners.notes, len(hops)))

    def _add_visits(self) -> None:
        """An event records at most two visits for each job inside."""
        assert self.features
        kept, now = int(self.system.clock["visits_kept"][0]), self.system.clock["now"][0]
        if kept > MAX_VISITS:
            raise ValueError(
                f"record=True keeps at most {MAX_VISITS:,} visits, and there were more by time {now:.6g} of "
                f"{self.ends[-1]:g}; record a shorter run"
            )
        size = min(2 * kept, MAX_VISITS) + 2 * len(self.system.jobs) + 1024
        self.features = self.features._replace(visits=_lengthened(self.features.visits, size))

    def _deadlock(self) -> DeadlockError:
        assert self.features
        clock = self.system.clock[0]
        searched = self.features.stations["search"]
        stuck = np.flatnonzero(searched == searched[clock["deadlocked"]])
        names = [repr(self.network.names[node]) for node in stuck.tolist()]
        return DeadlockError(
            f"deadlock at time {clock['now']:.6g}: {', '.join(names)} are full, and every server there holds a job "
            'that waits for another of them; give one more room, or when_full="lose"'
        )


def _lengthened(array: np.ndarray, size: int) -> np.ndarray:
    longer = np.zeros((size, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def _check_clock(network: Network, until: float) -> None:
    """One node may take no time at all, as a dispatcher does, but not a job's whole way."""
    lanes, shortest = network.lanes, np.spacing(until) / _COARSEST_TICK
    if setup.has_ties(network):
        shortest = max(shortest, 2 * instants.WIDTH * until)  # a service must end at a later instant than it began
    service, entering = lanes.service.ravel(), lanes.arrival.ravel() > 0
    for change in (change for change in network.changes if change.at < until):
        service = service if change.service is None else np.minimum(service, 1 / np.maximum(change.service, 1e-100))
        entering = entering if change.arrival is None else entering | (change.arrival > 0)
    if np.any(service[entering] < shortest):
        ways = np.where(entering, np.min([accumulate(each, service) for each in network.routings], axis=0), np.inf)
        if ways.min() < shortest:
            name = network.names[int(ways.argmin()) % network.nodes]
            raise ValueError(
                f"jobs that enter at {name!r} are served in {ways.min():.3g}, "
                f"but by until={until:g} the clock moves in steps too coarse for times under {shortest:.3g}; "
                "shorten the run"
            )


def _check_population(network: Network, max_jobs: int) -> None:
    for name, station in network.stations.items():
        count = sum((jobs.population or {}).get(name, 0) for jobs in network.classes.values())
        if count > min(station.most_servers + station.places, max_jobs):
            raise ValueError(
                f"{count:,} jobs start at {name!r}, more than it holds or than max_jobs; spread the population"
            )

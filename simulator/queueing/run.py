"""Run a simulation, and hold what it measured."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from simulator import _checks
from simulator._random import check_seed
from simulator._records import grow_pool
from simulator.learning.agents import Agents
from simulator.learning.state import new_learners
from simulator.network import measures
from simulator.network.model import Change, Network
from simulator.queueing import loop, statistics
from simulator.queueing.state import new_system, with_arrival_rates

if TYPE_CHECKING:
    import xarray as xr

_EVENTS_PER_CALL = 500_000  # Python gets a turn, and sees Ctrl-C, several times a second
_FIRST_POOL = 1024


class OverloadError(RuntimeError):
    """A simulation was stopped because jobs kept piling up."""


@dataclass(frozen=True, eq=False)
class Run:
    """What a simulation measured.

    Attributes
    ----------
    summary : dict of float
        The whole network after the warm-up. Every value is finite.
    network : Network
    agents : Sarsa, ShortestQueue, LeastExpectedDelay or None
    """

    summary: dict[str, float]
    network: Network
    agents: Agents | None
    _nodes: dict[str, np.ndarray] = field(repr=False)
    _times: np.ndarray = field(repr=False)
    _history: dict[str, np.ndarray] = field(repr=False)

    @cached_property
    def nodes(self) -> "xr.Dataset":
        """Each node after the warm-up."""
        return measures.node_dataset(self.network, self._nodes)

    @cached_property
    def history(self) -> "xr.Dataset":
        """Snapshots over `time`, warm-up included. Each covers the interval since the one before."""
        import xarray as xr

        names = measures.node_coordinate(self.network)
        ends = {end: ("arc", names[getattr(self.network, end)].to_numpy()) for end in ("source", "target")}
        return xr.Dataset(
            {name: (("time", *statistics.HISTORY_DIMENSIONS[name]), rows) for name, rows in self._history.items()},
            coords={"time": self._times, "node": names, **ends},
        )

    def network_at(self, time: float | None = None, *, since: float | None = None) -> Network:
        """Return the network with the routing in use at the snapshot nearest `time`; by default the last.

        The routing is the agents' policy averaged over their decisions in that snapshot's interval, and the rates are
        those in force at its end. Agents may overload a node for a while, and `jackson` refuses such a routing:
        `since` averages all snapshots after that time as well.
        """
        time = self._times[-1] if time is None else _checks.number("time", time, 0, self._times[-1])
        last = int(np.argmin(np.abs(self._times - time)))
        first = last if since is None else np.sum(self._times[:last] <= _checks.number("since", since, 0, time))
        network = self.network.at(np.nextafter(self._times[last], 0))
        return network.replace(routing=network.matrix(self._history["probability"][first : last + 1].mean(axis=0)))


def simulate(
    network: Network,
    agents: Agents | None = None,
    *,
    until: float,
    warmup: float,
    seed: int,
    snapshots: int = 20,
    max_jobs: int = 2_000_000,
) -> Run:
    """Simulate a network from empty.

    Parameters
    ----------
    network : Network
    agents : Sarsa, ShortestQueue or LeastExpectedDelay, optional
        Who routes the jobs; by default the network's fixed routing. Agents need a network without cycles, and keep
        its chances of leaving.
    until, warmup : float
        `summary` and `nodes` are measured from `warmup` to `until`.
    seed : int
        The same seed gives the same result. Arrivals, breakdowns, and each service and choice of route have their own
        streams, so runs that share a seed show the effect of a change with less noise.
    snapshots : int
        The number of equal intervals in `history`. It has no effect on the other results.
    max_jobs : int
        The most jobs that may be in the network at once.

    Returns
    -------
    Run

    Raises
    ------
    OverloadError
        If more than `max_jobs` jobs pile up.
    """
    if not isinstance(network, Network):
        raise ValueError(f"network must be a Network, got a {type(network).__name__}; see Network and from_networkx")
    until, warmup = _checks.number("until", until, 0, ends="(]"), _checks.number("warmup", warmup, 0)
    if warmup >= until:
        raise ValueError(f"warmup={warmup:g} must end before until={until:g}; shorten the warm-up or run for longer")
    times = np.linspace(0, until, _checks.whole("snapshots", snapshots, 1, 100_000) + 1)[1:]
    simulation = _Simulation(network, agents, check_seed(seed), _checks.whole("max_jobs", max_jobs, 1, 100_000_000))

    history: dict[str, np.ndarray] = {}
    start = previous = simulation.totals()
    row = 0
    for time in sorted({warmup, *times.tolist()}):
        simulation.run_to(time)
        totals = simulation.totals()
        if time == warmup:
            start = totals
        if time == times[row]:
            for name, values in statistics.snapshot(network, simulation.learners, previous, totals).items():
                if row == 0:
                    history[name] = np.empty((len(times), *values.shape), values.dtype)
                history[name][row] = values
            previous, row = totals, row + 1

    if previous["arrivals"] == start["arrivals"]:
        raise ValueError(
            f"no job arrived between warmup={warmup:g} and until={until:g}, so there is nothing to measure; "
            "run for longer, or raise the arrival rates"
        )
    nodes = statistics.node_measures(network, start, previous)
    return Run(statistics.summary(nodes, start, previous), network, agents, nodes, times, history)


class _Simulation:
    """Drives the compiled loop, and does for it what needs Python: more memory, new rates, errors."""

    def __init__(self, network: Network, agents: Agents | None, seed: int, max_jobs: int) -> None:
        self.network, self.max_jobs = network, max_jobs
        self.learners = new_learners(network, agents, np.random.default_rng(seed))
        self.system = new_system(network, seed)
        self.pending = list(reversed(network.changes))

    def totals(self) -> statistics.Totals:
        return statistics.read_totals(self.system, self.learners)

    def run_to(self, time: float) -> None:
        while self.pending and self.pending[-1].at <= time:
            self._advance(self.pending[-1].at)
            self._apply(self.pending.pop())
        self._advance(time)

    def _apply(self, change: Change) -> None:
        if change.arrival is not None:
            self.system = with_arrival_rates(self.system, change.arrival)
        if change.service is not None:
            self.system.stations["service"] = change.service

    def _advance(self, time: float) -> None:
        while (reason := loop.advance(self.system, self.learners, time, _EVENTS_PER_CALL)) != loop.REACHED:
            if reason == loop.OUT_OF_JOBS:
                self._add_jobs()
            elif reason == loop.OUT_OF_HOPS:
                self._add_hops()

    def _add_jobs(self) -> None:
        size = len(self.system.jobs)
        if size > self.max_jobs:
            inside = self.system.queues["inside"]
            raise OverloadError(
                f"more than max_jobs={self.max_jobs:,} jobs were in the network at time "
                f"{self.system.clock['next_arrival'][0]:.6g}, {inside.max():,} of them at node "
                f"{self.network.names[inside.argmax()]!r}; raise its service rate, send it less, or raise max_jobs"
            )
        self.system.clock["free_job"] = size
        jobs = grow_pool(self.system.jobs, min(max(2 * size, _FIRST_POOL), self.max_jobs + 1))
        self.system = self.system._replace(jobs=jobs)

    def _add_hops(self) -> None:
        size = len(self.learners.hops)
        self.learners.settings["free_hop"] = size
        hops = grow_pool(self.learners.hops, max(2 * size, _FIRST_POOL))
        inputs = np.pad(self.learners.inputs, ((0, len(hops) - size), (0, 0)))
        self.learners = self.learners._replace(hops=hops, inputs=inputs)

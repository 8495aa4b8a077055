"""Run a simulation, and hold what it measured."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import sparse

from simulator import _checks
from simulator._random import check_seed
from simulator.learning.agents import Agents
from simulator.learning.arcs import owners_of
from simulator.learning.state import learned
from simulator.network import measures
from simulator.network.model import Network
from simulator.network.stability import stability
from simulator.queueing import statistics, visits
from simulator.queueing.history import DIMENSIONS, History
from simulator.queueing.simulation import Simulation
from simulator.queueing.warmup import automatic_warmup

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

MAX_JOBS = 2_000_000
_OF_FOLLOWED_JOBS = ("waited", "measured", "response_time", "wait")


@dataclass(frozen=True, eq=False)
class Run:
    """What a simulation measured.

    Attributes
    ----------
    summary : dict of float
        The whole network after the warm-up, and each class as ``"class.entry"``. A mean over no jobs is NaN.
    network : Network
    agents : Agents or None
    warmup : float
        As given, or as chosen by ``"auto"``.
    memory : ndarray or None
        What a `Learner`, `Router` or `Sarsa` had learned by the end. Their `memory=` takes it, to start another run.
    """

    summary: dict[str, float]
    network: Network
    agents: Agents | None
    _nodes: dict[str, np.ndarray] = field(repr=False)
    _times: np.ndarray = field(repr=False)
    _history: dict[str, np.ndarray] = field(repr=False)
    _visits: np.ndarray | None = field(default=None, repr=False)
    warmup: float = 0.0
    memory: np.ndarray | None = field(default=None, repr=False)

    @cached_property
    def visits(self) -> "pd.DataFrame":
        """A row for each visit to a station, warm-up included, as it stood at the end. It needs ``record=True``."""
        if self._visits is None:
            raise ValueError("this run kept no visits; call simulate with record=True")
        return visits.table(self.network, self._visits)

    @cached_property
    def nodes(self) -> "xr.Dataset":
        """Each node after the warm-up."""
        return measures.node_dataset(self.network, self._nodes)

    @cached_property
    def history(self) -> "xr.Dataset":
        """Snapshots over `time`, warm-up included. Each covers the interval since the one before."""
        import xarray as xr

        names, arcs = measures.node_coordinate(self.network), self.network.with_all_arcs()
        ends = {end: ("arc", names[getattr(arcs, end)].to_numpy()) for end in ("source", "target")}
        return xr.Dataset(
            {name: (("time", *DIMENSIONS[name]), rows) for name, rows in self._history.items()},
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
        arcs, span = self.network.with_all_arcs(), slice(first, last + 1)
        chances = self._history["probability"][span].mean(axis=0)
        kept = self._history["open"][span].any(axis=0) | (chances > 0) if "open" in self._history else slice(None)
        ends = arcs.source[kept], arcs.target[kept]
        return network.replace(routing=sparse.coo_array((chances[kept], ends), shape=(arcs.nodes, arcs.nodes)))


def simulate(
    network: Network,
    agents: Agents | None = None,
    *,
    until: float,
    warmup: float | Literal["auto"],
    seed: int,
    snapshots: int = 20,
    max_jobs: int = MAX_JOBS,
    record: bool = False,
) -> Run:
    """Simulate a network from empty.

    Parameters
    ----------
    network : Network
    agents : Sarsa, MarginalCost, ShortestQueue, LeastExpectedDelay, Router or Learner, optional
        Who routes the jobs; by default the network's fixed routing. Agents keep its chances of leaving and of rework.
    until, warmup : float
        `summary` and `nodes` are measured from `warmup` to `until`. The jobs that arrive in that time are followed
        until they leave. With ``warmup="auto"`` a trial run on the same seed chooses it, by MSER-5.
    seed : int
        The same seed gives the same result. Arrivals, breakdowns, and each service and choice of route have their own
        streams, so runs that share a seed show the effect of a change with less noise.
    snapshots : int
        The number of equal intervals in `history`. It has no effect on the other results.
    max_jobs : int
        The most jobs that may be in the network at once.
    record : bool
        Keep `visits`.

    Returns
    -------
    Run

    Raises
    ------
    OverloadError
        If more than `max_jobs` jobs pile up.
    DeadlockError
        If full stations block each other for good.
    """
    measurement = Measurement(network, agents, until, warmup, seed, snapshots, max_jobs, record)
    list(measurement.questions())
    assert measurement.run
    return measurement.run


class Measurement:
    """A simulation on its way to a `Run`. The arguments are those of `simulate`."""

    def __init__(
        self,
        network: Network,
        agents: Agents | None,
        until: float,
        warmup: Any,
        seed: int,
        snapshots: int,
        max_jobs: int,
        record: bool,
    ) -> None:
        until, max_jobs = checked_run(network, until, warmup), _checks.whole("max_jobs", max_jobs, 1, 100_000_000)
        times, seed = np.linspace(0, until, _checks.whole("snapshots", snapshots, 1, 100_000) + 1)[1:], check_seed(seed)
        if record:
            visits.check_size(network, until)
        start = automatic_warmup(network, agents, until, [seed], max_jobs) if warmup == "auto" else float(warmup)
        self.simulation = Simulation(
            network, agents, seed, np.union1d(times, [start or until]), start, max_jobs, record
        )
        self._times, self._start, self._record = times, start, record
        self.run: Run | None = None

    def questions(self) -> Iterator[None]:
        """Simulate to the end and set `run`, with a pause whenever an environment must answer."""
        simulation, times, start = self.simulation, self._times, self._start
        first = last = statistics.read_totals(simulation.system, simulation.features)
        history, snapshot_times = History(simulation, times, first), set(times.tolist())
        for number, time in enumerate(simulation.ends.tolist()):
            simulation.system.clock["interval"] = number
            yield from simulation.questions(time)
            last = statistics.read_totals(simulation.system, simulation.features)
            first = last if time == start else first
            if time in snapshot_times:
                history.take(last)
        change = statistics.between(first, last)
        if not change["arrivals"].any():
            raise ValueError(
                f"no job arrived between warmup={start:g} and until={times[-1]:g}, so there is nothing to measure; "
                "run for longer, or raise the arrival rates"
            )
        network, agents, learners = simulation.network, simulation.agents, simulation.learners
        recorded = visits.so_far(simulation) if self._record else None
        memory = learned(learners, agents) if learners and agents else None  # before the network empties
        yield from simulation.follow_out()
        history.close()
        followed = statistics.read_totals(simulation.system, simulation.features)
        change |= {name: followed[name] for name in _OF_FOLLOWED_JOBS}
        summary, nodes = _measures(simulation, change, start)
        self.run = Run(summary, network, agents, nodes, times, history.rows, recorded, start, memory)


def checked_run(network: Network, until: float, warmup: Any) -> float:
    """Refuse what cannot be simulated, and return `until` as a float."""
    if not isinstance(network, Network):
        raise ValueError(f"network must be a Network, got a {type(network).__name__}; see Network and from_networkx")
    until = _checks.number("until", until, 0, ends="(]")
    if isinstance(warmup, str):
        _checks.choice("warmup", warmup, ["auto"])
    elif _checks.number("warmup", warmup, 0) >= until:
        raise ValueError(f"warmup={warmup:g} must end before until={until:g}; shorten the warm-up or run for longer")
    return until


def _measures(
    simulation: Simulation, change: statistics.Totals, warmup: float
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    network, learners, bins, everyone = simulation.network, simulation.learners, simulation.system.bins, slice(None)
    choices = owners_of(network.lanes_with(network.routing_before(simulation.ends[-1]))) if learners else None
    certain = stability(network, warmup, simulation.ends[-1], choices)
    summary = statistics.summary(change, bins, certain, everyone)
    for row, name in enumerate(network.classes):
        own = statistics.summary(change, bins, certain, slice(row, row + 1))
        summary |= {f"{name}.{entry}": value for entry, value in own.items()}
    return summary, statistics.node_measures(statistics.of_classes(change, everyone), certain, everyone)

"""Run a simulation, and hold what it measured."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from simulator import _checks
from simulator._random import check_seed
from simulator.learning.agents import Agents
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
    """

    summary: dict[str, float]
    network: Network
    agents: Agents | None
    _nodes: dict[str, np.ndarray] = field(repr=False)
    _times: np.ndarray = field(repr=False)
    _history: dict[str, np.ndarray] = field(repr=False)
    _visits: np.ndarray | None = field(default=None, repr=False)
    warmup: float = 0.0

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

        names = measures.node_coordinate(self.network)
        ends = {end: ("arc", names[getattr(self.network, end)].to_numpy()) for end in ("source", "target")}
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
        return network.replace(routing=network.matrix(self._history["probability"][first : last + 1].mean(axis=0)))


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
    agents : Sarsa, MarginalCost, ShortestQueue, LeastExpectedDelay or Router, optional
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
    until, max_jobs = checked_run(network, until, warmup), _checks.whole("max_jobs", max_jobs, 1, 100_000_000)
    times, seed = np.linspace(0, until, _checks.whole("snapshots", snapshots, 1, 100_000) + 1)[1:], check_seed(seed)
    if record:
        visits.check_size(network, until)
    start = automatic_warmup(network, agents, until, [seed], max_jobs) if warmup == "auto" else float(warmup)
    simulation = Simulation(network, agents, seed, np.union1d(times, [start or until]), start, max_jobs, record)

    first = last = statistics.read_totals(simulation.system, simulation.features)
    history, snapshot_times = History(simulation, times, first), set(times.tolist())
    for time in simulation.intervals():
        last = statistics.read_totals(simulation.system, simulation.features)
        first = last if time == start else first
        if time in snapshot_times:
            history.take(last)
    change = statistics.between(first, last)
    if not change["arrivals"].any():
        raise ValueError(
            f"no job arrived between warmup={start:g} and until={until:g}, so there is nothing to measure; "
            "run for longer, or raise the arrival rates"
        )
    recorded = visits.so_far(simulation) if record else None
    simulation.follow_out()
    history.close()
    followed = statistics.read_totals(simulation.system, simulation.features)
    change |= {name: followed[name] for name in _OF_FOLLOWED_JOBS}
    summary, nodes = _measures(simulation, change, start)
    return Run(summary, network, agents, nodes, times, history.rows, recorded, start)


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
    choices = learners.arcs["agent"][np.argsort(learners.arcs["position"])].astype(int) if learners else None
    certain = stability(network, warmup, simulation.ends[-1], choices)
    summary = statistics.summary(change, bins, certain, everyone)
    for row, name in enumerate(network.classes):
        own = statistics.summary(change, bins, certain, slice(row, row + 1))
        summary |= {f"{name}.{entry}": value for entry, value in own.items()}
    return summary, statistics.node_measures(statistics.of_classes(change, everyone), certain, everyone)

"""Any network as one graph of lanes. A lane is one class of job at one node: lane = class · nodes + node."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from simulator.network import graph
from simulator.network.arrays import ROUNDING, forwarding_of
from simulator.network.parts import JobClass, Station
from simulator.network.times import Schedule, mean_of

MAX_CLASSES, MAX_LANES = 100, 1_000_000


@dataclass(frozen=True, eq=False)
class Lanes:
    """What the traffic equations and the event loop need of the jobs.

    Attributes
    ----------
    arrival : ndarray, shape (classes, nodes)
        Rates from outside, at a schedule's peak. A closed class has 1 at its home, so that its flows are per cycle.
    service : ndarray, shape (classes, nodes)
        Mean times; 0 where a class does not go.
    routing : sparse array, shape (lanes, lanes)
        A closed class has no arcs into its home: its jobs leave, and enter again.
    population, priority : ndarray, shape (classes,)
        The population of an open class is 0.
    """

    arrival: np.ndarray
    service: np.ndarray
    routing: sparse.csr_array
    population: np.ndarray
    priority: np.ndarray

    @property
    def source(self) -> np.ndarray:
        """The lane that each arc leaves."""
        return np.repeat(np.arange(self.service.size), np.diff(self.routing.indptr))

    @property
    def forwarding(self) -> np.ndarray:
        """The chance that a job goes on from each lane."""
        return forwarding_of(self.routing)

    def flows(self, arrival: np.ndarray) -> np.ndarray:
        """Solve the traffic equations for the rate into each lane from all sides, shape (classes, nodes)."""
        return np.maximum(graph.accumulate(self.routing.T, arrival.ravel()), 0).reshape(arrival.shape)

    def usual_flows(self, servers: np.ndarray) -> np.ndarray:
        """Return flows of the right size, with each closed class at the bound on its throughput."""
        flows = self.flows(self.arrival)
        for closed in np.flatnonzero(self.population):
            demands = flows[closed] * self.service[closed]
            flows[closed] /= max(demands.sum() / self.population[closed], np.max(demands / servers)) or 1
        return flows

    def weights(self, servers: np.ndarray) -> np.ndarray:
        """Return each class's usual share of each node's jobs. A lane that is unused counts only if it is alone."""
        flows = self.usual_flows(servers) + 1e-100
        flows[(self.service == 0) & (flows <= 1e-100) & (len(flows) > 1)] = 1e-200
        return flows / flows.sum(axis=0)


def lanes_of(stations: Mapping[Hashable, Station], classes: Mapping[str, JobClass]) -> Lanes:
    """Check that the stations and classes fit together, and lay them out."""
    for what, given, kind in (("stations", stations, Station), ("classes", classes, JobClass)):
        if not (isinstance(given, Mapping) and given and all(isinstance(each, kind) for each in given.values())):
            raise ValueError(f"{what} must map names to {kind.__name__} objects, got {given!r:.80}; give at least one")
    if len(classes) > MAX_CLASSES or len(classes) * len(stations) > MAX_LANES:
        raise ValueError(
            f"a network has at most {MAX_CLASSES} classes, and {MAX_LANES:,} classes × stations; "
            f"got {len(classes):,} × {len(stations):,}"
        )
    index = {name: node for node, name in enumerate(stations)}
    arrival, service = np.zeros((2, len(classes), len(stations)))
    blocks = []
    for row, (name, jobs) in enumerate(classes.items()):
        if not isinstance(name, str):
            raise ValueError(f"a class's name must be text, since it names entries of the summary; got {name!r}")
        try:
            _check_stations(jobs, stations)
            blocks.append(_routing(jobs, index))
        except ValueError as error:
            raise ValueError(f"class {name!r}: {error}") from None
        for station, time in (jobs.arrival or {next(iter(jobs.population)): 1.0}).items():
            arrival[row, index[station]] = max(time.values) if isinstance(time, Schedule) else 1 / mean_of(time)
        for station, time in jobs.service.items():
            service[row, index[station]] = mean_of(time)
    population = np.array([sum((jobs.population or {}).values()) for jobs in classes.values()])
    routing = sparse.csr_array(sparse.block_diag(blocks))
    return Lanes(arrival, service, routing, population, np.array([float(jobs.priority) for jobs in classes.values()]))


def _check_stations(jobs: JobClass, stations: Mapping[Hashable, Station]) -> None:
    targets = [target for row in jobs.routing.values() for target in row]
    visited = [*(jobs.arrival or jobs.population), *targets]
    for name in [*visited, *jobs.service, *jobs.routing, *jobs.patience]:
        if name not in stations:
            raise ValueError(f"there is no station {name!r}; choose from {', '.join(map(repr, stations)):.200}")
    for name in visited:
        if name not in jobs.service:
            raise ValueError(f"its jobs go to {name!r}, but have no service there; add it to service=")
        if not np.isfinite(mean_of(jobs.service[name])):
            raise ValueError(f"the service at {name!r} has no finite mean; truncate its distribution")
    if jobs.population:
        home = next(iter(jobs.population))
        losing = any(stations[name].when_full == "lose" and stations[name].places < np.inf for name in visited)
        if stations[home].places < np.inf and (jobs.patience or losing):
            raise ValueError(f"jobs that give up or are lost return to {home!r}, which may be full; give it room=None")


def _routing(jobs: JobClass, index: dict[Hashable, int]) -> sparse.coo_array:
    for station, row in jobs.routing.items():
        if (total := sum(row.values())) > 1 + ROUNDING:
            raise ValueError(f"the routing from {station!r} must sum to at most 1, got {total:g}; scale it down")
    homes = list(jobs.population or ())[:1]
    arcs = [
        (index[station], index[target], chance)
        for station, row in jobs.routing.items()
        for target, chance in row.items()
        if target not in homes
    ]
    sources, targets, chances = np.array(arcs).reshape(-1, 3).T
    matrix = sparse.coo_array((chances, (sources.astype(int), targets.astype(int))), shape=(len(index), len(index)))
    if (node := graph.trapped_node(matrix.tocsr(), matrix.sum(axis=1) < 1 - ROUNDING)) is not None:
        way = f"return to {homes[0]!r}; name first in population= a station of every cycle" if homes else "leave"
        advice = "" if homes else "; make the routing from one of its stations sum to less than 1"
        raise ValueError(f"{list(index)[node]!r} is on a loop from which jobs can never {way}{advice}")
    return matrix


def rework_arcs(lanes: Lanes) -> np.ndarray:
    """Mark the arcs that send a job back: those that close a loop, and those from whose target every way out does.

    Loops are found by a depth-first search from where jobs enter.
    """
    first, targets = lanes.routing.indptr.tolist(), lanes.routing.indices.tolist()
    rework, leads_out = [False] * len(targets), (lanes.forwarding < 1).tolist()
    unseen, on_path, done = range(3)
    state, cursor = [unseen] * len(leads_out), first[:-1]
    for root in np.argsort(-lanes.arrival.ravel(), kind="stable").tolist():
        path = [root] if state[root] == unseen else []
        while path:
            lane = path[-1]
            state[lane], arc = on_path, cursor[lane]
            if arc == first[lane + 1]:
                state[path.pop()] = done
            elif state[targets[arc]] == unseen:
                path.append(targets[arc])
            else:
                rework[arc] = state[targets[arc]] == on_path or not leads_out[targets[arc]]
                leads_out[lane] |= not rework[arc]
                cursor[lane] += 1
    return np.array(rework, dtype=bool)

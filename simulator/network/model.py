"""A queueing network as an immutable value."""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from simulator import _checks
from simulator.network import arrays, graph
from simulator.network.arrays import Change
from simulator.network.lanes import Lanes, lanes_of
from simulator.network.parts import JobClass, Station
from simulator.network.times import Schedule


class Network:
    """An open network of first-come, first-served queues with Poisson arrivals and unlimited waiting room.

    Every option that describes a node takes one value for all nodes or one value for each. `Network.build` makes
    networks with classes of job, finite room, abandonment and shifts.

    Parameters
    ----------
    arrival : array_like, shape (nodes,)
        Rate of jobs from outside.
    service : array_like, shape (nodes,)
        Rate of one server: the inverse of the mean service time.
    routing : array_like or sparse array, shape (nodes, nodes)
        Chance that a job goes from the row's node to the column's. What a row lacks of 1 leaves the network.
        A zero stored in a sparse matrix is an arc that is unused now, but open to agents.
    servers : int or array_like
        Servers that share the node's queue.
    distribution : {"exponential", "fixed", "gamma", "lognormal"} or a sequence of them
        Distribution of the service time.
    variation : float or array_like
        Standard deviation over mean of gamma and log-normal service times. Erlang-k is gamma with 1/√k.
    failure, repair : float or array_like
        Rates at which the whole node breaks down, busy or not, and is repaired. Service resumes where it stopped.
    changes : sequence of Change
        Rates and routings that take over at given times.
    names : sequence, optional
        A label for each node, used in results and messages. The default is 0, 1, 2, ….

    Attributes
    ----------
    first_arc : ndarray, shape (nodes + 1,)
        Node i's arcs are ``first_arc[i]:first_arc[i + 1]``.
    source, target, probability : ndarray, shape (arcs,)
        The arcs, sorted by source and then target.
    stations, classes : mapping
        Those given to `build`. The arrays of such a network are averages over its classes, at their peak.
    """

    arrival: np.ndarray
    service: np.ndarray
    servers: np.ndarray
    distribution: np.ndarray
    variation: np.ndarray
    failure: np.ndarray
    repair: np.ndarray
    changes: tuple[Change, ...]
    names: Sequence[Hashable]
    first_arc: np.ndarray
    target: np.ndarray
    probability: np.ndarray
    stations: Mapping[Hashable, Station] = MappingProxyType({})
    classes: Mapping[str, JobClass] = MappingProxyType({})
    _lanes: Lanes | None = None

    def __init__(
        self,
        arrival: ArrayLike,
        service: ArrayLike,
        routing: ArrayLike | sparse.sparray,
        *,
        servers: ArrayLike = 1,
        distribution: str | Sequence[str] = "exponential",
        variation: ArrayLike = 1.0,
        failure: ArrayLike = 0.0,
        repair: ArrayLike = 0.0,
        changes: Iterable[Change] = (),
        names: Iterable[Hashable] | None = None,
    ) -> None:
        matrix = arrays.square_matrix(routing)
        names = arrays.node_names(names, matrix.shape[0])
        self.__setstate__(
            {
                "names": names,
                "arrival": arrays.checked_rates("arrival rate", arrival, names),
                "service": arrays.checked_rates("service rate", service, names, positive=True),
                "servers": arrays.checked_servers(servers, names),
                "distribution": arrays.checked_distributions(distribution, names),
                "variation": arrays.checked_rates("variation", variation, names, positive=True),
                "failure": arrays.checked_rates("failure rate", failure, names),
                "repair": arrays.checked_rates("repair rate", repair, names),
                "changes": arrays.checked_changes(changes, names),
                "first_arc": matrix.indptr.astype(np.int64),
                "target": matrix.indices.astype(np.int64),
                "probability": matrix.data,
            }
        )
        self._check_nodes()
        arrays.check_routing(matrix, names)

    @classmethod
    def build(cls, stations: Mapping[Hashable, Station], classes: Mapping[str, JobClass]) -> "Network":
        """Make a network from named stations and classes of job.

        Examples
        --------
        >>> calls = JobClass(arrival={"desk": 0.04}, service={"desk": 1 / 180}, patience=1 / 120)
        >>> centre = Network.build({"desk": Station(servers=10)}, {"calls": calls})
        """
        lanes, network = lanes_of(stations, classes), object.__new__(cls)
        servers = np.array([max(station.most_servers, 1) for station in stations.values()])
        weights = lanes.weights(servers)
        arcs, nodes = lanes.routing.tocoo(), len(stations)
        ends = (arcs.row % nodes, arcs.col % nodes)
        matrix = sparse.csr_array((arcs.data * weights.ravel()[arcs.row], ends), shape=(nodes, nodes))
        network.__setstate__(
            {
                "names": arrays.node_names(stations, nodes),
                "arrival": lanes.arrival.sum(axis=0),
                "service": 1 / np.maximum((weights * lanes.service).sum(axis=0), 1e-100),
                "servers": servers,
                "distribution": np.full(nodes, "exponential"),
                "variation": np.ones(nodes),
                "failure": np.array([float(station.failure) for station in stations.values()]),
                "repair": np.array([float(station.repair) for station in stations.values()]),
                "changes": (),
                "first_arc": matrix.indptr.astype(np.int64),
                "target": matrix.indices.astype(np.int64),
                "probability": matrix.data,
                "stations": dict(stations),
                "classes": dict(classes),
                "_lanes": lanes,
            }
        )
        return network

    @property
    def lanes(self) -> Lanes:
        """Each class of job at each node. A network from arrays has one class."""
        return self._lanes or Lanes(self.arrival[None], 1 / self.service[None], self.routing, np.zeros(1), np.zeros(1))

    @property
    def nodes(self) -> int:
        """The number of nodes."""
        return len(self.names)

    @property
    def arcs(self) -> int:
        """The number of arcs."""
        return len(self.target)

    @property
    def source(self) -> np.ndarray:
        return np.repeat(np.arange(self.nodes), self.out_degree)

    @property
    def out_degree(self) -> np.ndarray:
        """Arcs that leave each node, shape (nodes,)."""
        return np.diff(self.first_arc)

    @property
    def in_degree(self) -> np.ndarray:
        """Arcs that enter each node, shape (nodes,)."""
        return np.bincount(self.target, minlength=self.nodes)

    @property
    def routing(self) -> sparse.csr_array:
        """A copy of the routing matrix."""
        return self.matrix(self.probability)

    @property
    def forwarding(self) -> np.ndarray:
        """The chance that a job goes on from each node rather than leaving, shape (nodes,)."""
        return arrays.forwarding_of(self.routing)

    @property
    def routings(self) -> list[sparse.csr_array]:
        """The lanes' routing at the start, and then that of each change that has one."""
        return [self.lanes.routing, *(change.routing for change in self.changes if change.routing is not None)]

    def lanes_with(self, routing: sparse.csr_array) -> Lanes:
        """Return the lanes under one of the `routings`."""
        return dataclasses.replace(self.lanes, routing=routing)

    def routing_before(self, time: float) -> sparse.csr_array:
        """Return the one of the `routings` that is in force just before `time`."""
        return self.routings[sum(change.at < time and change.routing is not None for change in self.changes)]

    def with_all_arcs(self) -> "Network":
        """Return the network with every arc that it ever has, as in a run's history. Later ones have a chance of 0."""
        first, *later = (routing.tocoo() for routing in self.routings)
        if not later:
            return self
        chances = np.concatenate([first.data, *(0 * routing.data for routing in later)])
        ends = np.hstack([routing.coords for routing in (first, *later)])
        changes = [dataclasses.replace(change, routing=None) for change in self.changes]
        return self.replace(routing=sparse.coo_array((chances, tuple(ends)), first.shape), changes=changes)

    def matrix(self, values: ArrayLike) -> sparse.csr_array:
        """Put one value for each arc into a sparse (nodes, nodes) matrix."""
        return sparse.csr_array((values, self.target, self.first_arc), shape=(self.nodes, self.nodes), copy=True)

    def replace(self, **options: Any) -> "Network":
        """Copy the network, with some of the constructor's arguments replaced.

        One from `build` takes `stations` and `classes`, and `routing` if it has one class.
        """
        if self.classes:
            return self._rebuilt(**options)
        return Network(**self._options() | options)

    def at(self, time: float) -> "Network":
        """Return the network with the rates and the routing that are in force at `time`, for good.

        It has no changes, but for one at time 0 that stops any nodes that are stopped at `time`.
        """
        time, arrival, service = _checks.number("time", time, 0), self.arrival, self.service
        if self.classes:
            return self._unscheduled(time)
        for change in self.changes:
            if change.at <= time:
                arrival = arrival if change.arrival is None else change.arrival
                service = service if change.service is None else change.service
        stops = () if service.all() else [Change(0, service=service)]
        service, routing = np.where(service > 0, service, self.service), self.routing_before(np.nextafter(time, np.inf))
        return self.replace(arrival=arrival, service=service, routing=routing, changes=stops)

    def acyclic_order(self, purpose: str) -> np.ndarray:
        """Order the nodes from sources to sinks, or refuse on behalf of `purpose` if there is a cycle."""
        order = graph.topological_order(self.routing)
        if order is None:
            name = self.names[graph.node_on_cycle(self.routing)]
            raise ValueError(
                f"node {name!r} lies on a cycle, and {purpose} only on networks without cycles; "
                "remove an arc of the cycle"
            )
        return order

    def _rebuilt(self, stations: Any = None, classes: Any = None, routing: Any = None, **others: Any) -> "Network":
        if others or (routing is not None and len(self.classes) > 1):
            raise ValueError(
                f"{next(iter(others), 'routing')} belongs to this network's stations or classes; replace those instead"
            )
        if routing is not None:
            rows: dict[Hashable, dict[Hashable, float]] = {}
            arcs = arrays.square_matrix(routing).tocoo()
            for source, target, chance in zip(arcs.row, arcs.col, arcs.data, strict=True):
                rows.setdefault(self.names[source], {})[self.names[target]] = chance
            classes = {name: dataclasses.replace(jobs, routing=rows) for name, jobs in self.classes.items()}
        return Network.build(stations or self.stations, classes or self.classes)

    def _unscheduled(self, time: float) -> "Network":
        def held(value: Any) -> Any:
            return value.at(time) if isinstance(value, Schedule) else value

        stations = {
            name: dataclasses.replace(station, servers=held(station.servers) or Schedule({0: 0}))
            for name, station in self.stations.items()
        }
        classes = {
            name: dataclasses.replace(jobs, arrival=jobs.arrival and {at: held(v) for at, v in jobs.arrival.items()})
            for name, jobs in self.classes.items()
        }
        return Network.build(stations, classes)

    def _options(self) -> dict[str, Any]:
        arcs = ("first_arc", "target", "probability")
        return {name: value for name, value in vars(self).items() if name not in arcs} | {"routing": self.routing}

    def _check_nodes(self) -> None:
        unshaped = np.isin(self.distribution, ("exponential", "fixed")) & (self.variation != 1)
        rule = 'applies only to distribution="gamma" or "lognormal"'
        arrays.refuse(unshaped, self.names, self.variation, "variation", rule, "choose one of those or leave it at 1")
        doomed = (self.failure > 0) & (self.repair == 0)
        arrays.refuse(
            doomed, self.names, self.repair, "repair rate", "must be above 0 where nodes fail", "give repair="
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        changed = [rates for change in state["changes"] for rates in change.arrays]
        for value in [*state.values(), *changed]:
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Network cannot be changed; make a new one with network.replace({name}=...)")

    def _value(self) -> tuple[object, ...]:
        contents = [value.tobytes() for value in vars(self).values() if isinstance(value, np.ndarray)]
        changes = [
            (change.at, *(None if rates is None else rates.astype(float).tobytes() for rates in change.arrays))
            for change in self.changes
        ]
        return (self.names, *contents, *changes, *self.stations.values(), *self.classes.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self._value() == other._value()

    def __hash__(self) -> int:
        return hash(self._value())

    def __repr__(self) -> str:
        if self.classes:
            return f"<Network: {self.nodes:,} stations, classes {', '.join(self.classes)}>"
        return f"<Network: {self.nodes:,} nodes, {self.arcs:,} arcs, {self.arrival.sum():.4g} arrivals per unit time>"

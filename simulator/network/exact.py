"""Jackson's steady state of a network of M/M/c queues."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from simulator.network import measures
from simulator.network.arrays import MAX_SERVERS
from simulator.network.graph import accumulate
from simulator.network.model import Network
from simulator.network.parts import Station
from simulator.network.times import Schedule, Times

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class SteadyState:
    """What `jackson`, `erlang` or `mva` found. `summary` and `nodes` use the same names as a simulation's."""

    summary: dict[str, float]
    network: Network
    _nodes: dict[str, np.ndarray] = field(repr=False)

    @cached_property
    def nodes(self) -> "xr.Dataset":
        """The measures of each node."""
        return measures.node_dataset(self.network, self._nodes)


def jackson(network: Network) -> SteadyState:
    """Solve a network exactly.

    Raises
    ------
    ValueError
        If there is no exact steady state: service times that are not exponential, breakdowns, rates that change,
        or a node that gets more than it can serve.
    """
    require_product_form(network, "jackson")
    flow = traffic(network)
    capacity = network.service * network.servers
    utilisation = flow / capacity
    if utilisation[node := int(np.argmax(utilisation))] >= 1 - 1e-12:
        raise ValueError(
            f"node {network.names[node]!r} gets {flow[node]:.6g} jobs per unit time and can serve "
            f"{capacity[node]:.6g}, so there is no steady state; raise its service rate or send it less"
        )
    delay = waiting_chance(utilisation, network.servers) / (capacity - flow)
    stay = delay + 1 / network.service
    wait = np.where([station.discipline == "sharing" for station in network.stations.values()] or False, 0, delay)
    nodes = {
        "utilisation": utilisation,
        "jobs": flow * stay,
        "queue": flow * wait,
        "wait": np.where(flow > 0, wait, np.nan),
        "throughput": flow,
        "response_time": np.where(network.arrival > 0, accumulate(network.routing, stay), np.nan),
    }
    return SteadyState(measures.summarise(nodes, network.arrival.sum()), network, nodes)


def traffic(network: Network) -> np.ndarray:
    """Solve the traffic equations λ = λ₀ + Qᵀλ for each node's rate of arrivals from all sides, shape (nodes,)."""
    return np.maximum(accumulate(network.routing.T, network.arrival), 0)


def waiting_chance(utilisation: np.ndarray, servers: np.ndarray) -> np.ndarray:
    """Erlang's C formula: the chance that a job finds all the servers of an M/M/c queue busy."""
    if servers.max() == 1:
        return utilisation
    from scipy import special

    servers = np.minimum(servers, MAX_SERVERS)  # infinite ones have a utilisation of 0
    offered = utilisation * servers
    exactly_full = np.exp(special.xlogy(servers, offered) - offered - special.gammaln(servers + 1))
    blocking = exactly_full / special.pdtr(servers, offered)
    return blocking / (1 - utilisation * (1 - blocking))


def require_product_form(network: Network, caller: str) -> None:
    """Refuse a network for which Jackson's theorem does not hold."""
    require_exponential(network, caller)
    require_free_flow(network, caller)
    if len(network.classes) > 1 or network.lanes.population.any():
        raise ValueError(f"{caller} needs one open class of job; see mva, or use simulate")
    if not network.arrival.any():
        raise ValueError("every arrival rate is 0, so there are no jobs to measure; give a node a rate above 0")


def require_free_flow(network: Network, caller: str) -> None:
    """Refuse stations that turn jobs away, or that treat the classes differently."""
    for name, station in network.stations.items():
        visitors = [jobs for jobs in network.classes.values() if name in jobs.service]
        if station.places < np.inf or any(name in jobs.patience for jobs in visitors):
            raise ValueError(
                f"station {name!r} has finite room or impatient jobs, and {caller} is exact only without; "
                "see erlang, or use simulate"
            )
        if not _is_insensitive(station) and len({(jobs.service[name], jobs.priority) for jobs in visitors}) > 1:
            raise ValueError(
                f"classes differ in service or priority at station {name!r}, and {caller} is exact only if they share "
                "its servers; use simulate"
            )


def _is_insensitive(station: Station) -> bool:
    """Whether only the mean of a service time matters to its means (Baskett, Chandy, Muntz and Palacios 1975)."""
    return station.discipline == "sharing" or station.servers == np.inf


def require_exponential(network: Network, caller: str) -> None:
    """Refuse a network whose rates change, or whose times have a memory that matters."""
    for name, station in network.stations.items():
        times = [station.servers]
        for jobs in network.classes.values():
            times += [(jobs.arrival or {}).get(name), jobs.patience.get(name)]
            times += [] if _is_insensitive(station) else [jobs.service.get(name)]
        if any(isinstance(time, Schedule | Times) for time in times):
            raise ValueError(
                f"station {name!r} has a schedule, a distribution or a trace, and {caller} is exact only for constant "
                "rates; use simulate"
            )
    last = network.changes[-1] if network.changes else None
    if last is not None and last.at == 0 and last.service is not None and not last.service.all():
        raise ValueError(
            f"node {network.names[last.service.argmin()]!r} is stopped, and {caller} needs every node to run; "
            "take the network at a time when it does, or use simulate"
        )
    if network.changes:
        raise ValueError(
            f"{caller} needs constant rates and routing, but they change at time {network.changes[0].at:g}; "
            "pass network.at(time), or use simulate"
        )
    if (other := np.flatnonzero(network.distribution != "exponential")).size:
        raise ValueError(
            f"node {network.names[other[0]]!r} has {network.distribution[other[0]]} service times, and {caller} is "
            "exact only for exponential ones; use simulate"
        )
    if (failing := np.flatnonzero(network.failure)).size:
        raise ValueError(
            f"node {network.names[failing[0]]!r} breaks down, and {caller} is exact only without breakdowns; "
            "pass network.replace(failure=0), or use simulate"
        )

"""Jackson's steady state of a network of M/M/c queues."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from simulator.network import measures
from simulator.network.graph import accumulate
from simulator.network.model import Network

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class SteadyState:
    """What `jackson` found. `summary` and `nodes` use the same names as a simulation's."""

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
    wait = waiting_chance(utilisation, network.servers) / (capacity - flow)
    stay = wait + 1 / network.service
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

    offered = utilisation * servers
    exactly_full = np.exp(special.xlogy(servers, offered) - offered - special.gammaln(servers + 1))
    blocking = exactly_full / special.pdtr(servers, offered)
    return blocking / (1 - utilisation * (1 - blocking))


def require_product_form(network: Network, caller: str) -> None:
    """Refuse a network for which Jackson's theorem does not hold."""
    last = network.changes[-1] if network.changes else None
    if last is not None and last.at == 0 and last.service is not None and not last.service.all():
        raise ValueError(
            f"node {network.names[last.service.argmin()]!r} is stopped, and {caller} needs every node to run; "
            "take the network at a time when it does, or use simulate"
        )
    if network.changes:
        raise ValueError(
            f"{caller} needs constant rates, but they change at time {network.changes[0].at:g}; "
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
    if not network.arrival.any():
        raise ValueError("every arrival rate is 0, so there are no jobs to measure; give a node a rate above 0")

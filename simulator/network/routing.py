"""Fixed routings to measure agents against: the even split, and the best one."""

import warnings

import numpy as np

from simulator import _checks
from simulator._jit import kernel
from simulator.network.exact import require_product_form, traffic, waiting_chance
from simulator.network.model import Network

_MAX_STEPS = 50_000


def uniform_routing(network: Network) -> Network:
    """Return the network with each node's onward jobs spread evenly over its arcs."""
    source = network.source
    return network.replace(routing=network.matrix(network.forwarding[source] / network.out_degree[source]))


def optimal_routing(network: Network, *, tolerance: float = 1e-3) -> Network:
    """Return the network with the fixed routing that gives the least mean response time.

    The mean number of jobs is convex in the arc flows. The conjugate Frank-Wolfe method (Mitradjieva and Lindberg
    2013) minimises it with one shortest-path pass per step, and each pass also bounds the minimum from below.

    Parameters
    ----------
    network : Network
        Without cycles, and of a kind that `jackson` solves. Its present routing may be overloaded. The chance of
        leaving at each node is kept, and so are arcs that end up unused.
    tolerance : float
        The response time is proved to be within this share of the least possible.

    Raises
    ------
    ValueError
        If no routing keeps every node's utilisation below 0.9999.
    """
    tolerance = _checks.number("tolerance", tolerance, 0, 1, ends="()")
    require_product_form(network, "optimal_routing")
    if np.isinf(network.servers).any():
        raise ValueError("optimal_routing needs a finite number of servers at each station; give a large one instead")
    problem = _Problem(network)
    flows = traffic(network)[network.source] * network.probability
    # The cost is continued as a parabola above a ceiling, so that an overloaded start can be improved.
    for ceiling in (0.9, 0.99, 0.999, 0.9999):
        flows, gap = problem.descend(flows, ceiling, tolerance)
        utilisation = problem.utilisation(flows)
        if utilisation.max() <= ceiling:
            break
    else:
        node = int(np.argmax(utilisation))
        raise ValueError(
            f"no routing keeps this network stable: the best one found runs node {network.names[node]!r} at "
            f"{utilisation[node]:.4g} of its capacity; raise service rates or lower arrival rates"
        )
    if gap > tolerance:
        warnings.warn(
            f"after {_MAX_STEPS:,} steps the routing is proved within {gap:.2g} of the best, short of "
            f"tolerance={tolerance:g}; raise the tolerance",
            stacklevel=2,
        )
    source = network.source
    leaving = np.bincount(source, flows, network.nodes)[source]
    probability = np.divide(
        flows * network.forwarding[source], leaving, out=network.probability.copy(), where=leaving > 0
    )
    return network.replace(routing=network.matrix(probability))


class _Problem:
    """The mean number of jobs in a network as a function of its arc flows."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.capacity = network.service * network.servers
        order = network.acyclic_order("optimal_routing works")
        self.graph = (
            order,
            network.first_arc.copy(),
            network.target.copy(),
            network.forwarding,
            network.arrival.copy(),
        )

    def utilisation(self, flows: np.ndarray) -> np.ndarray:
        return (self.network.arrival + np.bincount(self.network.target, flows, self.network.nodes)) / self.capacity

    def cost(self, utilisation: np.ndarray, ceiling: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each node's jobs, their slope in utilisation, and the curvature of its M/M/1 counterpart."""
        servers = self.network.servers
        load = np.minimum(utilisation, ceiling)
        excess, idle = utilisation - load, 1 - load
        chance = waiting_chance(load, servers)
        jobs = servers * load + chance * load / idle
        slope = servers + chance * (servers + (1 + load * (1 - chance)) / (idle * idle))
        curvature = 2 / (idle * idle * idle)
        return jobs + excess * (slope + excess * curvature / 2), slope + excess * curvature, curvature

    def descend(self, flows: np.ndarray, ceiling: float, tolerance: float) -> tuple[np.ndarray, float]:
        """Improve `flows`, and return them with the share by which their cost may still exceed the least."""
        bound, aim = 1e-100, flows
        utilisation = aimed = self.utilisation(flows)
        for _ in range(_MAX_STEPS):
            jobs, slope, curvature = self.cost(utilisation, ceiling)
            corner = _cheapest_flows(slope / self.capacity, *self.graph)
            cornered = self.utilisation(corner)
            total = jobs.sum()
            bound = max(bound, total + np.sum(slope * (cornered - utilisation)))
            if (gap := total / bound - 1) <= tolerance:
                break
            # Blend the new corner with the last aim, so that the step does not undo the last one.
            pull = curvature * (aimed - utilisation)
            across = np.sum(pull * (cornered - aimed))
            blend = np.sum(pull * (cornered - utilisation)) / across if across else 0.0
            blend = min(blend, 0.99) if 0 < blend < 1 else 0.0
            aim, aimed = blend * aim + (1 - blend) * corner, blend * aimed + (1 - blend) * cornered
            step = self.step(utilisation, aimed - utilisation, ceiling)
            flows, utilisation = flows + step * (aim - flows), utilisation + step * (aimed - utilisation)
        return flows, gap

    def step(self, utilisation: np.ndarray, direction: np.ndarray, ceiling: float) -> float:
        """Minimise the cost along `direction`, over [0, 1], by Newton's method inside a shrinking bracket."""
        low, high, step = 0.0, 1.0, 0.0
        for _ in range(40):
            _, slope, curvature = self.cost(utilisation + step * direction, ceiling)
            gradient = np.sum(slope * direction)
            if gradient == 0:
                break
            low, high = (step, high) if gradient < 0 else (low, step)
            newton = step - gradient / np.sum(curvature * direction * direction)
            previous, step = step, newton if low < newton < high else (low + high) / 2
            if abs(step - previous) <= 1e-3 * step:
                break
        return step


@kernel
def _cheapest_flows(
    price: np.ndarray,
    order: np.ndarray,
    first_arc: np.ndarray,
    target: np.ndarray,
    forwarding: np.ndarray,
    arrival: np.ndarray,
) -> np.ndarray:
    """Send every job along the path on which the nodes' prices sum to least, and return the arc flows."""
    distance, load = price.copy(), arrival.copy()
    best, flows = first_arc.copy(), np.zeros(len(target))
    for node in order[::-1]:
        for arc in range(first_arc[node], first_arc[node + 1]):
            if distance[target[arc]] < distance[target[best[node]]]:
                best[node] = arc
        if forwarding[node] > 0:
            distance[node] += forwarding[node] * distance[target[best[node]]]
    for node in order:
        if forwarding[node] > 0:
            flows[best[node]] = forwarding[node] * load[node]
            load[target[best[node]]] += flows[best[node]]
    return flows

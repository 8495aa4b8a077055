"""The two random network models of Dahlem (2010, §3.2): social (BBV) and Erdős–Rényi."""

import bisect
import random
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from simulator import _checks
from simulator._random import check_seed
from simulator.network.graph import accumulate
from simulator.network.model import Network

MAX_NODES, MAX_ARCS = 1_000_000, 10_000_000  # a run with agents at these sizes takes several gigabytes


def bbv(
    nodes: int,
    *,
    max_out_degree: int = 3,
    delta_v: float = 1.2,
    delta_e: float = 1.2,
    seed: int = 0,
    capacity: str = "flow",
    min_arrival: float = 0.1,
) -> Network:
    """Grow a network with hubs: each new node sends its jobs to older nodes, chosen in proportion to service rate.

    Parameters
    ----------
    nodes : int
        Node 0 is the oldest, and the only one from which jobs leave.
    max_out_degree : int
        A new node draws its number of arcs from 1 to this.
    delta_v, delta_e : float
        Service rate given for each unit of traffic from outside, and from other nodes; from 0.1 to 10.
    seed : int
    capacity : {"flow", "compound"}
        With λ₀ the outside arrivals, λ all arrivals and Q the routing, "flow" sets μ = δᵥλ₀ + δₑ(λ − λ₀), and
        "compound" sets μⱼ = δᵥλ₀ⱼ + δₑΣᵢQᵢⱼμᵢ, which leaves more to spare the further down a node lies.
    min_arrival : float
        Outside arrival rates are drawn evenly from this to 1.

    Returns
    -------
    Network
        Without cycles, and with uniform routing.
    """
    nodes = _checks.whole("nodes", nodes, 1, MAX_NODES)
    max_out_degree = _checks.whole("max_out_degree", max_out_degree, 1)
    if (expected := nodes * min(max_out_degree + 1, nodes) // 2) > MAX_ARCS:
        raise ValueError(
            f"{nodes:,} nodes with max_out_degree={max_out_degree:,} would have about {expected:,} arcs, "
            f"and the most is {MAX_ARCS:,}; lower either"
        )
    rule = _Capacity(delta_v, delta_e, capacity)
    arrival = _arrival_rates(nodes, min_arrival, np.random.default_rng(check_seed(seed)))
    generator = random.Random(int(seed))
    attachment = _Attachment(rule, generator)
    for node, rate in enumerate(arrival.tolist()):
        degree = 1 + int(generator.random() * max_out_degree)
        targets = set(range(node)) if degree >= node else set()
        while len(targets) < min(degree, node):
            targets.add(attachment.draw())
        attachment.add(rate, sorted(targets))
    return rule.network(arrival, attachment.successors)


def erdos_renyi(
    nodes: int,
    arcs: int,
    *,
    delta_v: float = 1.2,
    delta_e: float = 1.2,
    seed: int = 0,
    capacity: str = "flow",
    min_arrival: float = 0.1,
) -> Network:
    """Draw a network with arcs at random, then drop those that close a cycle in a depth-first search.

    Parameters
    ----------
    nodes : int
    arcs : int
        Arcs drawn. With twice as many as nodes, about 87% stay.
    delta_v, delta_e, seed, capacity, min_arrival
        As in `bbv`.

    Returns
    -------
    Network
        Without cycles, and with uniform routing. Jobs leave from nodes that have no arcs.
    """
    nodes = _checks.whole("nodes", nodes, 1, MAX_NODES)
    arcs = _checks.whole(f"arcs among {nodes:,} nodes", arcs, 0, min(nodes * (nodes - 1), MAX_ARCS))
    rule = _Capacity(delta_v, delta_e, capacity)
    generator = np.random.default_rng(check_seed(seed))
    arrival = _arrival_rates(nodes, min_arrival, generator)
    successors: list[list[int]] = [[] for _ in range(nodes)]
    for pair in generator.choice(nodes * (nodes - 1), arcs, replace=False).tolist():
        source, other = divmod(pair, nodes - 1)
        successors[source].append(other + (other >= source))
    return rule.network(arrival, _without_back_arcs(successors))


@dataclass(frozen=True)
class _Capacity:
    """The rule that turns traffic into service rates."""

    delta_v: float
    delta_e: float
    kind: str

    def __post_init__(self) -> None:
        _checks.number("delta_v", self.delta_v, 0.1, 10)
        _checks.number("delta_e", self.delta_e, 0.1, 10)
        _checks.choice("capacity", self.kind, ("flow", "compound"))

    def network(self, arrival: np.ndarray, successors: list[list[int]]) -> Network:
        degree = np.array([len(targets) for targets in successors])
        targets = np.array([target for row in successors for target in row], dtype=np.int64)
        routing = sparse.csr_array(
            (1 / np.repeat(degree, degree), targets, np.append(0, np.cumsum(degree))), shape=(len(degree), len(degree))
        )
        if self.kind == "flow":
            service = self.delta_v * arrival + self.delta_e * (accumulate(routing.T, arrival) - arrival)
        else:
            service = accumulate(self.delta_e * routing.T, self.delta_v * arrival)
        if not np.isfinite(service).all():
            raise ValueError(f'delta_e={self.delta_e} overflows along the longest paths; use capacity="flow"')
        return Network(arrival, service, routing)


class _Attachment:
    """Draws nodes in proportion to their service rate without keeping the rates up to date.

    Each unit of service rate in the network is owed to the outside arrivals of one node upstream, and what a node's
    arrivals add in all is settled when it joins. So draw that node by its total, and walk down from it.
    """

    def __init__(self, rule: _Capacity, generator: random.Random) -> None:
        self.random = generator.random
        # The rate that a unit of traffic adds at its first node, the factor on its first hop, and on each later one.
        self.first, self.later = (
            (rule.delta_e, 1.0) if rule.kind == "flow" else (rule.delta_v * rule.delta_e, rule.delta_e)
        )
        self.own = rule.delta_v
        self.successors: list[list[int]] = []
        self.below: list[float] = []  # the mean of `reach` over a node's successors
        self.cumulative = [0.0]

    def reach(self, node: int) -> float:
        """The service rate that one unit arriving over an arc adds at `node` and beyond."""
        return 1 + self.later * self.below[node]

    def add(self, arrival: float, targets: list[int]) -> None:
        self.successors.append(targets)
        self.below.append(sum(map(self.reach, targets)) / max(len(targets), 1))
        self.cumulative.append(self.cumulative[-1] + arrival * (self.own + self.first * self.below[-1]))

    def draw(self) -> int:
        node = bisect.bisect(self.cumulative, self.random() * self.cumulative[-1], hi=len(self.below)) - 1
        stay = self.own / (self.own + self.first * self.below[node])
        while self.random() >= stay:
            targets = self.successors[node]
            mark = self.random() * self.below[node] * len(targets)
            for node in targets:
                if (mark := mark - self.reach(node)) < 0:
                    break
            stay = 1 / self.reach(node)
        return node


def _arrival_rates(nodes: int, min_arrival: float, generator: np.random.Generator) -> np.ndarray:
    return 1 - (1 - _checks.number("min_arrival", min_arrival, 0, 1)) * generator.random(nodes)


def _without_back_arcs(successors: list[list[int]]) -> list[list[int]]:
    kept: list[list[int]] = [[] for _ in successors]
    seen, on_path = [False] * len(successors), [False] * len(successors)
    for root in range(len(successors)):
        if seen[root]:
            continue
        seen[root] = on_path[root] = True
        path = [(root, iter(successors[root]))]
        while path:
            node, remaining = path[-1]
            target = next(remaining, None)
            if target is None:
                on_path[node] = False
                path.pop()
            elif not on_path[target]:
                kept[node].append(target)
                if not seen[target]:
                    seen[target] = on_path[target] = True
                    path.append((target, iter(successors[target])))
    return kept

"""The agents' state during a run, as arrays that compiled code can use."""

from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from simulator._records import record
from simulator.learning import nets
from simulator.learning.agents import SIGNALS, Agents, LeastExpectedDelay, Sarsa, ShortestQueue
from simulator.learning.policies import EpsilonGreedy
from simulator.network.exact import traffic, waiting_chance
from simulator.network.graph import accumulate
from simulator.network.model import Network

FIXED, SARSA, SHORTEST_QUEUE, LEAST_DELAY = range(4)
_KINDS = {type(None): FIXED, Sarsa: SARSA, ShortestQueue: SHORTEST_QUEUE, LeastExpectedDelay: LEAST_DELAY}

SETTINGS = record(
    kind="i8",
    policy="i8",
    alpha="f8",
    discount="f8",
    momentum="f8",
    error_threshold="f8",
    shared="?",
    free_hop="u4",  # head of the list of unused hops
)
AGENT = record(
    first_arc="u4",
    degree="u4",
    forwarding="f8",
    stay="f8",  # usual time at this node, the unit of its signals
    beyond="f8",  # usual time after this node
    scale="f8",  # usual time after this node of a job that goes on, the unit of the agent's values
    latest="f8",  # Q(s′, a′): the value of the latest choice, in units of time
    decisions="i8",
    above="f8",  # sum of the amounts by which rewards exceeded `latest`
    below="f8",
)
ARC = record(
    source="u4",
    target="u4",
    net="u4",
    scale="f8",  # the unit of the net's output
    chance_sum="f8",  # over all decisions of the source
    reward="f8",
    rewarded="i8",
)
GATE = record(errors="i8", total="f8")  # errors seen, and the sum of the squares now in the window
HOP = record(time="f8", arc="u4", next="u4")  # a choice that waits for its reward; `next` is the job's choice before


class Learners(NamedTuple):
    """All agents of one run. Nets are one for each arc, or for each node if shared."""

    settings: Any  # SETTINGS (1,)
    parameters: np.ndarray  # the policy's
    signals: np.ndarray  # positions in SIGNALS
    agents: Any  # AGENT (nodes,)
    arcs: Any  # ARC (arcs,)
    chances: np.ndarray  # (arcs,)
    values: np.ndarray  # (largest degree,): scratch
    weights: np.ndarray  # (nets, rows, hidden)
    velocity: np.ndarray  # as weights
    gates: Any  # GATE (nets,)
    squared_errors: np.ndarray  # (nets, window)
    hops: Any  # HOP (pool,)
    inputs: np.ndarray  # (pool, signals): what the net saw at each hop


def new_learners(network: Network, agents: Agents | None, generator: np.random.Generator) -> Learners:
    """Set up `agents` on `network`, starting from its routing. With None the arrays are empty."""
    if type(agents) not in _KINDS:
        raise ValueError(
            f"agents must be Sarsa(...), ShortestQueue(), LeastExpectedDelay() or None, got {agents!r}; "
            "a policy goes inside Sarsa(policy=...)"
        )
    sarsa = agents if isinstance(agents, Sarsa) else Sarsa(policy=EpsilonGreedy(epsilon=0))
    kind = _KINDS[type(agents)]
    row = (kind, sarsa.policy.code, sarsa.alpha, sarsa.discount, sarsa.momentum, sarsa.error_threshold, sarsa.shared, 0)
    if agents is None:
        deciders, arcs, chances = np.zeros(0, AGENT), np.zeros(0, ARC), np.zeros(0)
    else:
        network.acyclic_order("agents work")
        deciders, arcs, chances = _agents_and_arcs(network, sarsa.shared)
    count = 0 if kind != SARSA else network.nodes if sarsa.shared else network.arcs
    # Every net starts at the value of an arc that always takes the usual time.
    weights = nets.new_weights(count, len(sarsa.signals), sarsa.hidden, -1 / (1 - sarsa.discount), generator)
    return Learners(
        settings=np.array([row], SETTINGS),
        parameters=np.array(astuple(sarsa.policy), dtype=float),
        signals=np.array([SIGNALS.index(name) for name in sarsa.signals]),
        agents=deciders,
        arcs=arcs,
        chances=chances,
        values=np.zeros(network.out_degree.max()),
        weights=weights,
        velocity=np.zeros_like(weights),
        gates=np.zeros(count, GATE),
        squared_errors=np.zeros((count, sarsa.error_window if sarsa.error_threshold else 0)),
        hops=np.zeros(1, HOP),
        inputs=np.zeros((1, len(sarsa.signals))),
    )


def _agents_and_arcs(network: Network, shared: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    source, target, forwarding = network.source, network.target, network.forwarding
    chances = np.divide(
        network.probability, forwarding[source], out=1 / network.out_degree[source], where=forwarding[source] > 0
    )
    # Usual times come from M/M/c queues. Only their order of magnitude matters, so an overload is capped.
    capacity = network.service * network.servers
    load = np.minimum(traffic(network) / capacity, 0.95)
    stay = 1 / network.service + waiting_chance(load, network.servers) / (capacity * (1 - load))
    remaining = accumulate(network.routing, stay)

    agents = np.zeros(network.nodes, AGENT)
    agents["first_arc"], agents["degree"], agents["forwarding"] = network.first_arc[:-1], network.out_degree, forwarding
    agents["stay"], agents["beyond"] = stay, network.routing @ remaining
    agents["scale"] = np.bincount(source, chances * remaining[target], network.nodes)
    arcs = np.zeros(network.arcs, ARC)
    arcs["source"], arcs["target"] = source, target
    arcs["net"] = target if shared else np.arange(network.arcs)
    arcs["scale"] = remaining[target] if shared else agents["scale"][source]
    return agents, arcs, chances

"""The agents' state during a run, as arrays that compiled code can use.

A lane has one agent for its onward arcs, and on a network with loops another for those that send work back. Each gets
the share of the jobs that the network's routing gives its arcs, so no agent can skip rework or keep a job from leaving.
"""

from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from simulator._records import record
from simulator.learning import nets
from simulator.learning.agents import SIGNALS, Agents, LeastExpectedDelay, MarginalCost, Router, Sarsa, ShortestQueue
from simulator.learning.policies import EpsilonGreedy
from simulator.network.exact import waiting_chance
from simulator.network.graph import accumulate
from simulator.network.lanes import rework_arcs
from simulator.network.model import Network

SARSA, SHORTEST_QUEUE, LEAST_DELAY, MARGINAL_COST, ROUTER = range(5)
_KINDS = {
    Sarsa: SARSA,
    ShortestQueue: SHORTEST_QUEUE,
    LeastExpectedDelay: LEAST_DELAY,
    MarginalCost: MARGINAL_COST,
    Router: ROUTER,
}
UNDECIDED = -1
_HIGHEST_USUAL_LOAD = 0.95  # only the order of magnitude of usual times matters, so an overload is capped

SETTINGS = record(
    kind="i8",
    policy="i8",
    alpha="f8",
    discount="f8",
    momentum="f8",
    error_threshold="f8",
    memory="f8",
    shared="?",
    free_hop="u4",  # head of the list of unused hops
    next_review="u4",  # the lane whose way on is looked at next, whether jobs go there or not
    asker="i8",  # the agent that awaits a Router's answer, with the job's random number
    chance="f8",
    answer="i8",  # the position among its arcs, or UNDECIDED
)
VIEW = record(  # what agents know of a node
    recent_wait="f8",
    recent_utilisation="f8",
    work="f8",  # that has arrived, and
    span="f8",  # the time in which it did, both fading
    updated="f8",
    mean_work="f8",  # over its classes
)
PLACE = record(  # and of a lane
    node="u4",
    room="f8",
    work="f8",  # the mean of a service, before the node's pace
    stay="f8",  # usual time at this node, the unit of its signals
    beyond="f8",  # cost of the way on, and the number of
    samples="f8",  # times that it has been updated
)
AGENT = record(
    lane="u4",
    first_arc="u4",
    degree="u4",
    share="f8",  # of the lane's jobs
    scale="f8",  # usual time after this node of a job that goes on, the unit of the agent's values
    latest="f8",  # Q(s′, a′): the value of the latest choice, in units of time
    decisions="i8",
    above="f8",  # sum of the amounts by which rewards exceeded `latest`
    below="f8",
)
ARC = record(
    agent="u4",
    target="u4",  # a lane
    net="u4",
    position="u4",  # among the lanes' arcs
    scale="f8",  # the unit of the net's output
    chance_sum="f8",  # over all decisions of the agent
    reward="f8",
    rewarded="i8",
)
GATE = record(errors="i8", total="f8", examples="i8")  # errors seen; the sum of the squares now in the window
HOP = record(time="f8", arc="u4", next="u4")  # a choice that waits for its reward; `next` is the job's choice before


class Learners(NamedTuple):
    """All agents of one run. Nets are one for each arc, or for each lane if shared."""

    settings: Any  # SETTINGS (1,)
    parameters: np.ndarray  # the policy's
    signals: np.ndarray  # positions in SIGNALS
    views: Any  # VIEW (nodes,)
    places: Any  # PLACE (lanes,)
    agents: Any  # AGENT (lanes,), or with loops (2 · lanes,)
    arcs: Any  # ARC (arcs,), by agent
    chances: np.ndarray  # (arcs,)
    values: np.ndarray  # (largest degree,): scratch
    weights: np.ndarray  # (nets, rows, hidden)
    velocity: np.ndarray  # as weights
    gates: Any  # GATE (nets,)
    squared_errors: np.ndarray  # (nets, error window)
    examples: np.ndarray  # (nets, training window, signals + 1): inputs and target
    hops: Any  # HOP (pool,)
    inputs: np.ndarray  # (pool, signals): what the net saw at each hop


def new_learners(network: Network, agents: Agents, generator: np.random.Generator) -> Learners:
    """Set up `agents` on `network`, starting from its routing."""
    if type(agents) not in _KINDS:
        raise ValueError(
            f"agents must be one of {', '.join(kind.__name__ + '()' for kind in _KINDS)} or None, got {agents!r}; "
            "a policy goes inside Sarsa(policy=...)"
        )
    sarsa = agents if isinstance(agents, Sarsa) else Sarsa(policy=EpsilonGreedy(epsilon=0))
    settings = np.zeros(1, SETTINGS)
    settings["kind"], settings["policy"], settings["answer"] = _KINDS[type(agents)], sarsa.policy.code, UNDECIDED
    settings["memory"] = agents.memory if isinstance(agents, MarginalCost) else MarginalCost.memory
    for name in ("alpha", "discount", "momentum", "error_threshold", "shared"):
        settings[name] = getattr(sarsa, name)
    places, deciders, arcs, chances = _places_agents_and_arcs(network, sarsa.shared)
    views = np.zeros(network.nodes, VIEW)
    views["mean_work"] = 1 / network.service if network.classes else 1
    count = 0 if agents is not sarsa else len(places) if sarsa.shared else len(arcs)
    # Every net starts at the value of an arc that always takes the usual time.
    weights = nets.new_weights(count, len(sarsa.signals), sarsa.hidden, -1 / (1 - sarsa.discount), generator)
    return Learners(
        settings=settings,
        parameters=np.array(astuple(sarsa.policy), dtype=float),
        signals=np.array([SIGNALS.index(name) for name in sarsa.signals]),
        views=views,
        places=places,
        agents=deciders,
        arcs=arcs,
        chances=chances,
        values=np.zeros(deciders["degree"].max()),
        weights=weights,
        velocity=np.zeros_like(weights),
        gates=np.zeros(count, GATE),
        squared_errors=np.zeros((count, sarsa.error_window if sarsa.error_threshold else 0)),
        examples=np.zeros((count, sarsa.training_window * (sarsa.training_window > 1), len(sarsa.signals) + 1)),
        hops=np.zeros(1, HOP),
        inputs=np.zeros((1, len(sarsa.signals))),
    )


def _usual_stays(network: Network) -> np.ndarray:
    """Of each lane, as if its node were an M/M/c queue."""
    lanes, servers = network.lanes, np.minimum(network.servers, 1e9)
    load = np.minimum((lanes.usual_flows(servers) * lanes.service).sum(axis=0) / servers, _HIGHEST_USUAL_LOAD)
    stays = lanes.service + waiting_chance(load, servers) / (network.service * servers * (1 - load))
    return np.maximum(stays, 1e-12 * stays.max()).ravel()  # they are units, so none may be 0


def _places_agents_and_arcs(network: Network, shared: bool) -> tuple[np.ndarray, ...]:
    lanes, stay = network.lanes, _usual_stays(network)
    remaining = accumulate(lanes.routing, stay)
    places = np.zeros(len(stay), PLACE)
    places["node"], places["stay"] = np.arange(len(stay)) % network.nodes, stay
    places["room"] = np.resize([station.places for station in network.stations.values()] or np.inf, len(stay))
    places["work"] = lanes.service.ravel() if network.classes else 1
    places["beyond"] = lanes.routing @ remaining

    rework = rework_arcs(lanes)
    owners = lanes.source + len(places) * rework
    order = np.argsort(owners, kind="stable")
    owners, targets, probability = owners[order], lanes.routing.indices[order], lanes.routing.data[order]
    agents = np.zeros(len(places) * (1 + rework.any()), AGENT)
    agents["lane"], agents["degree"] = np.arange(len(agents)) % len(places), np.bincount(owners, minlength=len(agents))
    agents["first_arc"] = np.cumsum(agents["degree"]) - agents["degree"]
    shares = np.bincount(owners, probability, len(agents))
    agents["share"] = shares if rework.any() else lanes.forwarding
    chances = np.divide(probability, shares[owners], out=1 / agents["degree"][owners], where=shares[owners] > 0)
    agents["scale"] = np.bincount(owners, chances * remaining[targets], len(agents))

    arcs = np.zeros(len(order), ARC)
    arcs["agent"], arcs["target"], arcs["position"] = owners, targets, order
    arcs["net"] = targets if shared else np.arange(len(arcs))
    arcs["scale"] = remaining[targets] if shared else agents["scale"][owners]
    return places, agents, arcs, chances

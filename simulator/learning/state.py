"""The agents' state during a run, as arrays that compiled code can use."""

import math
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from simulator._records import record
from simulator.learning import doors, nets
from simulator.learning.agents import SIGNALS, Agents, External, LeastExpectedDelay, MarginalCost, Sarsa, ShortestQueue
from simulator.learning.arcs import keys_of, lasting_order, rewire
from simulator.learning.custom import MAX_MEMORY, Learner, Router
from simulator.learning.policies import WPL, EpsilonGreedy
from simulator.network.exact import waiting_chance
from simulator.network.graph import accumulate
from simulator.network.model import Network

SARSA, SHORTEST_QUEUE, LEAST_DELAY, MARGINAL_COST, CUSTOM, EXTERNAL = range(6)
_KINDS = {
    Sarsa: SARSA,
    ShortestQueue: SHORTEST_QUEUE,
    LeastExpectedDelay: LEAST_DELAY,
    MarginalCost: MARGINAL_COST,
    Router: CUSTOM,
    Learner: CUSTOM,
    External: EXTERNAL,
}
WAIT, QUEUE, UTILISATION, OWN_SIGNAL = range(4)  # the first three as in SIGNALS
IN_CHOOSE, IN_POLICY, IN_SIGNAL, IN_FEEDBACK = range(1, 5)
UNDECIDED = -1
_HIGHEST_USUAL_LOAD = 0.95  # only the order of magnitude of usual times matters, so an overload is capped

SETTINGS = record(
    kind="i8",
    policy="u8",  # the addresses of functions, or 0
    choose="u8",
    feedback="u8",  # a Learner's `learn`, or Sarsa's `reward`
    alpha="f8",
    discount="f8",
    momentum="f8",
    gain="f8",  # of a net's hidden layer
    error_threshold="f8",
    memory="f8",
    shared="?",
    sees_options="?",  # a net's inputs differ from arc to arc
    is_rewarded="?",
    free_hop="u4",  # head of the list of unused hops
    rewarded_hop="u4",  # and of those whose rewards an environment has yet to read
    next_review="u4",  # the lane whose way on is looked at next, whether jobs go there or not
    answer="i8",  # an environment's, as a position among the options; or UNDECIDED
    fault="i8",  # where a user's function went wrong, or 0
    # The present call of a user's function, or question to an environment:
    asker="i8",  # the agent
    chance="f8",
    signal="i8",
    option="i8",
    hop="u4",
    next_hop="u4",
    entered="f8",
    waited="f8",
    is_served="?",
    result="f8",  # the station chosen, or the reward
)
SIGNAL = record(kind="u4", of_target="?", address="u8")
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
    job_class="u4",
    room="f8",
    work="f8",  # the mean of a service, before the node's pace
    stay="f8",  # usual time at this node, the unit of its signals
    beyond="f8",  # cost of the way on, and the number of
    samples="f8",  # times that it has been updated
)
AGENT = record(
    lane="u4",
    first_arc="u4",
    degree="u4",  # its open arcs
    share="f8",  # of the lane's jobs
    scale="f8",  # usual time after this node of a job that goes on, the unit of the agent's values
    latest="f8",  # Q(s′, a′): the value of the latest choice, in units of time; without nets, the recent reward
    above="f8",  # sum of the amounts by which rewards exceeded `latest`
    below="f8",
    absolute="f8",  # sum of their sizes
)
ARC = record(
    agent="u4",
    target="u4",  # a lane
    net="u4",
    is_open="?",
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
    parameters: np.ndarray  # the user's
    policy_parameters: np.ndarray
    signals: Any  # SIGNAL
    views: Any  # VIEW (nodes,)
    places: Any  # PLACE (lanes,)
    agents: Any  # AGENT (lanes,), or with loops (2 · lanes,)
    arcs: Any  # ARC (arcs,), by agent
    chances: np.ndarray  # (arcs,)
    options: np.ndarray  # (arcs,): the node at the end
    numbers: np.ndarray  # (arcs,): the lasting position among the agent's arcs
    memory: np.ndarray  # (agents, width); a Router's is (1, width)
    values: np.ndarray  # (largest degree,): scratch
    inputs: np.ndarray  # (largest degree, signals): scratch
    weights: np.ndarray  # see `nets`
    velocity: np.ndarray  # as weights
    gates: Any  # GATE (nets,)
    squared_errors: np.ndarray  # (nets, error window)
    examples: np.ndarray  # (nets, training window, signals + 1): inputs and target
    hops: Any  # HOP (pool,)
    notes: np.ndarray  # (pool, notes): what `choose` noted at each hop, or what the net saw


def new_learners(network: Network, agents: Agents, generator: np.random.Generator) -> tuple[Learners, list[Any]]:
    """Set up `agents` on `network`, starting from its routing. Their compiled functions must be kept for the run."""
    if type(agents) not in _KINDS:
        names = ", ".join(f"{kind.__name__}()" for kind in _KINDS if kind is not External)
        raise ValueError(
            f"agents must be one of {names} or None, got {agents!r}; a policy goes inside Sarsa(policy=...)"
        )
    sarsa = agents if isinstance(agents, Sarsa) else Sarsa(policy=EpsilonGreedy(epsilon=0))
    settings, places = np.zeros(1, SETTINGS), _places(network)
    signals, functions = _connect(settings, agents, sarsa)
    settings["kind"], settings["answer"], settings["gain"] = (
        _KINDS[type(agents)],
        UNDECIDED,
        math.sqrt(8 / sarsa.hidden),
    )
    settings["memory"] = agents.memory if isinstance(agents, MarginalCost) else MarginalCost.memory
    settings["is_rewarded"] = (
        agents.is_rewarded if isinstance(agents, External) else isinstance(agents, Sarsa | Learner)
    )
    for name in ("alpha", "discount", "momentum", "error_threshold", "shared"):
        settings[name] = getattr(sarsa, name)
    deciders, arcs = _agents_and_arcs(network, places, sarsa.shared)
    numbers = np.arange(len(arcs)) - deciders["first_arc"][arcs["agent"]]
    views = np.zeros(network.nodes, VIEW)
    views["mean_work"] = 1 / network.service if network.classes else 1
    count, most = 0 if agents is not sarsa else len(places) if sarsa.shared else len(arcs), numbers.max(initial=0) + 1
    # Every net starts at the value of an arc that always takes the usual time.
    weights = nets.new_weights(count, len(signals), sarsa.hidden, -1 / (1 - sarsa.discount), generator)
    is_built_in = isinstance(sarsa.policy, WPL | EpsilonGreedy)
    learners = Learners(
        settings=settings,
        parameters=np.array(getattr(agents, "parameters", ()), dtype=float),
        policy_parameters=np.array(astuple(sarsa.policy) if is_built_in else sarsa.parameters, dtype=float),  # type: ignore[arg-type]
        signals=signals,
        views=views,
        places=places,
        agents=deciders,
        arcs=arcs,
        chances=np.zeros(len(arcs)),
        options=np.zeros(len(arcs), np.int64),
        numbers=numbers,
        memory=_memory(agents, len(deciders)),
        values=np.zeros(most),
        inputs=np.zeros((most, len(signals))),
        weights=weights,
        velocity=nets.aligned_zeros(weights.shape),
        gates=np.zeros(count, GATE),
        squared_errors=np.zeros((count, sarsa.error_window if sarsa.error_threshold else 0)),
        examples=np.zeros((count, sarsa.training_window * (sarsa.training_window > 1), len(signals) + 1)),
        hops=np.zeros(1, HOP),
        notes=np.zeros((1, agents.notes if isinstance(agents, Learner) else len(signals))),
    )
    if sarsa.memory is not None:
        _recall(learners, np.asarray(sarsa.memory))
    rewire(learners, network.lanes)
    deciders["latest"] = -deciders["scale"]
    return learners, functions


def learned(learners: Learners, agents: Agents) -> np.ndarray | None:
    """Copy what the agents have learned. For `Sarsa` that is a row for each arc: its chance, and then its net."""
    if isinstance(agents, Router | Learner):
        return learners.memory[0].copy() if isinstance(agents, Router) else learners.memory.copy()
    if not isinstance(agents, Sarsa):
        return None
    order = lasting_order(learners)
    weights = learners.weights[learners.arcs["net"][order]]
    return np.column_stack([learners.chances[order], weights.reshape(len(order), math.prod(weights.shape[1:]))])


def _recall(learners: Learners, rows: np.ndarray) -> None:
    """Undo `learned`, before any arc has moved."""
    net_shape = learners.weights.shape[1:]
    if rows.shape != (needed := (len(learners.arcs), 1 + math.prod(net_shape))):
        raise ValueError(
            f"memory has shape {rows.shape}, and these agents need {needed}; take it from a run of Sarsa on the same "
            "arcs, with as many signals and hidden units"
        )
    if not np.isfinite(rows).all() or np.any(rows[:, 0] < 0):
        raise ValueError("memory must be finite, with no negative chance in its first column; pass a run.memory")
    learners.chances[:], learners.arcs["is_open"] = rows[:, 0], True
    learners.weights[learners.arcs["net"]] = rows[:, 1:].reshape(-1, *net_shape)


def _memory(agents: Agents, count: int) -> np.ndarray:
    if not isinstance(agents, Learner):
        return np.array([agents.memory]) if isinstance(agents, Router) else np.zeros((count, 0))
    given = np.asarray(agents.memory)
    if given.ndim == 2 and len(given) != count:
        raise ValueError(
            f"memory has {len(given):,} rows, and this network has {count:,} agents; give one row, or one each"
        )
    if count * given.shape[-1] > MAX_MEMORY:
        raise ValueError(
            f"memory holds at most {MAX_MEMORY:,} numbers, got {given.shape[-1]:,} for each of {count:,} agents; "
            "shorten the rows"
        )
    return np.array(np.broadcast_to(given, (count, given.shape[-1])), order="C")


def _connect(settings: np.ndarray, agents: Agents, sarsa: Sarsa) -> tuple[np.ndarray, list[Any]]:
    """Compile the agents' functions, and put their addresses in `settings`. Return the signals, and the functions."""
    functions: dict[Any, Any] = {}
    if isinstance(agents, Router):
        functions["choose"] = doors.compiled(agents.function, doors.CHOOSE)
    elif isinstance(agents, Learner):
        functions["choose"] = doors.compiled(agents.choose, doors.CHOOSE)
        functions["feedback"] = doors.compiled(agents.learn, doors.LEARN)
    elif isinstance(sarsa.policy, WPL | EpsilonGreedy):
        functions["policy"] = doors.built_in(sarsa.policy.rule, doors.POLICY)
    else:
        functions["policy"] = doors.compiled(sarsa.policy, doors.POLICY)
    if sarsa.reward is not None:
        functions["feedback"] = doors.compiled(sarsa.reward, doors.REWARD)
    for name, function in functions.items():
        settings[name] = function.address
    signals = np.zeros(len(sarsa.signals), SIGNAL)
    for position, signal in enumerate(sarsa.signals):
        if isinstance(signal, str):
            signals[position] = SIGNALS.index(signal.removeprefix("next_")), sarsa.shared or "next_" in signal, 0
        else:
            functions[position] = doors.compiled(signal, doors.SIGNAL)
            signals[position] = OWN_SIGNAL, True, functions[position].address
    settings["sees_options"] = signals["of_target"].any()
    return signals, list(functions.values())


def _usual_stays(network: Network) -> np.ndarray:
    """Of each lane, as if its node were an M/M/c queue."""
    lanes, servers = network.lanes, np.minimum(network.servers, 1e9)
    load = np.minimum((lanes.usual_flows(servers) * lanes.service).sum(axis=0) / servers, _HIGHEST_USUAL_LOAD)
    stays = lanes.service + waiting_chance(load, servers) / (network.service * servers * (1 - load))
    return np.maximum(stays, 1e-12 * stays.max()).ravel()  # they are units, so none may be 0


def _places(network: Network) -> np.ndarray:
    lanes, stay = network.lanes, _usual_stays(network)
    places = np.zeros(len(stay), PLACE)
    places["job_class"], places["node"] = np.divmod(np.arange(len(stay)), network.nodes)
    places["room"] = np.resize([station.places for station in network.stations.values()] or np.inf, len(stay))
    places["work"] = lanes.service.ravel() if network.classes else 1
    places["stay"], places["beyond"] = stay, lanes.routing @ accumulate(lanes.routing, stay)
    return places


def _agents_and_arcs(network: Network, places: np.ndarray, shared: bool) -> tuple[np.ndarray, np.ndarray]:
    """Lay out the arcs of all the network's routings, with none open yet."""
    keys = np.unique(np.concatenate([keys_of(network.lanes_with(routing)) for routing in network.routings]))
    arcs = np.zeros(len(keys), ARC)
    arcs["agent"], arcs["target"] = np.divmod(keys, len(places))
    arcs["net"] = arcs["target"] if shared else np.arange(len(arcs))
    arcs["scale"] = (places["stay"] + places["beyond"])[arcs["target"]]  # of a shared net; `rewire` sets the others
    agents = np.zeros(len(places) * (1 + np.any(arcs["agent"] >= len(places))), AGENT)
    agents["lane"], agents["first_arc"] = (
        np.arange(len(agents)) % len(places),
        np.searchsorted(arcs["agent"], np.arange(len(agents))),
    )
    return agents, arcs

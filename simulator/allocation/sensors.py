"""The sensor network, in which tasks are relayed: HTAO and Q-routing. The sinks are the agents after the sensors."""

import math
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from simulator._jit import inline, jit, kernel
from simulator._random import integer, new_state, uniform
from simulator._records import record
from simulator.allocation.agents import Htao, SensorAgents
from simulator.allocation.draws import CHOICES, EVENTS, world_generator
from simulator.allocation.learner import (
    MAX_ACTIONS,
    Policy,
    Turn,
    category_of,
    choose,
    complete,
    drop,
    fail,
    new_learners,
    search,
    target,
)
from simulator.allocation.memory import ABSENT, ACTIONS, ALLOC, EXEC, Memory, check_size, link, meet, release
from simulator.allocation.objectives import battery_state, closeness, path_cost, resilience
from simulator.allocation.systems import SensorNetwork
from simulator.allocation.weights import Shares, credit, new_shares

LINK_RANGE = 0.2  # first contacts are drawn with weight exp(−distance / LINK_RANGE)

TALLY = record(
    utility="f8", quality="f8", covered="f8", completed="f8", hops="f8", executors="f8", energy="f8", working="f8"
)
NODE = record(x="f8", y="f8", charge="f8", executed="i8", relayed="i8", busy="?", failed="?")
HOP = record(agent="i8", action="i8")


class Rules(NamedTuple):
    """The numbers of a `SensorNetwork`."""

    sensors: int
    rewards_all_paths: bool
    objectives: tuple[float, ...]  # cost, energy, distribution, quality
    composites: int
    transmit_cost: float
    execute_cost: float
    reserve: float
    harvest: float
    max_range: float
    failure: float
    disruption: tuple[int, int]


class World(NamedTuple):
    """The field, and the task under way."""

    nodes: Any  # NODE (agents,)
    demand: np.ndarray  # (demand points, 2)
    paths: Any  # HOP (demand points, hops + 1): the latest path of each task, padded with ABSENT
    visited: np.ndarray  # (agents,): who is on the path under way
    charges: np.ndarray  # (hops + 1,): scratch space
    utilities: np.ndarray  # (demand points,): of the latest tasks; NaN for one that no sensor accepted
    rules: Rules
    events: np.ndarray


class SensorEngine:
    """One run of a `SensorNetwork`."""

    tally = TALLY

    def __init__(self, system: SensorNetwork, agents: SensorAgents, seed: int) -> None:
        generator = world_generator(seed)
        field = _points(system.sensors, 0.0, generator)
        positions = np.vstack([field, system.sink])
        demand = _points(system.demand_points, 0.3, generator)
        sensors, everyone = len(field), len(positions)
        if isinstance(agents, Htao):
            check_size(everyone, sensors, system.knowledge, len(demand))
            known = _first_contacts(positions, sensors, system.knowledge, generator)
            self.memory, self.policy = new_learners(agents.tasks, known, sensors, len(demand), system.neighbourhood)
            self.memory = self.memory._replace(nearby=known)
        else:
            check_size(everyone, sensors, sensors, len(demand), "use Htao, which does not link every pair")
            known = np.where(np.eye(everyone, sensors), ABSENT, np.arange(sensors))
            self.memory, self.policy = new_learners(agents, known, sensors, len(demand), sensors)
        self.shares = new_shares(agents.resources, sensors, everyone - sensors, len(demand))

        nodes = np.zeros(everyone, NODE)
        nodes["x"], nodes["y"], nodes["charge"] = *positions.T, 1.0
        longest = min(system.max_hops, sensors) + 1
        paths = np.full((len(demand), longest), ABSENT, HOP)
        self.world = World(
            nodes,
            demand,
            paths,
            np.zeros(everyone, bool),
            np.zeros(longest),
            np.zeros(len(demand)),
            _rules(system, sensors, isinstance(agents, Htao) and agents.reward == "composite"),
            new_state(seed, EVENTS),
        )
        self.random = new_state(seed, CHOICES)

    def advance(self, tallies: np.ndarray, first: int) -> None:
        """Run one episode for each tally, numbered from `first`."""
        _advance(self.world, self.memory, self.policy, self.shares, tallies, first, self.random)

    def history(self, tallies: np.ndarray) -> dict[str, np.ndarray]:
        """Turn tallies into measures."""
        tasks, completed = self.world.rules.composites * len(self.world.demand), tallies["completed"].clip(1)
        coverage, availability = tallies["covered"] / tasks, tallies["working"] / self.world.rules.sensors
        return {
            "utility": tallies["utility"],
            "quality": tallies["quality"] / tasks,
            "energy": tallies["energy"] / tallies["working"].clip(1),
            "coverage": coverage,
            "resilience": resilience(coverage, availability),
            "completion": tallies["completed"] / tasks,
            "hops": tallies["hops"] / completed,
            "distinct_executors": tallies["executors"] / completed,
            "availability": availability,
        }

    def nodes(self) -> dict[str, tuple]:
        """Describe the field as it is now, as variables of a Dataset."""
        nodes = self.world.nodes
        return {
            **{name: ("node", nodes[name].copy()) for name in ("x", "y", "charge", "failed", "executed", "relayed")},
            "is_sink": ("node", np.arange(len(nodes)) >= self.world.rules.sensors),
            "actions": (("node", "action"), self.memory.actions.copy()),
            "action": ("action", list(ACTIONS)),
            "weights": (("sensor", "demand_point"), self.shares.weights),
            "demand_x": ("demand_point", self.world.demand[:, 0]),
            "demand_y": ("demand_point", self.world.demand[:, 1]),
            "max_range": ((), self.world.rules.max_range),
            "path": (("demand_point", "hop"), self.world.paths["agent"].copy()),
        }


def _points(given: object, low: float, generator: np.random.Generator) -> np.ndarray:
    return generator.uniform(low, 1, (given, 2)) if isinstance(given, int) else np.array(given)


def _first_contacts(positions: np.ndarray, sensors: int, knowledge: int, generator: np.random.Generator) -> np.ndarray:
    """Draw whom each agent knows, favouring sensors nearby: a weighted sample by Gumbel's trick."""
    known = np.empty((len(positions), knowledge), np.int64)
    for agent, position in enumerate(positions):
        keys = np.hypot(*(positions[:sensors] - position).T) / LINK_RANGE - generator.gumbel(size=sensors)
        keys[agent : agent + 1] = np.inf
        known[agent] = np.argsort(keys)[:knowledge]
    return np.where(known == np.arange(len(positions))[:, None], ABSENT, known)


def _rules(system: SensorNetwork, sensors: int, rewards_all_paths: bool) -> Rules:
    return Rules(
        sensors=sensors,
        rewards_all_paths=rewards_all_paths,
        objectives=astuple(system.objectives),
        composites=system.composites,
        transmit_cost=system.transmit_cost,
        execute_cost=system.execute_cost,
        reserve=system.reserve,
        harvest=system.harvest,
        max_range=system.max_range,
        failure=system.failure,
        disruption=system.disruption,
    )


@inline
def _distance(node: Any, x: float, y: float) -> float:
    return math.sqrt((node.x - x) ** 2 + (node.y - y) ** 2)


@inline
def _separation(world: World, agent: int, other: int) -> float:
    return _distance(world.nodes[agent], world.nodes[other].x, world.nodes[other].y)


@inline
def _spend(world: World, agent: int, energy: float) -> None:
    if agent < world.rules.sensors:
        world.nodes[agent].charge -= energy


@inline
def _reconnect(world: World, memory: Memory, agent: int, action: int, random: np.ndarray) -> None:
    """Replace a last neighbour that has failed by the nearest working sensor, if there is one."""
    release(memory, agent, action % memory.contacts.shape[1])
    nearest, shortest = ABSENT, np.inf
    for other in range(world.rules.sensors):
        if other != agent and not world.nodes[other].failed and _separation(world, agent, other) < shortest:
            nearest, shortest = other, _separation(world, agent, other)
    if nearest != ABSENT:
        link(memory, agent, meet(memory, agent, nearest, random), random)


@inline
def _act(world: World, memory: Memory, policy: Policy, turn: Turn, episode: int, random: np.ndarray) -> int:
    """Act until a sensor accepts the task, and return that action. Return ABSENT if the task goes no further.

    Whoever accepts pays for the reply at once, and whoever holds a task keeps enough to measure, so no battery
    falls below 0 and an accepted task is always completed.
    """
    rules = world.rules
    for _ in range(MAX_ACTIONS):
        if turn.capable and world.nodes[turn.agent].charge < (rules.reserve + rules.execute_cost) / 2:
            break
        action = choose(memory, policy, turn, episode, random)
        if action == ABSENT or category_of(memory, action) == EXEC:
            break
        other = target(memory, turn.agent, action)
        message = rules.transmit_cost * _separation(world, turn.agent, other)
        _spend(world, turn.agent, message)
        if world.nodes[other].failed:
            if not drop(memory, turn.agent, action):
                _reconnect(world, memory, turn.agent, action, random)
        elif world.nodes[other].charge < rules.reserve:
            fail(memory, policy, turn, action)
        else:
            _spend(world, other, message)
            if category_of(memory, action) == ALLOC:
                return action
            search(memory, policy, turn, action, random)
    return ABSENT


@jit
def route(world: World, memory: Memory, policy: Policy, sink: int, task: int, episode: int, random: np.ndarray) -> int:
    """Pass a task from a sink to its executor, record its path, and count the hops: 0 if no sensor accepts it."""
    path, agent, hops = world.paths[task], sink, 0
    while True:
        world.visited[agent] = True
        action = ABSENT
        if hops < len(path) - 1:
            action = _act(world, memory, policy, Turn(agent, task, hops > 0, world.visited), episode, random)
        path[hops].agent = agent
        path[hops].action = EXEC * memory.contacts.shape[1] if action == ABSENT else action
        if action == ABSENT:
            break
        agent = target(memory, agent, action)
        hops += 1
    for hop in range(len(path)):
        if hop <= hops:
            world.visited[path[hop].agent] = False
        else:
            path[hop].agent = ABSENT
    return hops


@inline
def _measure(world: World, shares: Shares, task: int, path: Any, tally: Any) -> float:
    """Take the measurement at the end of a path, and return the task's utility (eq. 12.5)."""
    rules, executor = world.rules, path[-1].agent
    node = world.nodes[executor]
    _spend(world, executor, rules.execute_cost)
    length = 0.0
    for hop in range(len(path)):
        world.charges[hop] = world.nodes[path[hop].agent].charge
        if hop:
            length += _separation(world, path[hop - 1].agent, path[hop].agent)
            world.nodes[path[hop].agent].relayed += hop < len(path) - 1
    charge, evenness = battery_state(world.charges[: len(path)])
    thrift = rules.execute_cost / path_cost(length, rules.transmit_cost, rules.execute_cost)
    distance = _distance(node, world.demand[task, 0], world.demand[task, 1])
    quality = closeness(distance) * math.sqrt(shares.weights[executor, task])
    weights = rules.objectives
    utility = weights[0] * thrift + weights[1] * charge + weights[2] * 4 * evenness + weights[3] * quality

    tally.utility += utility
    tally.quality += quality
    tally.covered += distance <= rules.max_range
    tally.completed += 1
    tally.hops += len(path) - 1
    tally.executors += not node.busy
    node.busy = True
    node.executed += 1
    return utility


@inline
def _begin_episode(world: World, episode: int) -> None:
    """Recharge the batteries, and perhaps let one working sensor fail."""
    rules, sensors, working = world.rules, world.nodes[: world.rules.sensors], 0
    for index in range(len(sensors)):
        sensors[index].busy = False
        if not sensors[index].failed:
            sensors[index].charge = min(sensors[index].charge + rules.harvest, 1.0)
            working += 1
    if rules.disruption[0] <= episode < rules.disruption[1] and uniform(world.events) < rules.failure:
        skip = integer(world.events, working)
        for index in range(len(sensors)):
            if not sensors[index].failed:
                sensors[index].failed = skip == 0
                skip -= 1


@inline
def _reward_path(memory: Memory, policy: Policy, task: int, path: Any, reward: float) -> None:
    """An action whose slot has gone to another contact meanwhile is passed over."""
    for hop in range(len(path)):
        agent, action = path[hop].agent, path[hop].action
        if agent == ABSENT:
            return
        if category_of(memory, action) == EXEC or target(memory, agent, action) == path[hop + 1].agent:
            complete(memory, policy, agent, task, action, reward)


@inline
def _reward_all_paths(world: World, memory: Memory, policy: Policy) -> None:
    """Algorithm 7, lines 18 to 24."""
    for utility in world.utilities:
        for task in range(len(world.demand)):
            if not (math.isnan(utility) or math.isnan(world.utilities[task])):
                _reward_path(memory, policy, task, world.paths[task], utility / len(world.demand))


@kernel
def _advance(
    world: World, memory: Memory, policy: Policy, shares: Shares, tallies: Any, first: int, random: np.ndarray
) -> None:
    """Route each task, and give its utility to every agent on its path and to its executor's resource model."""
    rules = world.rules
    for index in range(len(tallies)):
        tally, episode = tallies[index], first + index
        _begin_episode(world, episode)
        for composite in range(episode * rules.composites, (episode + 1) * rules.composites):
            parent = composite % (len(world.nodes) - rules.sensors)
            for task in range(len(world.demand)):
                hops = route(world, memory, policy, rules.sensors + parent, task, episode, random)
                world.utilities[task] = np.nan
                if hops:
                    path = world.paths[task, : hops + 1]
                    utility = world.utilities[task] = _measure(world, shares, task, path, tally)
                    memory.actions[path[hops].agent, EXEC] += 1
                    if not rules.rewards_all_paths:
                        _reward_path(memory, policy, task, path, utility)
                    credit(shares, path[hops].agent, parent, task, utility)
            if rules.rewards_all_paths:
                _reward_all_paths(world, memory, policy)
        for sensor in range(rules.sensors):
            if not world.nodes[sensor].failed:
                tally.energy += world.nodes[sensor].charge
                tally.working += 1
